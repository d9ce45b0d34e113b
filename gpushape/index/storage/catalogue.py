"""The SQLite catalogue: ids, metadata, files and the list of segments. All SQL is here."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import xxhash

from gpushape.errors import InputError, StorageError
from gpushape.index.storage.connections import Connection
from gpushape.index.storage.records import (
    MEASURES,
    FileRecord,
    Id,
    SegmentRecord,
    ShapeRecord,
    Staged,
    origin_of,
    path_in,
)
from gpushape.index.storage.stored import damaged
from gpushape.io.placement import PLACEMENT

FORMAT = 2
APPLICATION = int.from_bytes(b"gshp")

# Python's sqlite3 gives up the GIL for each statement and may wait 5 ms to get it back from a busy
# thread, so rows travel in bulk. This many rows of 9 columns fit SQLite's 32,766 variables.
_BULK = 2048
_WRITER_CACHE_KIB = (
    16 << 10
)  # new ids fall all over their index, which soon outgrows the usual 2 MB

_SCHEMA = (
    "TABLE counters (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    "TABLE recipe (model BLOB, checksum TEXT)",
    "TABLE segments (first_key INTEGER PRIMARY KEY, name TEXT, rows INTEGER, removed BLOB)",
    "TABLE origins (number INTEGER PRIMARY KEY, path BLOB UNIQUE)",
    "TABLE sources (number INTEGER PRIMARY KEY, name TEXT UNIQUE, origin INTEGER, stamp INTEGER, "
    "skipped TEXT)",
    "TABLE items (key INTEGER PRIMARY KEY, id UNIQUE NOT NULL, source INTEGER, metadata TEXT, "
    "area REAL, perimeter REAL, holes INTEGER, parts INTEGER, touches_border INTEGER)",
    "INDEX by_source ON items (source) WHERE source IS NOT NULL",
)
_FILES = "SELECT path, sources.* FROM sources JOIN origins ON origins.number = origin WHERE"


class Catalogue:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @contextmanager
    def transaction(self, write: bool) -> Iterator[None]:
        """One unchanging view of the catalogue, or one all-or-nothing change to it."""
        self._run("BEGIN IMMEDIATE" if write else "BEGIN")
        try:
            yield
            self._run("COMMIT")
        finally:
            self._connection.rollback()

    # The index as a whole

    def is_blank(self) -> bool:
        return self._value("SELECT count(*) FROM sqlite_master") == 0

    def create(self, model: bytes) -> None:
        self._run("PRAGMA journal_mode = WAL")  # readers keep their view while a writer commits
        with self.transaction(write=True):
            for part in _SCHEMA:
                self._run(f"CREATE {part}")
            self._insert("counters", [(name, 0) for name in ("revision", "next_key", "next_id")])
            self._insert("recipe", [(model, xxhash.xxh3_128_hexdigest(model))])
            self._run(f"PRAGMA application_id = {APPLICATION}")
            self._run(f"PRAGMA user_version = {FORMAT}")
            self.extend()

    def extend(self) -> None:
        """Adds the tables and columns that release 0.1.0 lacked, and joins its pieces of stacks."""
        if self._is_extended():
            return
        self._run("CREATE TABLE staged (replaces PRIMARY KEY, model, name, measures, lacking)")
        self._run("ALTER TABLE sources ADD digest INTEGER")
        self._run("ALTER TABLE sources ADD place TEXT")
        for column in ("origin", "digest"):
            self._run(f"CREATE INDEX by_{column} ON sources (place, {column}) WHERE place NOTNULL")
        for piece in self._files("name LIKE '%.npy#%'"):
            if match := re.fullmatch(r"(.*)#\d+", piece.name, re.DOTALL):
                name = match[1]
                whole = self.files_named([name]).get(name) or piece._replace(name=name, place=name)
                self.save_files([whole._replace(stamp=None)])
                self._run(
                    "UPDATE items SET source = ? WHERE source = ?", whole.number, piece.number
                )
                self._run("DELETE FROM sources WHERE name = ?", piece.name)

    def model(self, label: str) -> bytes:
        """The stored model, once it is clear that this release can read the catalogue."""
        if self._value("PRAGMA application_id") != APPLICATION:
            raise StorageError(f"{label} is not a gpushape index")
        if (version := self.format()) > FORMAT:
            raise StorageError(
                f"the index {label} has the newer format {version}, and this release reads "
                f"formats up to {FORMAT}: upgrade gpushape"
            )
        [(model, checksum)] = self._run("SELECT model, checksum FROM recipe")
        if xxhash.xxh3_128_hexdigest(model) != checksum:
            raise damaged("its model", "does not match its checksum")
        return model

    def format(self) -> int:
        return self._value("PRAGMA user_version")

    def model_checksum(self) -> str:
        return self._value("SELECT checksum FROM recipe")

    def adopt(self, model: bytes) -> None:
        """Ends an upgrade. Files are read again when next indexed, in case one has come back."""
        self._run(
            "UPDATE recipe SET model = ?, checksum = ?", model, xxhash.xxh3_128_hexdigest(model)
        )
        if self.format() < FORMAT:
            self._run("UPDATE sources SET stamp = NULL")
            self._run(f"PRAGMA user_version = {FORMAT}")
        self.unstage()

    def counter(self, name: str) -> int:
        return self._value("SELECT value FROM counters WHERE name = ?", name)

    def advance(self, name: str, amount: int) -> int:
        """Raises a counter, and returns its value from before."""
        self._run("UPDATE counters SET value = value + ? WHERE name = ?", amount, name)
        return self.counter(name) - amount

    def check(self) -> None:
        if (verdict := self._value("PRAGMA integrity_check(1)")) != "ok":
            raise damaged("its catalogue", f"fails SQLite's check ({' '.join(verdict.split())})")

    def shrink(self) -> None:
        self._run("VACUUM")
        patience = self._value("PRAGMA busy_timeout")
        self._run("PRAGMA busy_timeout = 0")  # a reader may keep the log; do not wait
        self._run("PRAGMA wal_checkpoint(TRUNCATE)")
        self._run(f"PRAGMA busy_timeout = {patience}")

    # Segments

    def segments(self) -> list[SegmentRecord]:
        return [SegmentRecord(*r) for r in self._run("SELECT * FROM segments ORDER BY first_key")]

    def count(self) -> int:
        return self._value("SELECT coalesce(sum(rows - length(removed) / 8), 0) FROM segments")

    def swap_segments(self, old: Sequence[SegmentRecord], new: Sequence[SegmentRecord]) -> None:
        self._among("DELETE FROM segments WHERE first_key IN", [r.first_key for r in old])
        self._insert("segments", new)

    def staged(self) -> dict[str, Staged]:
        rows = self._run("SELECT * FROM staged") if self._is_extended() else []
        return {row[0]: Staged(*row) for row in rows}

    def stage(self, staged: Staged) -> None:
        self._insert("staged", [staged], "OR REPLACE")

    def unstage(self) -> None:
        if self._is_extended():
            self._run("DELETE FROM staged")

    def segment_names(self) -> set[str]:
        """Of all the files that must be kept."""
        staged = " UNION SELECT name FROM staged" * self._is_extended()
        return {name for (name,) in self._run(f"SELECT name FROM segments{staged}")}

    # Shapes

    def shapes(self, keys: Sequence[int] | np.ndarray) -> list[ShapeRecord]:
        return list(map(ShapeRecord._make, self._by_key("*", keys)))

    def ids(self, keys: Sequence[int] | np.ndarray) -> list[Id]:
        return [id_ for _, id_ in self._by_key("key, id", keys)]

    def shapes_called(self, ids: Sequence[Id]) -> dict[Id, ShapeRecord]:
        rows = self._among("SELECT * FROM items WHERE id IN", ids)
        return {row[1]: ShapeRecord._make(row) for row in rows}

    def keys(self, ids: Sequence[Id]) -> np.ndarray:
        found = dict(self._among("SELECT id, key FROM items WHERE id IN", ids))
        if missing := [id_ for id_ in ids if id_ not in found]:
            others = f" (nor {len(missing) - 1} more of those given)" if missing[1:] else ""
            raise InputError(f"the index has no id {missing[0]!r}{others}")
        return np.array([found[id_] for id_ in ids], np.int64)

    def all_keys(self) -> np.ndarray:
        """Ascending."""
        return np.sort(self._keys("SELECT key FROM items"))

    def keys_where(self, column: str, operator: str, values: Sequence[Any]) -> np.ndarray:
        """The column and the operator are the program's own words. Only values come from users."""
        if operator == "=":
            rows = self._among(f"SELECT key FROM items WHERE {column} IN", values)
            return np.array([key for (key,) in rows], np.int64)
        kind = ">=" if isinstance(values[0], str) else "<"  # SQLite ranks text above any number
        sql = f"SELECT key FROM items WHERE {column} {operator} ? AND {column} {kind} ''"
        return self._keys(sql, *values)

    def own_field(self, name: str) -> Iterator[tuple[int, Any]]:
        """Each key that has this field, and its value."""
        holders = self._metadata(f"{json.dumps(name)}:")
        return ((key, fields[name]) for key, fields in holders if name in fields)

    def has_own_field(self, name: str) -> bool:
        return any(self.own_field(name))

    def own_field_names(self) -> list[str]:
        names = dict.fromkeys(name for _, fields in self._metadata("{") for name in fields)
        return [name for name in names if name != PLACEMENT]

    def ids_holding(self, text: str) -> Iterator[tuple[int, Id]]:
        sql = "SELECT key, id FROM items WHERE instr(id, ?)"
        return chain.from_iterable(self._runs(sql, text))

    def id_kinds(self) -> set[type]:
        ends = self._run("SELECT min(id) FROM items UNION ALL SELECT max(id) FROM items")
        return {type(id_) for (id_,) in ends if id_ is not None}

    def longest_id(self) -> int:
        return self._value("SELECT max(length(id)) FROM items")

    def integer_past_ids(self) -> int:
        return self._value("SELECT coalesce(max(id) + 1, 0) FROM items WHERE id < ''")

    def add_shapes(self, rows: Sequence[Sequence[Any]]) -> None:
        self._run(f"PRAGMA cache_size = -{_WRITER_CACHE_KIB}")
        # A failure undoes the transaction, so SQLite need keep no journal for the statement.
        self._insert(f"items {ShapeRecord._fields}", rows, "OR FAIL")

    def set_measures(self, rows: Sequence[Sequence[float]]) -> int:
        """Each row is a key and its measures. Returns how many of the keys are still there."""
        sql = f"UPDATE items SET {MEASURES} = (?2, ?3, ?4, ?5, ?6) WHERE key = ?1"
        return self._connection.executemany(sql, rows).rowcount

    def delete_shapes(self, keys: Sequence[int]) -> None:
        self._among("DELETE FROM items WHERE key IN", keys)

    # Files

    def files_named(self, names: Sequence[str]) -> dict[str, FileRecord]:
        return {file.name: file for file in map(_file, self._among(f"{_FILES} name IN", names))}

    def files_numbered(self, numbers: Sequence[int]) -> dict[int, FileRecord]:
        return {
            f.number: f for f in map(_file, self._among(f"{_FILES} sources.number IN", numbers))
        }

    def has_prefixed_file(self, place: str | None = None) -> bool:
        test, values = ("NOTNULL", ()) if place is None else ("= ?", (place,))
        return bool(self._run(f"SELECT 1 FROM sources WHERE place {test} LIMIT 1", *values))

    def prefixed_file(self, place: str, path: str) -> FileRecord | None:
        origin = os.fsencode(origin_of(path, place))
        return next(iter(self._files("place = ? AND path = ?", place, origin)), None)

    def prefixed_twins(self, place: str, digest: int | None) -> list[FileRecord]:
        return self._files("place = ? AND digest = ?", place, digest)

    def files_under(self, origin: str) -> list[FileRecord]:
        start = os.fsencode(origin)
        return self._files("substr(path, 1, ?) = ?", len(start), start)

    def paths_ending(self, suffix: str) -> list[str]:
        return [file.path for file in self._files("name LIKE ?", f"%{suffix}")]

    def keys_of_files(self, numbers: Sequence[int]) -> list[tuple[int, int]]:
        return self._among("SELECT source, key FROM items WHERE source IN", numbers)

    def count_of_files(self, numbers: Sequence[int]) -> int:
        return sum(n for (n,) in self._among("SELECT count(*) FROM items WHERE source IN", numbers))

    def next_file_number(self) -> int:
        return self._value("SELECT coalesce(max(number), 0) + 1 FROM sources")

    def save_files(self, files: Sequence[FileRecord]) -> None:
        origins = [os.fsencode(origin_of(file.path, file.place)) for file in files]
        distinct = list(set(origins))
        self._insert("origins (path)", [(origin,) for origin in distinct], "OR IGNORE")
        known = dict(self._among("SELECT path, number FROM origins WHERE path IN", distinct))
        rows = [
            (number, name, None if place == name else place, known[origin], *rest)
            for origin, (number, name, place, _, *rest) in zip(origins, files, strict=True)
        ]
        table = "sources (number, name, place, origin, stamp, digest, skipped)"
        self._insert(table, rows, "OR REPLACE")

    def unstamp_files(self, numbers: Sequence[int]) -> None:
        """Without its stamp, a file is read again when it is next indexed."""
        self._among("UPDATE sources SET stamp = NULL WHERE number IN", numbers)

    def forget_empty_files(self, numbers: Sequence[int]) -> None:
        empty = "NOT EXISTS (SELECT 1 FROM items WHERE source = number)"
        self._among(f"DELETE FROM sources WHERE {empty} AND number IN", numbers)

    def _metadata(self, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
        """Of the shapes whose JSON holds this text. Python's parser keeps numbers exact."""
        for run in self._runs("SELECT key, metadata FROM items WHERE instr(metadata, ?)", text):
            keys, texts = zip(*run, strict=True)
            yield from zip(keys, json.loads(f"[{','.join(texts)}]"), strict=True)

    def _by_key(self, columns: str, keys: Sequence[int] | np.ndarray) -> list[Any]:
        rows = self._among(f"SELECT {columns} FROM items WHERE key IN", np.unique(keys).tolist())
        found = {row[0]: row for row in rows}
        try:
            return [found[key] for key in np.asarray(keys).tolist()]
        except KeyError:
            raise damaged("its catalogue", "lacks a stored shape") from None

    def _keys(self, query: str, *values: Any) -> np.ndarray:
        """As one text, which is several times quicker than a tuple for each row."""
        text = self._value(f"SELECT group_concat(key) FROM ({query})", *values)
        return np.fromstring(text or "", np.int64, sep=",")

    def _is_extended(self) -> bool:
        return bool(self._run("SELECT 1 FROM sqlite_master WHERE name = 'staged'"))

    def _files(self, condition: str, *values: Any) -> list[FileRecord]:
        return list(map(_file, self._run(f"{_FILES} {condition}", *values)))

    def _run(self, sql: str, *values: Any) -> list[Any]:
        with self._connection.turn:
            return self._connection.execute(sql, values).fetchall()

    def _runs(self, sql: str, *values: Any) -> Iterator[list[Any]]:
        with self._connection.turn:
            cursor = self._connection.execute(sql, values)
            while run := cursor.fetchmany(_BULK):
                yield run

    def _value(self, sql: str, *values: Any) -> Any:
        return self._run(sql, *values)[0][0]

    def _among(self, sql: str, values: Sequence[Any]) -> list[Any]:
        """Runs a statement that ends in `IN`, over any number of values."""
        rows = []
        for start in range(0, len(values), _BULK):
            part = values[start : start + _BULK]
            rows += self._run(f"{sql} ({','.join('?' * len(part))})", *part)
        return rows

    def _insert(self, table: str, rows: Sequence[Sequence[Any]], conflict: str = "") -> None:
        for start in range(0, len(rows), _BULK):
            part = rows[start : start + _BULK]
            marks = ",".join([f"({','.join('?' * len(part[0]))})"] * len(part))
            self._run(f"INSERT {conflict} INTO {table} VALUES {marks}", *chain.from_iterable(part))


def _file(row: Sequence[Any]) -> FileRecord:
    origin, number, name, _, stamp, skipped, *extension = row
    digest, place = extension or (None, None)
    path = path_in(os.fsdecode(origin), place or name)
    return FileRecord(number, name, place or name, path, stamp, digest, skipped)
