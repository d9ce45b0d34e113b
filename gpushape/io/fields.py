"""The fields that every shape has, besides its own metadata."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from gpushape.tables import Numeral, Table

if TYPE_CHECKING:
    from gpushape.geometry import Contours

MEASURES = ("area", "perimeter", "holes", "parts", "touches_border")
SOURCE_ID = "source_id"

_FROM_TEXT = re.compile(r"\.(csv|tsv|txt|xy|dat)(\.gz)?(#|$)", re.IGNORECASE)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def source_id(id: str | int) -> str | int | None:
    """What a shape is called inside its file, if that holds several.

    >>> source_id("val/a.json#1774"), source_id("a#b.geojson#way/7"), source_id("a#1.png")
    (1774, 'way/7', None)
    """
    if not (found := isinstance(id, str) and "#" in id and _after_file().search(id)):
        return None
    return int(found[1]) if _INTEGER.fullmatch(found[1]) else found[1]


@cache
def _after_file() -> re.Pattern[str]:
    from gpushape.io.readers import BY_SUFFIX  # the readers load torch

    suffixes = "|".join(map(re.escape, filter(None, BY_SUFFIX)))
    return re.compile(rf"\.(?:{suffixes})#(.+)", re.IGNORECASE | re.DOTALL)


def table_fields(id: str | int, fields: Mapping[str, Any]) -> dict[str, Any]:
    """What a table shows of a shape."""
    if isinstance(id, str) and _FROM_TEXT.search(id):
        fields = {name: Numeral.if_exact(value) for name, value in fields.items()}
    return {**fields} if (own := source_id(id)) is None else {SOURCE_ID: own, **fields}


def with_measures(
    contours: "Contours", metadata: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    measures = zip(*(getattr(contours, name).tolist() for name in MEASURES), strict=True)
    pairs = zip(measures, metadata, strict=True)
    return [{**dict(zip(MEASURES, values, strict=True)), **own} for values, own in pairs]


def shape_table(
    ids: Sequence[str], contours: "Contours", metadata: Sequence[Mapping[str, Any]]
) -> Table:
    return Table({"id": ids}, {"": list(map(table_fields, ids, with_measures(contours, metadata)))})
