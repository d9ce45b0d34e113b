"""YOLO segmentation labels: a class and a polygon a line, in shares of the picture's size.

Saved predictions add a confidence to each line, and tracking adds a track's number after that.
Keypoints come in lines that look the same: a box's centre and size, then the points.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.items import Item, Skipped, as_outline, attempt
from gpushape.io.limits import MAX_OBJECTS, check_limit
from gpushape.io.parsing.drawn import Size, drawn_items
from gpushape.io.parsing.yolo_layout import description_files, description_of, picture_of
from gpushape.io.pictures import decoding
from gpushape.options import Objects, ReadOptions

_MAX_BYTES = 32 << 20  # of one picture's labels
_MOST_KEYPOINTS = 500


def description_stamp(entry: Entry) -> str:
    return ":".join(entry.neighbour(location).stamp for location in description_files(entry))


def read(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    with entry.open(picture_of(entry)) as file:
        try:
            size = decoding.upright_size(file)
        except InputError as error:
            raise InputError(f"YOLO labels whose picture gives no size: {error}") from None
    texts = entry.text(_MAX_BYTES).splitlines()
    check_limit(len(texts), MAX_OBJECTS, "lines")
    lines = [words for words in map(str.split, texts) if words and not words[0].startswith("#")]
    names, has_keypoints = description_of(entry)
    if has_keypoints or (has_keypoints is None and _are_keypoints(lines)):
        raise InputError(
            "its lines are boxes with keypoints, not polygons; a data.yaml that has `names` and no "
            "`kpt_shape` would say otherwise"
        )
    tracked = _are_tracked(lines)
    for number, words in enumerate(lines):
        id = f"{entry.name}#{number}"
        yield from attempt(_polygon, id, words, tracked, names, size, options.objects)


def _polygon(
    id: str, words: list[str], tracked: bool, names: dict[int, str], size: Size, objects: Objects
) -> Iterator[Item]:
    if not re.fullmatch(r"\d{1,9}(\.0*)?", words[0]):
        raise InputError(f"the line starts with {words[0][:40]!r}, not with a class number")
    category, values = int(float(words[0])), words[1:]
    metadata: dict[str, Any] = {"category": names.get(category, category), "category_id": category}
    if tracked:
        metadata["track"] = int(values.pop())
    if len(values) in (4, 5):
        raise InputError("it is a bounding box, not a polygon")
    shares = as_outline(values[: len(values) // 2 * 2])
    if shares.min() < -0.5 or shares.max() > 1.5:
        raise InputError("its coordinates are not shares of the picture's size")
    if len(values) % 2 and re.fullmatch(r"[01](\.\d*)?", values[-1]):
        metadata["score"] = float(values[-1])
    return drawn_items(id, [shares * size], size, objects, metadata)


def _are_tracked(lines: list[list[str]]) -> bool:
    """Whether each line ends in a whole number that is no coordinate."""
    if not all(len(words) > 1 and re.fullmatch(r"[1-9]\d{0,8}", words[-1]) for words in lines):
        return False
    if len(lines) != 1 or lines[0][-1] != "1":
        return any(words[-1] != "1" for words in lines)
    # Track 1, or a last vertex on the bottom edge? A confidence and a track lie off the outline.
    if len(lines[0]) % 2 == 0 or len(points := _numbers(lines[0]).reshape(-1, 2)) < 4:
        return False
    steps = np.hypot(*(points - np.roll(points, 1, axis=0)).T)
    apart = min(steps[0], steps[-1]) > steps[1:-1].max()
    return bool(apart and points[[0, -2], 1].max() < 0.98)


def _are_keypoints(lines: list[list[str]]) -> bool:
    if len({*map(len, lines)}) != 1 or not 7 < len(lines[0]) < 3 * _MOST_KEYPOINTS:
        return False
    return any(all(_is_pose(_numbers(words), stride) for words in lines) for stride in (2, 3))


def _is_pose(values: np.ndarray, stride: int) -> bool:
    """Whether the points lie in the box, where they jump about as those of an outline would not."""
    if len(values) < 4 + stride:
        return False
    centre, size = values[:2], values[2:4]
    rows = values[4 : len(values) - (len(values) - 4) % stride].reshape(-1, stride)
    points = rows[rows[:, :2].any(1), :2]  # those that cannot be seen are zeros
    if (abs(centre - 0.5) + size / 2 > 0.52).any() or (abs(points - centre) > 0.6 * size).any():
        return False
    if stride == 3 and np.isin(rows[:, 2], (0, 1, 2)).all():  # whether each is visible
        return True
    if len(points) < 2 or (np.ptp(points, axis=0) < size / 4).all():
        return False
    if stride == 3:  # or how sure the model is, which is then no coordinate within the box
        return bool((abs(rows[:, 2:] - centre) > 0.6 * size).all(1).mean() > 0.5)
    jumps = np.median(np.hypot(*np.diff(points, axis=0).T)) > np.ptp(points, axis=0).max() / 10
    beside = (abs(size - centre) > size / 2).any()  # the size, taken as a vertex, is off the box
    low, high = points.min(0), points.max(0)
    centred = (abs((low + high) / 2 - centre) < size / 8).all() and (high - low > 0.4 * size).all()
    tangled = not shapely.is_simple(shapely.linearrings([centre, size, *points]))
    return bool(jumps and (beside or centred or tangled))


def _numbers(words: list[str]) -> np.ndarray:
    """Those after the class, or none if the line is damaged."""
    try:
        values = np.array(words[1:], np.float64)
    except ValueError:
        return np.zeros(0)
    return values if (abs(values) < 1e9).all() else np.zeros(0)
