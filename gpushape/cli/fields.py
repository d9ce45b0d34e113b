"""`--fields`: metadata as further columns."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from gpushape.errors import InputError
from gpushape.tables import Tabular

if TYPE_CHECKING:
    from gpushape.index import ShapeIndex

_LISTED = 30


def field_names(fields: list[str]) -> list[str] | None:
    """None stands for all."""
    names = [name for text in fields for piece in text.split(",") if (name := piece.strip())]
    return None if "all" in names else names


def field_columns(
    result: Tabular, fields: list[str] | None, *indexes: "ShapeIndex"
) -> dict[str, Sequence[Any]]:
    if not fields:
        return {}
    table = result.table()
    flat = table.flat(field_names(fields))
    columns = {name: values for name, values in flat.items() if name not in table.columns}
    blank = [name for name, values in columns.items() if all(value is None for value in values)]
    if field_names(fields):  # a query's fields need not be an index's
        sides = (side for side in table.details if side != "query.")
        check_fields([n for n in blank if not n.startswith("query.")], *indexes, sides=sides)
    return columns


def check_fields(
    names: Sequence[str], *indexes: "ShapeIndex", sides: Iterable[str] = ("",)
) -> None:
    known = list(dict.fromkeys(f for index in indexes for f in index.fields())) if names else []
    allowed = {side + field for side in (*sides, "metadata.") for field in known}
    for name in names:
        if name not in allowed:
            some = ", ".join(known[:_LISTED]) + ", …" * (len(known) > _LISTED)
            name = name.removeprefix("metadata.")
            raise InputError(f"no shape has the field {name!r}; --fields takes all, or {some}")
