"""Turns a user's conditions into SQL. Field names and values only ever travel as parameters."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from gpushape.errors import InputError
from gpushape.index.catalogue import MEASURES, Catalogue

Where = Mapping[str, Any] | str | Sequence[str]

BUILT_IN = ("id", *MEASURES)
ORDERINGS = ("<", "<=", ">", ">=")
EQUALITIES = ("=", "==", "!=")
WRITTEN = re.compile(r"\s*([^<>=!]+?)\s*(<=|>=|==|!=|<|>|=)\s*(.*?)\s*", re.DOTALL)
OWN_FIELD = "SELECT atom FROM json_each(metadata) WHERE json_each.key = ?"


class Condition(NamedTuple):
    field: str
    operator: str
    values: tuple[Any, ...]  # an equality holds for any of them


def parse(where: Where | None) -> tuple[Condition, ...]:
    """`{"kind": "leaf", "holes": [0, 1], "area": {">": 50}}`, or text such as `"area > 50"`."""
    if where is None:
        return ()
    if isinstance(where, Mapping):
        return tuple(_from_mapping(where))
    return tuple(map(_from_text, [where] if isinstance(where, str) else where))


def matching_keys(catalogue: Catalogue, conditions: Sequence[Condition]) -> np.ndarray:
    # A mistyped field would match nothing, or with != everything.
    for field in {condition.field for condition in conditions} - set(BUILT_IN):
        used = catalogue.run(f"SELECT 1 FROM items WHERE EXISTS ({OWN_FIELD}) LIMIT 1", field)
        if not used and catalogue.count():
            raise InputError(
                f"no shape in the index has the field {field!r}; all have {', '.join(BUILT_IN)}"
            )
    clauses, values = zip(*map(_clause, conditions), strict=True)
    rows = catalogue.iterate(
        f"SELECT key FROM items WHERE {' AND '.join(clauses)}", *chain.from_iterable(values)
    )
    return np.fromiter((key for (key,) in rows), np.int64)


def _from_mapping(where: Mapping[str, Any]) -> Iterator[Condition]:
    for field, test in where.items():
        for operator, value in test.items() if isinstance(test, Mapping) else [("=", test)]:
            value = _plain(value)
            several = isinstance(value, list | tuple | set | frozenset | range)
            values = tuple(map(_plain, value)) if several else (value,)
            if operator not in (EQUALITIES if several else EQUALITIES + ORDERINGS) or not all(
                isinstance(v, str | int | float | None) for v in values
            ):
                raise InputError(
                    f"cannot filter by {field!r} with {test!r}; give a value, a list of values, "
                    f"or a dict whose keys are among {', '.join(EQUALITIES + ORDERINGS)}"
                )
            yield Condition(field, operator, values)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _from_text(text: str) -> Condition:
    if not (match := WRITTEN.fullmatch(text)):
        raise InputError(f"cannot read the filter {text!r}; write it like area>100 or kind=leaf")
    field, operator, written = match.groups()
    value = _literal(written)
    if operator in ORDERINGS:
        if field in MEASURES and isinstance(value, str):
            raise InputError(f"{written!r} in the filter {text!r} is not a number")
        return Condition(field, operator, (value,))
    return Condition(field, operator, (value, written))  # label=7 finds both 7 and "7"


def _literal(text: str) -> Any:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    try:
        return int(text) if text.isdecimal() and len(text) < 19 else float(text)
    except ValueError:
        return {"true": True, "false": False, "null": None}.get(text.lower(), text)


def _clause(condition: Condition) -> tuple[str, list[Any]]:
    field, operator, values = condition
    column = f"items.{field}" if field in BUILT_IN else "NULL"
    # A user's own field hides a measure of the same name, as it does in results.
    value = f"coalesce(CASE WHEN metadata IS NOT NULL THEN ({OWN_FIELD}) END, {column})"
    if operator in ORDERINGS:  # SQLite would rank any text above any number
        is_text = isinstance(values[0], str)
        sql = f"{value} {operator} ? AND (typeof({value}) = 'text') = ?"
        return sql, [field, values[0], field, is_text]
    listed = json.dumps([v for v in values if v == v and v not in (np.inf, -np.inf)])
    sql = f"coalesce({value} IN (SELECT atom FROM json_each(?)), 0) OR ? AND {value} IS NULL"
    return f"{'NOT ' * (operator == '!=')}({sql})", [field, listed, None in values, field]
