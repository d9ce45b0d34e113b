"""Cuts a mask or a label image into items."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpushape.errors import InputError
from gpushape.io.items import NO_PIXELS, Item, Skipped
from gpushape.io.limits import MAX_OBJECTS, MAX_PIXELS, check_limit
from gpushape.io.parsing.runs import Runs
from gpushape.io.pictures.labels import CREAM
from gpushape.options import Objects, ReadOptions

_SPECK_PIXELS = 16  # smaller pieces are dust, unless they are a tenth of the largest
_MAX_BOXED_PIXELS = 25 * MAX_PIXELS
_BAND_PIXELS = 1 << 19


def split(
    id: str, pixels: np.ndarray, options: ReadOptions, metadata: dict[str, Any], photo: bool = False
) -> Iterator[Item | Skipped]:
    """Yields the items of a bool mask [H,W] or of a label image."""
    objects = options.objects
    if objects == "auto":
        objects = "labels" if pixels.dtype != np.bool_ else "largest" if photo else "whole"
    if objects in ("whole", "largest"):
        yield Item(id, pixels, metadata, whole=objects == "whole")
    elif pixels.max() <= 0:
        raise InputError("the mask is empty")
    elif objects == "each":
        yield from _each_part(id, pixels, metadata, without_marks=photo)
    else:
        yield from _each_label(id, pixels, options.ignore, metadata)


def mask_items(
    id: str, mask: np.ndarray, offset: tuple[int, int], objects: Objects, metadata: dict[str, Any]
) -> Iterator[Item]:
    """A record's cropped mask. A record of one part keeps its id, whatever counts as a shape."""
    parts = [*_each_part(id, mask, metadata)] if objects == "each" else []
    if len(parts) < 2:
        yield Item(id, mask, metadata, offset, whole=objects not in ("largest", "each"))
        return
    for part in parts:
        yield part._replace(offset=(part.offset[0] + offset[0], part.offset[1] + offset[1]))


def run_items(
    id: str, runs: Runs, offset: tuple[int, int], objects: Objects, metadata: dict[str, Any]
) -> Iterator[Item]:
    """The same for its run lengths."""
    item = Item(id, NO_PIXELS, metadata, offset, whole=objects != "largest", runs=runs)
    if objects != "each":
        return iter([item])
    item = item.painted()
    return mask_items(id, item.shape, item.offset, objects, metadata)


def _each_part(
    id: str, mask: np.ndarray, metadata: dict[str, Any], without_marks: bool = False
) -> Iterator[Item]:
    """Marks are pieces that lie inside another, as the hatching of a drawing does."""
    from scipy import ndimage

    pieces, _ = ndimage.label(mask, structure=np.ones((3, 3)))
    areas = np.bincount(pieces[mask])
    kept = areas >= min(_SPECK_PIXELS, areas.max() / 10)
    if without_marks:
        regions, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
        kept &= np.bincount(pieces[mask & (regions[:-2, 1:-1] == 1)], minlength=len(kept)) > 0
    if not kept[1:].all():
        pieces = (kept.cumsum() * kept).astype(np.int32)[pieces]
    check_limit(kept.sum(), MAX_OBJECTS, "objects")
    for box in _boxes(pieces):
        yield _cropped(f"{id}#{box[0]}", pieces, box, dict(metadata))


def _each_label(
    id: str, labels: np.ndarray, ignore: int | None, metadata: dict[str, Any]
) -> Iterator[Item | Skipped]:
    if labels.dtype.kind == "f" and (labels % 1).any():
        raise InputError("labels must be whole numbers")
    if labels.dtype.kind in "iu" and labels.max() <= MAX_OBJECTS:
        numbers, values = labels, None
    else:  # large, sparse values would each cost a slot
        values = np.union1d(labels[labels > 0], np.zeros(1, labels.dtype))
        check_limit(len(values) - 1, MAX_OBJECTS, "labels")
        numbers = np.searchsorted(values, labels)
    boxes = _boxes(numbers)
    names = boxes[:, 0].tolist() if values is None else [int(value) for value in values[1:]]
    void = len(names) > 1 and _is_void(*names[-2:])
    for label, box in zip(names, boxes, strict=True):
        if ignore is None and void and label == names[-1]:
            yield Skipped(f"{id}#{label}", "taken for the ignore value; --ignore 0 keeps it")
        elif label != ignore:
            yield _cropped(f"{id}#{label}", numbers, box, {**metadata, "label": label})


def _is_void(second: int, last: int) -> bool:
    """Pascal VOC and its heirs mark pixels to ignore with the type's largest value, or in cream."""
    return last == CREAM or (last in (255, 65535) and second < last // 4)


def _boxes(numbers: np.ndarray) -> np.ndarray:
    """Rows of (number, top, bottom, left, right) for each positive number, from one pass.

    A margin of one pixel lets a crop touch its frame only where it touches the image's.
    """
    height, width = numbers.shape
    rows = _BAND_PIXELS // width + 1
    low, high = np.full((2, 2, int(numbers.max()) + 1), [[[height + width]], [[0]]])
    for first in range(0, height, rows):  # by runs, at thrice the speed of `find_objects`
        pixels = numbers[first : first + rows].ravel()
        opens = np.append(True, pixels[1:] != pixels[:-1])
        opens[::width] = True
        starts = np.flatnonzero(opens)
        owners, (y, x) = (
            pixels[starts].astype(int).clip(0),
            np.divmod(starts + first * width, width),
        )
        for axis, start, length in (0, y, 1), (1, x, np.diff(starts, append=len(pixels))):
            np.minimum.at(low[axis], owners, start)
            np.maximum.at(high[axis], owners, start + length)
    present = np.flatnonzero(high[0, 1:]) + 1
    (top, left), (bottom, right) = low[:, present], high[:, present]
    boxes = np.column_stack([present, top, bottom, left, right])
    if ((bottom - top) * (right - left)).sum() > _MAX_BOXED_PIXELS:
        raise InputError(f"its {len(boxes):,} objects are strewn all over it, like a photo's tones")
    return np.maximum(boxes + np.array([0, -1, 1, -1, 1]), 0)


def _cropped(id: str, numbers: np.ndarray, box: np.ndarray, metadata: dict[str, Any]) -> Item:
    number, top, bottom, left, right = box.tolist()
    return Item(id, numbers[top:bottom, left:right] == number, metadata, (left, top))
