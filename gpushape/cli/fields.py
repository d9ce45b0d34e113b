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
    table, names = result.table(), field_names(fields)
    columns = {n: values for n, values in table.flat(names).items() if n not in table.columns}
    blank = [name for name, values in columns.items() if all(value is None for value in values)]
    has_rows = any(map(len, table.columns.values()))
    if names and blank and has_rows:  # a slip, unless other shapes have the field
        shown = [name for name in table.flat() if name not in table.columns]
        stored = [field for index in indexes for field in index.fields()]
        others = [side + field for side in table.details for field in stored]
        check_fields(
            [n.removeprefix("metadata.") for n in blank if n not in shown], [*shown, *others]
        )
    return columns


def check_fields(names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known and name.removeprefix("metadata.") not in known:
            listed = list(dict.fromkeys(known))
            some = ", ".join(listed[:_LISTED]) + ", …" * (len(listed) > _LISTED)
            raise InputError(f"no shape has the field {name!r}; --fields takes all, or {some}")
