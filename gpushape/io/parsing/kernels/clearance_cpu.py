"""Whether a ring keeps clear of itself: its edges are compared in stretches, by their boxes."""

import numba
import numpy as np

Array = np.ndarray
Box = tuple[float, float, float, float]  # left, top, right, bottom
STRETCH = 8  # edges


@numba.njit(nogil=True, cache=True, error_model="numpy")
def bounds_if_clear(points: Array, gap: float) -> Box | None:
    z, count = np.empty(len(points) + 1, np.complex128), 0
    for vertex in range(len(points)):
        z[count] = complex(points[vertex, 0], points[vertex, 1])
        count += count == 0 or z[count] != z[count - 1]
    count -= z[count - 1] == z[0]
    if count < 4:  # all its edges are neighbours
        return None
    z[count], boxes = z[0], np.empty((-(-count // STRETCH), 4))
    whole = _box(z[0], z[0])
    for stretch in range(len(boxes)):
        box = _box(z[stretch * STRETCH], z[stretch * STRETCH])
        for edge in range(stretch * STRETCH, min((stretch + 1) * STRETCH, count)):
            box = _joined(box, _box(z[edge], z[edge + 1]))
        boxes[stretch, 0], boxes[stretch, 1], boxes[stretch, 2], boxes[stretch, 3] = box
        whole = _joined(whole, box)
    # Far more than rounding can account for, so that exact arithmetic would agree.
    gap = max(gap, 1e-12 * max(-whole[0], -whole[1], whole[2], whole[3]), 1e-50)

    for later in range(len(boxes)):
        for earlier in range(later + 1):
            if _apart(boxes[earlier], boxes[later], gap):
                continue
            for one in range(earlier * STRETCH, min((earlier + 1) * STRETCH, count)):
                box = _box(z[one], z[one + 1])
                if _apart(box, boxes[later], gap):
                    continue
                last = min((later + 1) * STRETCH, count - (one == 0))
                for other in range(max(later * STRETCH, one + 2), last):
                    if _apart(box, _box(z[other], z[other + 1]), gap):
                        continue
                    if _meet(z[one], z[one + 1], z[other], z[other + 1], gap):
                        return None
    return whole


@numba.njit(inline="always")
def _box(a: complex, b: complex) -> Box:
    return min(a.real, b.real), min(a.imag, b.imag), max(a.real, b.real), max(a.imag, b.imag)


@numba.njit(inline="always")
def _joined(a: Box, b: Box) -> Box:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


@numba.njit(inline="always")
def _apart(a: Box | Array, b: Box | Array, gap: float) -> bool:
    return max(a[0] - b[2], a[1] - b[3], b[0] - a[2], b[1] - a[3]) > gap


@numba.njit(error_model="numpy")
def _meet(a: complex, b: complex, c: complex, d: complex, gap: float) -> bool:
    """Whether two edges cross, or an end of either lies within `gap` of the other."""
    crossed = True
    for start, end, one, other in ((a, b, c, d), (c, d, a, b)):
        along = end - start
        length = np.sqrt(along.real**2 + along.imag**2)
        turn = complex(along.real / length, -along.imag / length)
        p, q = (one - start) * turn, (other - start) * turn  # the edge now runs along x from 0
        for point in (p, q):
            if not max(-point.real, point.real - length, 0) ** 2 + point.imag**2 > gap**2:
                return True
        crossed &= (p.imag < 0) != (q.imag < 0)
    return crossed
