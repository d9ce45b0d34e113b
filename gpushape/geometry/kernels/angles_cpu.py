"""`angles.direction` for Numba kernels, on scalars or on lanes."""

from typing import Any

import numba
from numpy import float32, int32

from gpushape.compute.lanes import cast, where
from gpushape.geometry.angles import TURN


@numba.njit(inline="always", error_model="numpy")
def direction(x: Any, y: Any) -> Any:
    # Numba widens scalars to 64 bits; narrowing each step keeps sixteen to a vector.
    x, y = cast(x, int32), cast(y, int32)
    across, up = (
        cast(max(x, cast(0 - x, int32)), float32),
        cast(max(y, cast(0 - y, int32)), float32),
    )
    t = cast(min(across, up) / max(max(across, up), float32(1)) * float32(4096), int32)
    slope = cast(479 + (cast(130 * t, int32) >> 12), int32)
    angle = cast(t * cast(1536 + (cast((4096 - t) * slope, int32) >> 12), int32), int32) >> 12
    angle = cast(where(up > across, TURN // 4 - angle, angle), int32)
    angle = cast(where(x < 0, TURN // 2 - angle, angle), int32)
    return cast(where(y < 0, 0 - angle, angle), int32)
