"""tpsDig's TPS files: one item a specimen, from its curves or outlines."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.items import Item, Skipped, as_outline, attempt, record_ids
from gpushape.io.limits import check_limit
from gpushape.io.parsing.polygons import nested, polygon_items
from gpushape.options import ReadOptions

Section = tuple[str, str, list[str]]  # KEY=value, and the lines under it

_MAX_CURVES = 1000
_KEY = re.compile(r"\s*([A-Za-z]\w*)\s*=(.*)")


def read(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    specimens: list[list[Section]] = []
    for line in entry.text().splitlines():
        if "=" in line and (match := _KEY.match(line)):
            key = match[1].upper()
            if key in ("LM", "LM3"):
                specimens.append([])
            if specimens:
                specimens[-1].append((key, match[2].strip(), []))
        elif specimens:
            specimens[-1][-1][2].append(line)
    if not specimens:
        raise InputError("it has no LM= line, with which every TPS record starts")
    keys = [next((v for key, v, _ in sections if key == "ID"), None) for sections in specimens]
    for id, sections in zip(record_ids(entry.name, keys), specimens, strict=True):
        yield from attempt(_specimen, id, sections, options)


def _specimen(id: str, sections: list[Section], options: ReadOptions) -> Iterator[Item]:
    fields = {key: value for key, value, _ in sections}
    if "LM3" in fields:
        raise InputError("its points are three-dimensional")
    curves = [_curve(count, lines) for key, count, lines in sections if key == "POINTS"]
    if not curves:
        raise InputError("it has no outline: only CURVES and OUTLINES count, not landmarks")
    check_limit(len(curves), _MAX_CURVES, "curves")
    promised = [value for key, value, _ in sections if key in ("CURVES", "OUTLINES")]
    if promised and sum(map(_count, promised)) != len(curves):
        raise InputError(f"it announces {'+'.join(promised)} curves but has {len(curves)}")

    names = {"ID": "specimen", "IMAGE": "image", "COMMENT": "comment"}
    metadata: dict[str, Any] = {name: fields[key] for key, name in names.items() if key in fields}
    with suppress(KeyError, ValueError):
        if math.isfinite(scale := float(fields["SCALE"].replace(",", "."))):
            metadata["scale"] = scale
    rings = [as_outline(ring) * (1, options.y_sign("up")) for ring in _rings(curves, fields)]
    return polygon_items(id, nested(rings), options.objects, metadata)


def _rings(curves: list[np.ndarray], fields: dict[str, str]) -> Iterator[np.ndarray]:
    """Outlines are closed already. Of curves, further loops count only where they close well."""
    if "OUTLINES" in fields and "CURVES" not in fields:
        yield from curves
        return
    ring, curves = _join(curves)
    yield ring
    while curves:
        ring, curves = _join(curves)
        steps = np.linalg.norm(ring - np.roll(ring, 1, axis=0), axis=1)
        if len(ring) > 3 and steps[0] <= 2 * steps[1:].max():
            yield ring


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise InputError(f"{text[:40]!r} is not a count")
    return int(text)


def _curve(count: str, lines: list[str]) -> np.ndarray:
    words = " ".join(lines).replace(",", ".").split()  # tpsDig writes the locale's decimal mark
    if len(words) != 2 * _count(count) or not words:
        raise InputError(f"POINTS={count} is followed by {len(words)} numbers")
    try:
        curve = np.array(words, np.float64).reshape(-1, 2)
    except ValueError as error:
        raise InputError(f"a point is not a pair of numbers: {str(error)[:100]}") from None
    if not np.abs(curve).max() < 1e100:
        raise InputError("a coordinate is missing, infinite or absurdly large")
    return curve


def _join(curves: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Chains curves end to end, from the widest, until closing the loop is the shortest step.

    Returns the loop and the curves left over, such as the outline of an eye.
    """
    if len(curves) == 1:
        return curves[0], []
    rest = sorted(curves, key=lambda curve: np.ptp(curve, axis=0).sum())
    chain = [rest.pop()]
    ends = np.array([curve[[0, -1]] for curve in rest])  # [C,2,2]
    for _ in rest:
        gaps = np.linalg.norm(ends - chain[-1][-1], axis=2)
        nearest, backwards = divmod(int(gaps.argmin()), 2)
        closing = math.dist(chain[-1][-1], chain[0][0])
        if closing == 0 or closing < gaps.min():
            break
        chain.append(rest[nearest][::-1] if backwards else rest[nearest])
        ends[nearest] = np.inf
    return np.concatenate(chain), [
        c for c, end in zip(rest, ends, strict=True) if end[0, 0] < np.inf
    ]
