"""COCO's run lengths: alternate runs of background and object, down the columns.

pycocotools trusts the runs that it decodes. Checking them means parsing them, and once parsed
they can be traced as they are.
"""

from typing import Any, NamedTuple

import numpy as np

from gpushape.errors import InputError
from gpushape.io.limits import MAX_PIXELS, check_limit
from gpushape.io.parsing.kernels import once_repaid

# A character holds five bits, lowest first, and a sixth that says whether more follow. The highest
# bit of a number's last character is its sign.
_LAST, _MORE, _FOREIGN = b"\0", b"\1", b"\2"
_KINDS = _FOREIGN * 48 + _LAST * 32 + _MORE * 32 + _FOREIGN * 144
_DIGITS = bytes([*[0] * 48, *range(16), *range(240, 256), *range(32), *[0] * 144])
MOST_DIGITS = 7


class Runs(NamedTuple):
    """A mask that is not empty."""

    ends: np.ndarray  # int64: the start and stop of each run of the object, down the columns
    height: int
    width: int

    def painted(self) -> tuple[np.ndarray, tuple[int, int]]:
        """The mask, cropped to a margin of one pixel, and the crop's (x, y) in the image."""
        pairs, height = self.ends.reshape(-1, 2), self.height
        ends = pairs[pairs[:, 0] < pairs[:, 1]].ravel()
        left = max(int(ends[0]) // height - 1, 0)
        right = min(int(ends[-1] - 1) // height + 2, self.width)
        lengths = np.diff(ends, prepend=left * height, append=right * height)
        columns = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, height)  # [W,H]
        rows = np.flatnonzero(columns.any(0))
        top = max(int(rows[0]) - 1, 0)
        return np.ascontiguousarray(columns[:, top : rows[-1] + 2].T), (left, top)


def parse(counts: Any, size: Any) -> Runs:
    match size:
        case [float(height), float(width)] if height.is_integer() and width.is_integer():
            return parse(counts, [int(height), int(width)])
        case [int(height), int(width)] if 0 < height < 2**31 and 0 < width < 2**31:
            check_limit(height * width, MAX_PIXELS, "pixels")
        case _:
            raise InputError("its run lengths lack a size of [height, width]")
    lengths = _compressed(counts) if isinstance(counts, str) else _listed(counts)
    ends = lengths.cumsum()
    # Without their signs, negative lengths are the longest of all.
    if not len(ends) or ends[-1] != height * width or lengths.view(np.uint64).max() > MAX_PIXELS:
        raise InputError(f"its runs do not add up to {height}×{width} pixels")
    if not np.count_nonzero(lengths[1::2]):
        raise InputError("the mask is empty")
    return Runs(ends[: len(ends) & ~1], height, width)


def _listed(counts: Any) -> np.ndarray:
    if not isinstance(counts, list) or not set(map(type, counts)) <= {int, float}:
        raise InputError("its run lengths are neither a string nor a list of numbers")
    if counts and not 0 <= min(counts) <= max(counts) <= MAX_PIXELS:
        raise InputError("its runs do not add up: one is negative or longer than any image")
    return np.array(counts, np.int64)


def _compressed(text: str) -> np.ndarray:
    codes, kernel = text.encode(errors="surrogatepass"), once_repaid("runs")
    if (lengths := kernel.expand(codes) if kernel else expand(codes)) is None:
        raise InputError("its compressed run lengths are damaged")
    return lengths


def expand(codes: bytes) -> np.ndarray | None:
    kinds = codes.translate(_KINDS)
    if not kinds.endswith(_LAST) or _FOREIGN in kinds or _MORE * MOST_DIGITS in kinds:
        return None
    digits, more = np.frombuffer(codes.translate(_DIGITS), np.int8), np.frombuffer(kinds, np.bool_)
    last = (~more).nonzero()[0]
    lengths, longer = digits[last].astype(np.int64), more[last - 1].nonzero()[0]
    at = last[longer] - 1
    while len(longer):  # the numbers that have a lower digit `at`
        lengths[longer] = lengths[longer] * 32 + digits[at]
        going = more[at - 1]
        longer, at = longer[going], at[going] - 1
    # From the fourth on, a number is the difference from the last run of the same tone.
    for alike in (lengths[1::2], lengths[2::2]):
        np.add.accumulate(alike, out=alike)
    return lengths
