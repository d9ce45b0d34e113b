"""A short cut for the commonest picture: one tone on black, well inside its sides.

No rule about frames, labels or polarity can change such a mask, so one pass over it is enough.
"""

import numpy as np

from gpushape.io.parsing.kernels import once_repaid
from gpushape.io.parsing.rows import RowRuns
from gpushape.io.pictures.decoding import Picture
from gpushape.io.pictures.frames import is_clear_of_frames
from gpushape.options import ReadOptions


def plain_mask(picture: Picture, options: ReadOptions) -> RowRuns | None:
    if options.objects not in ("auto", "whole", "largest"):
        return None
    if options.threshold is not None or options.foreground == "dark":
        return None
    if not (isinstance(picture, np.ndarray) and picture.dtype in (np.uint8, np.bool_)):
        return None
    if picture[0, 0] or not (kernel := once_repaid("rows")):
        return None
    runs = RowRuns.of(picture)
    box = kernel.box_if_even(picture.view(np.uint8), runs.ends)
    return runs if box and is_clear_of_frames(box, picture.shape) else None
