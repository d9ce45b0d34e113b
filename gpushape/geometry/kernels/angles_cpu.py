"""`angles.direction` for Numba kernels."""

import numba
from numpy import float32, int32

from gpushape.geometry.angles import TURN


@numba.njit(inline="always", error_model="numpy")
def direction(x: int | int32, y: int | int32) -> int32:
    # Numba widens integers to 64 bits; narrowing each step keeps sixteen to a vector.
    across, up = abs(float32(int32(x))), abs(float32(int32(y)))
    t = int32(min(across, up) / max(across, up, float32(1)) * float32(4096))
    slope = int32(479 + (int32(130 * t) >> 12))
    angle = int32(t * int32(1536 + (int32((4096 - t) * slope) >> 12))) >> 12
    angle = int32(TURN // 4 - angle if up > across else angle)
    angle = int32(TURN // 2 - angle if int32(x) < 0 else angle)
    return int32(-angle if int32(y) < 0 else angle)
