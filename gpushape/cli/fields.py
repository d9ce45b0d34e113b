"""`--fields`: metadata as further columns."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from gpushape.errors import InputError
from gpushape.tables import DERIVED, Tabular, derived_name

if TYPE_CHECKING:
    from gpushape.index import ShapeIndex

_LISTED = 30


def field_columns(
    result: Tabular, fields: list[str] | None, *indexes: "ShapeIndex"
) -> dict[str, Sequence[Any]]:
    """The first index holds the shapes of the column `id`."""
    if not fields:
        return {}
    table, (everything, names) = result.table(), _parsed(fields)
    columns = table.flat() if everything else {}
    columns |= table.measured(names, indexes[0] if indexes else None)
    columns = {name: values for name, values in columns.items() if name not in table.columns}
    blank = [name for name, values in columns.items() if all(value is None for value in values)]
    has_rows = any(map(len, table.columns.values()))
    if names and blank and has_rows:  # a slip, unless other shapes have the field
        shown = [name for name in table.flat() if name not in table.columns]
        stored = [field for index in indexes for field in index.fields()]
        others = [side + field for side in table.details for field in stored]
        measures = DERIVED if indexes and "id" in table.columns else ()
        unknown = [name.removeprefix("metadata.") for name in blank if name not in shown]
        _check(unknown, [*shown, *others, *measures])
    return columns


def exported_fields(fields: list[str], index: "ShapeIndex") -> list[str] | None:
    """None stands for all that are stored."""
    everything, names = _parsed(fields)
    if everything and not names:
        return None
    stored = index.fields()
    _check((name for name in names if not derived_name(name)), ["id", *stored, *DERIVED])
    return [*stored, *names] if everything else names


def _parsed(fields: list[str]) -> tuple[bool, list[str]]:
    """Whether `all` is among them, and the others, as in `all,solidity`."""
    names = [name for text in fields for piece in text.split(",") if (name := piece.strip())]
    return "all" in names, [name for name in names if name != "all"]


def _check(names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known and name.removeprefix("metadata.") not in known:
            listed = list(dict.fromkeys(known))
            some = ", ".join(listed[:_LISTED]) + ", …" * (len(listed) > _LISTED)
            choices = f"all, or {some}" if some else "all"
            raise InputError(f"no shape has the field {name!r}; --fields takes {choices}")
