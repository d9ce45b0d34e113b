"""Finds the shapes that meet a filter. A value that its field cannot hold is an error."""

import operator
from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from gpushape.errors import InputError
from gpushape.index.searching.grammar import Logic, Test, Where, as_number, is_padded, parse
from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.records import MEASURES
from gpushape.index.storage.revision import Allowed, Revision, Segments
from gpushape.io.fields import SOURCE_ID, source_id
from gpushape.tables import derived_name

if TYPE_CHECKING:
    from gpushape.index.storage.snapshot import Snapshot

BUILT_IN = ("id", *MEASURES)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NESTED = object()  # a list or a dict, which equals nothing


class _Field:
    """One of the shapes' own fields. Each distinct value is tested once."""

    def __init__(self, values: Iterable[tuple[int, Any]]) -> None:
        places: dict[Any, int] = {}
        rows = (
            (key, places.setdefault(_NESTED if type(v) in (list, dict) else v, len(places)))
            for key, v in values
        )
        self.keys, self.places = np.fromiter(rows, np.dtype((np.int64, 2))).T
        self.values = list(places)

    @cached_property
    def numbers(self) -> list[Any]:
        """A CSV file's numbers are stored as text."""
        return [
            as_number(v) if isinstance(v, str) else None if v is _NESTED else v for v in self.values
        ]

    def can_hold(self, reading: Any) -> bool:
        if not isinstance(reading, str):
            return reading is None or any(number is not None for number in self.numbers)
        numeric = as_number(reading) is not None
        pairs = zip(self.values, self.numbers, strict=True)
        return any(isinstance(v, str) and (numeric or number is None) for v, number in pairs)

    def verdicts(self, sign: str, readings: list[Any]) -> np.ndarray:
        pairs, wanted = zip(self.values, self.numbers, strict=True), set(readings)
        if sign == "=":
            found = [
                v in wanted or (n is not None and n in wanted and not is_padded(str(v)))
                for v, n in pairs
            ]
        elif isinstance(bound := readings[0], str):
            found = [isinstance(v, str) and _ORDERINGS[sign](v, bound) for v in self.values]
        else:
            for value, number in pairs:
                if number is None and isinstance(value, str) and value[:1].isdecimal():
                    raise InputError(f"cannot compare the stored {value!r}: it is no plain number")
            found = [n is not None and _ORDERINGS[sign](n, bound) for n in self.numbers]
        return np.array(found, bool)[self.places]


# A revision's last filter, its answer and the fields that it read: programs repeat both.
_last: WeakKeyDictionary[Segments, tuple[Logic, Allowed, dict[str, _Field]]] = WeakKeyDictionary()
_measured: WeakKeyDictionary[Segments, dict[str, np.ndarray]] = WeakKeyDictionary()


def allowed_by(where: Where | None, revision: "Revision[Segments] | Snapshot") -> Allowed:
    """A flag for each key, or None for no filter."""
    if (tree := parse(where)) is None:
        return None
    catalogue, held = revision[:2]
    last_tree, answer, known = _last.get(held, (None, None, {}))
    if tree == last_tree:
        return answer
    live = np.zeros(catalogue.counter("next_key"), bool)
    live[held.keys()] = True
    fields: dict[str, _Field] = {}

    def field(name: str) -> _Field:
        fields[name] = fields.get(name) or known.get(name) or _Field(_values(name, catalogue))
        return fields[name]

    def holds(term: Test | Logic) -> np.ndarray:
        if isinstance(term, Test):
            if term.field == "id" and term.operator == "=":
                return _called(term, field, catalogue, live)
            if (measure := derived_name(term.field)) and not len(field(term.field).keys):
                return _measures_up(term, measure, catalogue, held, live)
            return _passes(term, field(term.field), catalogue, live)
        flags = map(holds, term.terms)
        if term.word == "not":
            return ~next(flags)
        return reduce(operator.and_ if term.word == "and" else operator.or_, flags)

    answer = holds(tree) & live
    _last[held] = tree, answer, fields
    return answer


def _values(name: str, catalogue: Catalogue) -> Iterable[tuple[int, Any]]:
    if name == SOURCE_ID:
        ids = ((key, source_id(id_)) for key, id_ in catalogue.ids_holding("#"))
        found = {key: own for key, own in ids if own is not None}
        return (found | dict(catalogue.own_field(name))).items()
    return () if name == "id" else catalogue.own_field("id" if name == "metadata.id" else name)


def _called(
    test: Test, field: Callable[[str], _Field], catalogue: Catalogue, live: np.ndarray
) -> np.ndarray:
    """The shapes with these ids. A value that is no shape's id may be one that a source gave."""
    readings = [_for_sqlite(r) for value in test.values for r in value if r is not None]
    stored, numbered = catalogue.shapes_called(readings), int in catalogue.id_kinds()
    others = {
        value
        for value in test.values
        if stored.keys().isdisjoint(value) and not (numbered and type(value[0]) is int)
    }
    flags, checked = np.zeros(len(live), bool), set(test.values)
    for own in map(field, (SOURCE_ID, "metadata.id")) if others else ():
        flags[own.keys] |= own.verdicts("=", [r for v in others for r in v if r is not None])
        checked -= {value for value in others if any(map(own.can_hold, value))}
    rest = test._replace(values=tuple(value for value in test.values if value in checked))
    return flags | _passes(rest, field("id"), catalogue, live)


def _passes(test: Test, own: _Field, catalogue: Catalogue, live: np.ndarray) -> np.ndarray:
    name, sign, values = test
    if name not in BUILT_IN and not len(own.keys) and live.any():
        raise InputError(
            f"no shape in the index has the field {name!r}; all have {', '.join(BUILT_IN)}"
        )
    id_kinds = catalogue.id_kinds() if name == "id" else set()

    def built_in_holds(reading: Any) -> bool:
        if name == "id":
            return reading is not None and (str if isinstance(reading, str) else int) in id_kinds
        if name == "touches_border":
            return reading in (False, True)
        return name in MEASURES and type(reading) in (int, float)

    for value in values if live.any() else ():
        if not any(built_in_holds(reading) or own.can_hold(reading) for reading in value):
            kind = "text" if own.can_hold("text") or id_kinds == {str} else "numbers"
            kind = "true or false" if name == "touches_border" else kind
            raise InputError(f"the field {name!r} holds {kind}, which {value[-1]!r} is not")

    readings = [reading for value in values for reading in value]
    flags = np.full(len(live), name not in BUILT_IN and None in readings)
    if usable := [_for_sqlite(reading) for reading in readings if built_in_holds(reading)]:
        flags[catalogue.keys_where(name, sign, usable)] = True
    flags[own.keys] = own.verdicts(sign, readings)  # it hides a built-in field, as in results
    return flags


def _measures_up(
    test: Test, measure: str, catalogue: Catalogue, held: Segments, live: np.ndarray
) -> np.ndarray:
    from gpushape.index.analysis.measured import derived_columns  # it loads torch

    for value in test.values:
        if type(value[0]) not in (int, float):
            raise InputError(f"the field {test.field!r} holds numbers, which {value[-1]!r} is not")
    if measure not in (columns := _measured.get(held, {})):
        columns = _measured[held] = derived_columns(catalogue, held, held.keys(), [measure])
    numbers, flags = [float(_for_sqlite(value[0])) for value in test.values], live.copy()
    column, ordering = columns[measure], _ORDERINGS.get(test.operator)
    flags[live] = ordering(column, numbers[0]) if ordering else np.isin(column, numbers)
    return flags


def _for_sqlite(reading: Any) -> Any:
    """No stored integer reaches 64 bits, and no stored text has lone surrogates."""
    if isinstance(reading, str):
        return reading.encode(errors="backslashreplace").decode()
    return reading if abs(reading) < 2**63 else float(max(min(reading, 1e308), -1e308))
