"""tpsDig's TPS files: one item a specimen, from its curves or outlines."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any

import numpy as np

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.items import Item, Part, are_ids, as_outline
from gpushape.io.limits import MAX_VERTICES, check_limit
from gpushape.io.parsing.curves import rings_from
from gpushape.io.parsing.polygons import nested, polygon_items
from gpushape.io.parsing.records import in_parts
from gpushape.io.placement import Placed, Placement
from gpushape.options import ReadOptions

_MAX_CURVES = 1000
_MAX_SPECIMEN_BYTES = 32 * MAX_VERTICES
_START = re.compile(r"^[ \t]*LM3?[ \t]*=", re.MULTILINE | re.IGNORECASE)
_KEY = re.compile(r"^[ \t]*([A-Za-z]\w*)[ \t]*=(.*)", re.MULTILINE)
_FIELDS = {"ID": "specimen", "IMAGE": "image", "COMMENT": "comment"}


def parts(entry: Entry, options: ReadOptions) -> Iterator[Part]:
    text = entry.text().replace("\r", "\n")
    if not _START.search(text):
        raise InputError("it has no LM= line, with which every TPS record starts")
    name = (options.id_field or "ID").upper().replace("SPECIMEN", "ID")
    field = re.compile(rf"^[ \t]*{re.escape(name)}[ \t]*=(.*)", re.MULTILINE | re.IGNORECASE)

    def specimens() -> Iterator[tuple[str | None, str]]:
        for start, end in pairwise(chain((m.start() for m in _START.finditer(text)), [len(text)])):
            found = field.search(text, start, end)
            yield found and found[1].strip(), text[start:end]

    has_ids = are_ids((key for key, _ in specimens()), options.id_field)
    records = (
        (len(specimen), f"{entry.name}#{key if has_ids else number}", specimen, options)
        for number, (key, specimen) in enumerate(specimens())
    )
    return in_parts(_specimen, records)


def _specimen(id: str, text: str, options: ReadOptions) -> Iterator[Item]:
    check_limit(len(text), _MAX_SPECIMEN_BYTES, "bytes in one specimen")
    fields: dict[str, str] = {}
    drawn: dict[str, list[np.ndarray]] = {"CURVES": [], "OUTLINES": []}
    promised, kind, split = [], "CURVES", _KEY.split(text)
    for key, value, body in zip(map(str.upper, split[1::3]), split[2::3], split[3::3], strict=True):
        fields[key] = value = value.strip()
        if "LM3" in fields:
            raise InputError("its points are three-dimensional")
        if key in drawn:
            kind = key
            promised.append(value)
        elif key == "POINTS":
            drawn[kind].append(_curve(value, body))
            check_limit(sum(map(len, drawn.values())), _MAX_CURVES, "curves")
    if not (count := sum(map(len, drawn.values()))):
        raise InputError("it has no outline: only CURVES and OUTLINES count, not landmarks")
    if promised and sum(map(_count, promised)) != count:
        raise InputError(f"it announces {'+'.join(promised)} curves but has {count}")
    if not (rings := drawn["OUTLINES"] + rings_from(drawn["CURVES"])):
        raise InputError("its curves do not form an outline: they leave a gap, or run inside it")

    metadata: dict[str, Any] = {name: fields[key] for key, name in _FIELDS.items() if key in fields}
    with suppress(KeyError, ValueError):
        if math.isfinite(scale := float(fields["SCALE"].replace(",", "."))):
            metadata["scale"] = scale
    placement = Placement(y_sign=options.y_sign("up"))
    polygons = nested([placement.apply(as_outline(ring)) for ring in rings])
    for item in polygon_items(id, polygons, options.objects, {}):
        yield item._replace(metadata=Placed(metadata, placement))


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise InputError(f"{text[:40]!r} is not a count")
    return int(text)


def _curve(count: str, body: str) -> np.ndarray:
    words = body.replace(",", ".").split()  # tpsDig writes the locale's decimal mark
    if len(words) != 2 * _count(count) or not words:
        raise InputError(f"POINTS={count} is followed by {len(words)} numbers")
    try:
        curve = np.array(words, np.float64).reshape(-1, 2)
    except ValueError as error:
        raise InputError(f"a point is not a pair of numbers: {str(error)[:100]}") from None
    if not np.abs(curve).max() < 1e100:
        raise InputError("a coordinate is missing, infinite or absurdly large")
    return curve
