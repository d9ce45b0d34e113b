"""Class labels for ids: from folders, file names, a metadata field or a CSV file."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import Any
from unicodedata import normalize

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.parsing.tables import split_rows

Metadata = Sequence[Mapping[str, Any]] | None

LABEL_FIELDS = ("category", "category_id", "class", "species", "label", "cls")
_LABEL_TITLES = ("label", "class", "category", "species")
_SPLIT = re.compile(
    r"(train(ing)?|val(id|idation)?|test(ing)?|dev|eval|holdout|query|gallery)([-_ ]?(set|\d+))?"
    r"|(fold|split|part|batch|shard)[-_ ]?\d+",
    re.IGNORECASE,
)
_CHOICES = "folders, names, categories, a metadata field or a CSV file of id,label"


def find_labels(
    ids: Sequence[str | int],
    how: str | Path = "auto",
    metadata: Metadata = None,
    partial: bool = False,
) -> list[str]:
    """Returns one label an id, or raises InputError naming those that have none.

    Args:
        how: "folders" (`oak/1.png` is `oak`), "names" (`oak-1.png` is `oak`), "categories"
            (`cup2/1.png` is `cup`), a field of `metadata`, a CSV file of ids and labels, or "auto":
            the first of a usual field, folders and names that finds shared classes.
        partial: Give "" where a shape has no label, unless none has one.

    >>> find_labels(["oak/1.png", "oak/2.png", "elm/1.png"])
    ['oak', 'oak', 'elm']
    """
    names = [str(id) for id in ids]
    records = metadata or [{}] * len(names)
    how = choose_labels(ids, metadata) if how == "auto" else how
    labels: list[str | None]
    if how in RULES:
        rule, lack = RULES[str(how)]
        labels = list(map(rule, _without_splits(names)))
    elif isinstance(how, str) and any(how in record for record in records):
        labels, lack = _field(records, how), f"no field {how!r}"
    elif Path(how).is_file():
        labels, lack = _from_csv(names, Path(how)), f"no label in {how}"
    else:
        raise InputError(f"{str(how)!r} is no file or metadata field; labels come from {_CHOICES}")
    missing = [name for name, label in zip(names, labels, strict=True) if not label]
    if missing and (not partial or len(missing) == len(names)):
        raise InputError(f"{len(missing)} of {len(names)} shapes have {lack}: {_some(missing)}")
    return [label or "" for label in labels]


def _folder(id: str) -> str:
    return id.rpartition("/")[0]


def _category(id: str) -> str:
    return re.sub(r"[-_ ]*\d+$", "", _folder(id))


def _name(id: str) -> str | None:
    """What precedes the running number: in the record's key if that has one, else in the file's."""
    file, _, key = id.rpartition("/")[2].partition("#")
    for text in (key, PurePosixPath(file).stem):
        if match := re.fullmatch(r"(.+?)[-_ ]+\(?\d+\)?|(.*[^\W\d_])\d+", text):
            return match[1] or match[2]
    return None


RULES: dict[str, tuple[Callable[[str], str | None], str]] = {
    "folders": (_folder, "no class folder"),
    "categories": (_category, "no class folder"),
    "names": (_name, "no name of the form class-number"),
}


def _field(records: Sequence[Mapping[str, Any]], name: str) -> list[str | None]:
    return [None if record.get(name) is None else str(record[name]) for record in records]


def _without_splits(names: list[str]) -> list[str]:
    """Drops each level of folders that only says train, val or the like.

    A level with other names too is kept: `train` beside `bus` is a class.
    """
    paths = [name.split("/") for name in names]
    levels = zip_longest(*{tuple(path[:-1]) for path in paths}, fillvalue="test")
    splits = {depth for depth, level in enumerate(levels) if all(map(_SPLIT.fullmatch, level))}
    return [
        "/".join([*(folder for depth, folder in enumerate(folders) if depth not in splits), file])
        for *folders, file in paths
    ]


def choose_labels(ids: Sequence[str | int], metadata: Metadata = None) -> str:
    """What "auto" stands for: the first of a usual field, folders and names that gives classes."""
    names = _without_splits([str(id) for id in ids])
    guesses: dict[str, list[Any]] = {field: _field(metadata or [], field) for field in LABEL_FIELDS}
    guesses |= {how: [RULES[how][0](name) for name in names] for how in ("folders", "names")}
    for how, labels in guesses.items():
        found = [label for label in labels if label]
        if 2 * len(found) > len(names) and 1 < len(set(found)) < len(found):
            return how
    raise InputError(
        f"found no labels that sort {_some(names)} into two or more classes with members to "
        f"match; labels come from {_CHOICES}"
    )


def _from_csv(names: list[str], path: Path) -> list[str | None]:
    """A row may give a shape's whole id, its file, or the file's name with or without a suffix."""
    try:
        text = Entry(path.name, str(path), "", path.stat().st_size).text()
        lines = text.splitlines(keepends=True)
        separator = max("\t;,|", key=lambda choice: sum(choice in line for line in lines))
        rows = [[cell.strip() for cell in row] for row in split_rows(lines, separator)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    rows = [row for row in rows if sum(map(bool, row)) >= 2]
    spellings = [_spellings(name) for name in names]
    key, value = _csv_columns(rows, {s for group in spellings for s in group}, path)

    table: dict[str, set[str]] = {}
    for row in rows:
        if len(row) > max(key, value):
            table.setdefault(_tidy(row[key]), set()).add(row[value])
    labels: list[str | None] = []
    for name, group in zip(names, spellings, strict=True):
        found = next((table[spelling] for spelling in group if spelling in table), set())
        if len(found) > 1:
            raise InputError(f"{path} gives {name} several labels: {_some(sorted(found))}")
        labels.append(next(iter(found), None))
    return labels


def _csv_columns(rows: list[list[str]], known: set[str], path: Path) -> tuple[int, int]:
    """The ids are in the column that matches most shapes; the labels have a title, or are alone."""
    filled = sorted({place for row in rows for place, cell in enumerate(row) if cell})
    hits = {
        place: len({_tidy(row[place]) for row in rows if place < len(row)} & known)
        for place in filled[:64]
    }
    if not any(hits.values()):
        raise InputError(f"{path} names none of the shapes; it needs rows of id,label")
    key = max(hits, key=hits.__getitem__)
    first = next(i for i, row in enumerate(rows) if key < len(row) and _tidy(row[key]) in known)
    for title in _LABEL_TITLES:
        for row in rows[: max(first, 1)]:
            if title in (titles := [cell.lower() for cell in row]) and titles.index(title) != key:
                return key, titles.index(title)
    others = [place for place, cell in enumerate(rows[first]) if cell and place != key]
    if len(others) != 1:
        raise InputError(f"{path} has several columns; give the one with labels the title 'label'")
    return key, others[0]


def _spellings(id: str) -> list[str]:
    file = PurePosixPath(_tidy(id).partition("#")[0])
    bare = str(file).removesuffix(file.suffix)
    return [_tidy(id), id.partition("#")[2] or id, str(file), bare, file.name, file.stem]


def _tidy(path: str) -> str:
    """As any system would write it: macOS stores accents apart from their letters."""
    return normalize("NFC", path).replace("\\", "/").removeprefix("./")


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (", …" if len(names) > 3 else "")
