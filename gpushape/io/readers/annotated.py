"""Pictures that belong to annotations in the same source, and so are not read for shapes."""

import re
from collections.abc import Callable
from functools import lru_cache

from gpushape.io.entries import Entry, Opened
from gpushape.io.faults import FILE_FAULTS
from gpushape.io.readers import coco, labelme, panoptic


def recognises(picture: Entry) -> bool:
    if picture.is_source:
        return False
    stem, _, suffix = picture.location.rpartition(".")
    if _holds(picture, f"{stem}.json", labelme.recognises):
        return True
    if suffix.lower() != "png":  # SA-1B has a file of annotations beside each photo
        return suffix.lower() in ("jpg", "jpeg") and _holds(
            picture, f"{stem}.json", _has_annotations
        )
    if "/" not in picture.name.removeprefix(picture.prefix):  # then its folder is the source
        return False
    folder = re.sub(r"[/\\][^/\\]*$", "", stem)
    lists = folder, re.sub(r"[^/\\]*$", r"annotations/\g<0>", folder, count=1)
    return any(_holds(picture, f"{at}.json", panoptic.recognises) for at in lists)


def _has_annotations(entry: Opened) -> bool:
    array, value, *_ = entry.first_record
    if array is None:
        return coco.stands_alone(value)
    return array in ("annotations", "") and "segmentation" in value


def _holds(picture: Entry, location: str, test: Callable[[Opened], bool]) -> bool:
    return picture.has_neighbour(location) and _passes(picture.neighbour(location), test)


@lru_cache(maxsize=4)
def _passes(entry: Entry, test: Callable[[Opened], bool]) -> bool:
    """One file may speak for a whole folder of pictures."""
    try:
        return test(Opened(*entry))
    except FILE_FAULTS:
        return False
