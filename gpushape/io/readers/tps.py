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
from gpushape.io.ids import are_ids
from gpushape.io.items import Item, as_outline
from gpushape.io.limits import MAX_VERTICES, check_limit
from gpushape.io.parcels import Parcel, in_parcels
from gpushape.io.parsing.curves import rings_from
from gpushape.io.parsing.lines import keeps_lines, ribbon
from gpushape.io.parsing.polygons import nested, polygon_items
from gpushape.io.placement import Placed, Placement
from gpushape.options import ReadOptions

Section = tuple[str, str, str]  # KEY=value, and the lines under it

_MAX_CURVES = 1000
_MAX_KEYS = 100 * _MAX_CURVES
_STARTS = ("LM", "LM3")
_KEY = re.compile(r"\s*([A-Za-z]\w*)\s*")
_FIELDS = {"ID": "specimen", "IMAGE": "image", "COMMENT": "comment"}


def parcels(entry: Entry, options: ReadOptions) -> Iterator[Parcel]:
    text = entry.text().replace("\r", "\n")
    if not any(_specimens(text)):
        raise InputError("it has no LM= line, with which every TPS record starts")
    name = (options.id_field or "ID").upper().replace("SPECIMEN", "ID")

    def key_of(sections: list[Section]) -> str | None:
        return next((value for key, value, _ in sections if key == name), None)

    has_ids = are_ids(map(key_of, _specimens(text)), options.id_field)
    records = (
        (
            sum(len(body) for *_, body in s),
            f"{entry.name}#{key_of(s) if has_ids else n}",
            s,
            options,
        )
        for n, s in enumerate(_specimens(text))
    )
    return in_parcels(_specimen, records)


def _specimens(text: str) -> Iterator[list[Section]]:
    sections: list[Section] = []
    for (_, end, key, value), (start, *_) in pairwise(chain(_keys(text), [(len(text), 0, "", "")])):
        if key in _STARTS and sections:
            yield sections
            sections = []
        if key in _STARTS or sections:
            sections.append((key, value, text[end:start]))
            check_limit(len(sections), _MAX_KEYS, "KEY=value lines in one specimen")
    if sections:
        yield sections


def _keys(text: str) -> Iterator[tuple[int, int, str, str]]:
    """Where each KEY=value line starts and ends. Looking for "=" skips the points unread."""
    for value in re.finditer("=(.*)", text):
        start = text.rfind("\n", 0, value.start()) + 1
        if key := _KEY.fullmatch(text, start, value.start()):
            yield start, value.end(), key[1].upper(), value[1].strip()


def _specimen(id: str, sections: list[Section], options: ReadOptions) -> Iterator[Item]:
    fields = {key: value for key, value, _ in sections}
    drawn: dict[str, list[np.ndarray]] = {"CURVES": [], "OUTLINES": []}
    promised, kind = [], "CURVES"
    for key, value, body in sections:
        if key == "LM3":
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
    rings = drawn["OUTLINES"] + rings_from(drawn["CURVES"])
    if not rings and keeps_lines(options):
        rings = [ribbon(curve) for curve in drawn["CURVES"]]
    if not rings:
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
    check_limit(_count(count), MAX_VERTICES, "vertices")
    # tpsDig writes the locale's decimal mark.
    words = body.replace(",", ".").split(maxsplit=2 * MAX_VERTICES)
    if len(words) != 2 * _count(count) or not words:
        raise InputError(f"POINTS={count} is followed by {len(words)} numbers")
    try:
        curve = np.array(words, np.float64).reshape(-1, 2)
    except ValueError as error:
        raise InputError(f"a point is not a pair of numbers: {str(error)[:100]}") from None
    if not np.abs(curve).max() < 1e100:
        raise InputError("a coordinate is missing, infinite or absurdly large")
    return curve
