"""Results as tables: a result lays out its `Table`, and so gains Arrow, pandas and polars."""

import json
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar, get_type_hints, overload

from gpushape.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

Row = TypeVar("Row")
Fields = str | Sequence[str] | None  # names of metadata columns; None for all
Kinds = Mapping[str, set[type]]  # the types of each column's values

# Fields that are not stored, but measured when they are asked for.
POSITIONS = ("centroid_x", "centroid_y", "min_x", "min_y", "max_x", "max_y")
DERIVED = (
    *("boundary", *POSITIONS, "major_axis", "minor_axis", "angle"),
    *("eccentricity", "solidity", "circularity"),
)

_OWN = "metadata."
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e[-+][0-9]+)?")
_KINDS = {bool: bool, Integral: int, Real: float, str: str}  # NumPy's scalars count too


class Numeral(str):
    """A number as a text file spelled it. A column of nothing else reaches Arrow as numbers."""

    @classmethod
    def if_exact(cls, value: Any) -> Any:
        """Codes such as 007 and 1.10 would lose their spelling, so they stay plain text."""
        if not (isinstance(value, str) and _NUMERAL.fullmatch(value)):
            return value
        return cls(value) if repr(json.loads(value)) == value else value


class Measurable(Protocol):
    """What a table needs of an index."""

    def fields(self) -> list[str]: ...
    def measure(self, where: Any) -> Any: ...


@dataclass(frozen=True)
class Table:
    """A result's own columns, then the fields of the shapes that its rows name."""

    columns: Mapping[str, Sequence[Any]]
    # A dict for each row, under what goes before its names: "" for `id`'s, or such as "query.".
    details: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    types: Mapping[str, Any] = field(default_factory=dict)  # of the columns, if there is no row

    @classmethod
    def of(cls, kind: type, rows: Sequence[Any], details: Mapping[str, Any] | None = None) -> Self:
        """A column for each attribute that the rows' class declares."""
        types = get_type_hints(kind)
        columns = {name: [getattr(row, name) for row in rows] for name in types}
        return cls(columns, details or {}, types)

    def flat(self, fields: Fields = None, reserved: Iterable[str] = ()) -> dict[str, Sequence[Any]]:
        """The columns, then one for each field, with None where a shape lacks it.

        A field that has a column's name, or a `reserved` one, is called such as `metadata.score`.
        """
        count = len(next(iter(self.columns.values())))
        taken, marks = {*self.columns, *reserved}, (_OWN, *filter(None, self.details))
        extra = {_OWN * (name in taken) + name: [None] * count for name in field_list(fields)}
        for side, shapes in self.details.items() if fields is None or extra else ():
            for row, shape in enumerate(shapes):
                for name, value in shape.items():
                    if side or name in taken or name.startswith(marks) or _OWN + name in extra:
                        name = (side or _OWN) + name
                    if fields is None and name not in extra:
                        extra[name] = [None] * count
                    if name in extra:
                        extra[name][row] = value
        return {**self.columns, **extra}

    def measured(self, fields: Fields, index: Measurable | None) -> dict[str, Sequence[Any]]:
        """The same, with those of `fields` that are measures taken from the index of `id`."""
        flat = self.flat(fields)
        if not fields:
            return flat
        blank = [n for n, values in flat.items() if values and values.count(None) == len(values)]
        for name in self.columns.keys() & {*field_list(fields)}:
            if _OWN + name in blank:  # then the column itself was meant
                del flat[_OWN + name]
        sides = {n: next((s for s in self.details if s and n.startswith(s)), "") for n in blank}
        due = [n for n, side in sides.items() if derived_name(n.removeprefix(side))]
        own = index.fields() if due and index is not None else []  # these hide a measure
        due = [n for n in due if n not in self.columns and n.removeprefix(sides[n]) not in own]
        if not due:
            return flat
        if strays := [name for name in due if sides[name] or "id" not in self.columns]:
            raise InputError(f"{strays[0]!r}: only the shapes in a column `id` can be measured")
        if index is None:
            raise InputError(f"{due[0]!r} is not stored; measure it by to_arrow(fields, index)")
        ids = self.columns["id"]
        found = index.measure({"id": list(dict.fromkeys(ids))}).table().columns
        for name in due:
            by_id = dict(zip(found["id"], found[derived_name(name)], strict=True))
            flat[name] = list(map(by_id.get, ids))
        return flat

    def to_arrow(self, fields: Fields = None, index: Measurable | None = None) -> "pa.Table":
        flat = self.measured(fields, index)
        blank = {name: {kind} for name, kind in self.types.items()}
        return as_arrow(flat, {n: _kinds_of(v) or blank.get(n, set()) for n, v in flat.items()})


class Tabular(ABC):
    """A result that `pyarrow.table` and `polars.DataFrame` take as it is."""

    @abstractmethod
    def table(self) -> Table: ...

    def to_arrow(self, fields: Fields = None, index: Measurable | None = None) -> "pa.Table":
        """Its rows, with a column for each metadata field, or for each of `fields`.

        Args:
            index: Where the shapes are, if `fields` names a measure such as `solidity`.
        """
        return self.table().to_arrow(fields, index)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)


@dataclass(eq=False, repr=False)
class RowList(Tabular, Generic[Row]):
    """Named tuples that serve as a list, and as a table with their shapes' fields.

    It does not derive from `list` or `Sequence`, in which polars would see only the tuples.
    """

    kind: type[Row]
    rows: list[Row]
    shapes: Mapping[str, Mapping[Any, Mapping[str, Any]]]  # for a column of ids, each id's fields

    def table(self) -> Table:
        details = {
            "" if name == "id" else f"{name}.": [known[getattr(row, name)] for row in self.rows]
            for name, known in self.shapes.items()
        }
        return Table.of(self.kind, self.rows, details)

    @overload
    def __getitem__(self, place: int) -> Row: ...
    @overload
    def __getitem__(self, place: slice) -> Self: ...
    def __getitem__(self, place: int | slice) -> Row | Self:
        if isinstance(place, slice):
            return type(self)(self.kind, self.rows[place], self.shapes)
        return self.rows[place]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __eq__(self, other: object) -> bool:
        return self.rows == other

    def __add__(self, other: Iterable[Row]) -> list[Row]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Row]) -> list[Row]:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(self.rows)

    def __getattr__(self, name: str) -> Any:
        """A list's other methods, such as `sort`."""
        if name.startswith("_") or not hasattr(list, name):
            raise AttributeError(f"'RowList' object has no attribute {name!r}")
        return getattr(self.rows, name)


def field_list(fields: Fields) -> Sequence[str]:
    return [fields] if isinstance(fields, str) else fields or ()


def derived_name(field: str) -> str | None:
    """The measure that a field means, unless some shape has an own field of that name."""
    return name if (name := field.removeprefix("measure.")) in DERIVED else None


def kinds_in(chunks: Iterable[Mapping[str, Sequence[Any]]]) -> Kinds:
    """A first pass over a table that comes in chunks, so that all of them get one schema."""
    kinds: dict[str, set[type]] = defaultdict(set)
    for chunk in chunks:
        for name, values in chunk.items():
            kinds[name] |= _kinds_of(values)
    return kinds


def as_arrow(columns: Mapping[str, Sequence[Any]], kinds: Kinds) -> "pa.Table":
    """A column for each name in `kinds`. Those that `columns` lacks are null."""
    import pyarrow as pa

    absent = [None] * len(next(iter(columns.values())))
    arrays = [_array(columns.get(name, absent), found) for name, found in kinds.items()]
    return pa.table(arrays, list(map(_encodable, kinds)))


def with_gaps(numbers: "np.ndarray") -> list[Any]:
    """A column that has None for NaN."""
    values = numbers.tolist()
    for row in (numbers != numbers).nonzero()[0]:
        values[row] = None
    return values


def printable(text: str) -> str:
    """Spells out control characters, which would otherwise drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\xa0" else ascii(c)[1:-1] for c in text)


def spreadsheet_row(values: Iterable[Any]) -> list[Any]:
    """Cells for `csv.writer`, in which no spreadsheet finds a formula."""
    cells = (as_json(value) if isinstance(value, list | dict) else value for value in values)
    return [_defused(c) if isinstance(c, str) and type(c) is not Numeral else c for c in cells]


as_json: Callable[[Any], str] = json.JSONEncoder(ensure_ascii=False, default=str).encode


def _defused(text: str) -> str:
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return "'" * risky + printable(text)


class _Long:
    """The kind of an integer that a float cannot hold exactly, though 64 bits can."""


class _Fraction:
    """The kind of a numeral that is no integer."""


def _kinds_of(values: Sequence[Any]) -> set[type]:
    types = set(map(type, values))
    kinds = {
        next((kind for base, kind in _KINDS.items() if issubclass(found, base)), object)
        for found in types - {type(None), Numeral}
    }
    if Numeral in types:
        numerals = (value for value in values if type(value) is Numeral)
        kinds |= {Numeral if text.lstrip("-").isdigit() else _Fraction for text in numerals}
    if int in kinds:
        largest = max((abs(value) for value in values if type(value) is int), default=0)
        kinds.add(int if largest <= 2**53 else _Long if largest < 2**63 else object)
    return kinds


def _array(values: Sequence[Any], kinds: set[type]) -> "pa.Array":
    """Parquet, pandas and polars have no unions, so a column of several kinds becomes text."""
    import pyarrow as pa

    numerals = kinds & {Numeral, _Fraction}
    if numerals and kinds <= {*numerals, int, float}:
        values = [json.loads(value) if isinstance(value, str) else value for value in values]
        kinds = {int, float} if kinds & {float, _Fraction} else {int}
    elif numerals:
        kinds = kinds - numerals | {str}
    if kinds == {bool}:
        return pa.array(values, pa.bool_())
    if kinds and kinds <= {int, _Long}:
        return pa.array(values, pa.int64())
    if kinds and kinds <= {int, float}:
        return pa.array(values, pa.float64())
    texts = values if kinds <= {str} else map(_spelled, values)
    return pa.array([text and _encodable(text) for text in texts], pa.string())


def _spelled(value: Any) -> str | None:
    """As JSON, but text gets quotes only if it would read as something else: 7, "7" and oak."""
    if isinstance(value, str):
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            return value
    return None if value is None else as_json(value)


def _encodable(text: str) -> str:
    """JSON may hold lone surrogates, which UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
