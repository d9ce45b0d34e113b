"""The SQLite catalogue: ids, metadata, and the list of segments that make up the index."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import xxhash

from gpushape.errors import StorageError
from gpushape.index.segment import damaged

Id = str | int

FORMAT = 1
APPLICATION = int.from_bytes(b"gshp")
WAIT_SECONDS = 30.0
MEASURES = ("area", "perimeter", "holes", "parts", "touches_border")

# Python's sqlite3 gives up the GIL for each statement and may wait 5 ms to get it back from a busy
# thread, so rows travel in bulk. This many rows of 9 columns fit SQLite's 32,766 variables.
ROWS_PER_STATEMENT = 2048

SCHEMA = (
    "counters (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    "recipe (model BLOB, checksum TEXT)",
    "segments (first_key INTEGER PRIMARY KEY, name TEXT, rows INTEGER, removed BLOB)",
    "origins (number INTEGER PRIMARY KEY, path BLOB UNIQUE)",
    "sources (number INTEGER PRIMARY KEY, name TEXT UNIQUE, origin INTEGER, stamp INTEGER, "
    "skipped TEXT)",
    "items (key INTEGER PRIMARY KEY, id UNIQUE NOT NULL, source INTEGER, metadata TEXT, "
    "area REAL, perimeter REAL, holes INTEGER, parts INTEGER, touches_border INTEGER)",
)
COUNTERS = ("revision", "next_key", "next_id")


@contextmanager
def storage_errors(label: str) -> Iterator[None]:
    """Turns a failure of SQLite or of the file system into an error that names the index."""
    try:
        yield
    except (sqlite3.DatabaseError, OSError) as error:
        raise StorageError(f"cannot use the index {label}: {error}") from error


class Catalogue:
    """One connection. Threads may share it: a transaction holds it until it ends."""

    def __init__(self, uri: str, label: str) -> None:
        self.label = label
        self._turn = threading.RLock()
        with storage_errors(label):
            self._connection = sqlite3.connect(
                uri, WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        """One unchanging view of the catalogue, and one all-or-nothing change to it."""
        with self._turn:
            if self._connection.in_transaction:
                yield
                return
            self.run("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self.run("COMMIT")
            finally:
                self._connection.rollback()

    def run(self, sql: str, *values: Any) -> list[Any]:
        return list(self.iterate(sql, *values))

    def iterate(self, sql: str, *values: Any) -> Iterator[Any]:
        with self._turn, storage_errors(self.label):
            yield from self._connection.execute(sql, values)

    def value(self, sql: str, *values: Any) -> Any:
        return self.run(sql, *values)[0][0]

    def among(self, sql: str, values: Sequence[Any]) -> list[Any]:
        """Runs a statement that ends in `IN`, over any number of values."""
        rows = []
        for start in range(0, len(values), ROWS_PER_STATEMENT):
            part = values[start : start + ROWS_PER_STATEMENT]
            rows += self.run(f"{sql} ({','.join('?' * len(part))})", *part)
        return rows

    def insert(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Runs a statement that ends in `VALUES`, over any number of rows."""
        for start in range(0, len(rows), ROWS_PER_STATEMENT):
            part = rows[start : start + ROWS_PER_STATEMENT]
            marks = ",".join([f"({','.join('?' * len(part[0]))})"] * len(part))
            self.run(f"{sql} {marks}", *chain.from_iterable(part))

    def counter(self, name: str) -> int:
        return self.value("SELECT value FROM counters WHERE name = ?", name)

    def advance(self, name: str, amount: int) -> int:
        """Raises a counter, and returns its value from before."""
        self.run("UPDATE counters SET value = value + ? WHERE name = ?", amount, name)
        return self.counter(name) - amount

    def count(self) -> int:
        return self.value("SELECT coalesce(sum(rows - length(removed) / 8), 0) FROM segments")

    def is_blank(self) -> bool:
        return self.value("SELECT count(*) FROM sqlite_master") == 0

    def create(self, model: bytes) -> None:
        self.run("PRAGMA journal_mode = WAL")  # readers keep their view while a writer commits
        with self.transaction(write=True):
            for table in SCHEMA:
                self.run(f"CREATE TABLE {table}")
            self.run("CREATE INDEX by_source ON items (source) WHERE source IS NOT NULL")
            self.insert("INSERT INTO counters VALUES", [(name, 0) for name in COUNTERS])
            self.run("INSERT INTO recipe VALUES (?, ?)", model, xxhash.xxh3_128_hexdigest(model))
            self.run(f"PRAGMA application_id = {APPLICATION}")
            self.run(f"PRAGMA user_version = {FORMAT}")

    def model(self) -> bytes:
        """The stored recipe, once it is clear that this release can read the catalogue."""
        if self.value("PRAGMA application_id") != APPLICATION:
            raise StorageError(f"{self.label} is not a gpushape index")
        if (version := self.value("PRAGMA user_version")) > FORMAT:
            raise StorageError(
                f"the index {self.label} has the newer format {version}, and this release reads "
                f"formats up to {FORMAT}: upgrade gpushape"
            )
        [(model, checksum)] = self.run("SELECT model, checksum FROM recipe")
        if xxhash.xxh3_128_hexdigest(model) != checksum:
            raise damaged("its model", "does not match its checksum")
        return model
