"""`angles.direction` for Triton kernels."""

import triton
import triton.language as tl

from gpushape.geometry import angles

TURN = tl.constexpr(angles.TURN)
TOLERANCE = tl.constexpr(angles.TOLERANCE)


@triton.jit
def direction(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    across, up = tl.abs(x).to(tl.float32), tl.abs(y).to(tl.float32)
    ratio = tl.div_rn(tl.minimum(across, up), tl.maximum(tl.maximum(across, up), 1.0))
    t = (ratio * 4096).to(tl.int32)
    angle = t * (1536 + ((4096 - t) * (479 + (130 * t >> 12)) >> 12)) >> 12
    angle = tl.where(up > across, TURN // 4 - angle, angle)
    angle = tl.where(x < 0, TURN // 2 - angle, angle)
    return tl.where(y < 0, -angle, angle)
