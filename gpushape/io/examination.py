"""Reads a source slowly enough to say what was decided on the way."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from gpushape.geometry import Contours, trace
from gpushape.io.batches import collate
from gpushape.io.discovery import Sources
from gpushape.io.entries import Entry
from gpushape.io.faults import FILE_FAULTS
from gpushape.io.items import Item, Skipped
from gpushape.io.pictures.decoding import Picture, pages
from gpushape.io.pictures.foreground import separate
from gpushape.io.selection import findings
from gpushape.options import DEFAULT_OPTIONS, ReadOptions


class Examined(NamedTuple):
    id: str
    picture: Image.Image | None  # the whole picture, if the shape came from one
    mask: np.ndarray | None  # bool [H,W], if the shape was not an outline already
    offset: tuple[int, int]  # (x, y) of the mask's first pixel in the picture
    contours: Contours | None  # one row, or None if it was skipped
    choices: dict[str, str]  # in words, such as {"polarity": "dark on light"}


def examine(
    sources: Sources, options: ReadOptions = DEFAULT_OPTIONS, limit: int = 6
) -> list[Examined]:
    """The first `limit` shapes or skips of a source, each with the steps that led to it."""
    return [examine_one(*finding) for finding in islice(findings(sources, options), limit)]


def examine_one(entry: Entry | None, found: Item | Skipped, options: ReadOptions) -> Examined:
    page = next(_pictures(entry, str(found.id)), None)
    picture = _as_image(page) if isinstance(page, np.ndarray) else page
    batch = collate([found])
    choices = {"skipped": batch.skipped[0].reason} if batch.skipped else {}
    if isinstance(found, Skipped):
        return Examined(str(found.id), picture, None, (0, 0), None, choices)

    if page is not None and "label" not in found.metadata:
        cut = separate(page, options)
        choices |= {"polarity": cut.polarity, "threshold": cut.threshold}
        choices |= {"frame": "left out"} if cut.framed else {}
    mask = found.shape if found.is_mask and not found.grid else None
    if not batch.ids:
        return Examined(found.id, picture, mask, found.offset, None, choices)
    contours = batch.contours
    choices["parts"] = str(int(contours.parts))
    choices["holes"] = str(int(contours.holes))
    choices["left out"] = _left_out(found, contours)
    choices["touches the border"] = "yes" if contours.touches_border else "no"
    return Examined(found.id, picture, mask, found.offset, contours, choices)


def _pictures(entry: Entry | None, id: str) -> Iterator[Picture]:
    """The page that `id` came from, if the entry is a picture that can be decoded."""
    if entry:
        with suppress(*FILE_FAULTS), entry.open() as file:
            for page, image in pages(entry.name, file):
                if f"{id}#".startswith(f"{page}#"):
                    yield image


def _as_image(values: np.ndarray) -> Image.Image:
    """Floats are shown stretched over their range, which small labels and deep pictures need."""
    plain = values.dtype == np.bool_ or (values.dtype == np.uint8 and values.max() > 127)
    return Image.fromarray(values if plain else values.astype(np.float32))


def _left_out(item: Item, kept: Contours) -> str:
    from scipy import ndimage

    parts = int(
        trace(item.shape, margin=False).parts if item.is_mask else item.facts.get("parts", 1)
    )
    pieces = ndimage.label(item.shape, structure=np.ones((3, 3)))[1] if item.is_mask else parts
    counts = {"smaller object": parts - int(kept.parts), "speck": pieces - parts}
    if item.is_mask and item.whole:
        gaps = ndimage.label(np.pad(~item.shape, 1, constant_values=True))[1] - 1
        counts["pinhole"] = gaps - int(kept.holes)
    words = [f"{n} {kind}{'s' if n > 1 else ''}" for kind, n in counts.items() if n > 0]
    return ", ".join(words) or "nothing"
