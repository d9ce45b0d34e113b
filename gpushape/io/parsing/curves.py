"""Joins curves end to end into rings, where they were drawn to form one."""

import math

import numpy as np
import shapely

from gpushape.io.parsing.polygons import as_ring, region_of

_STEPS, _SHARE = 2, 0.1  # a gap may be so many of the longest steps, or this share of the length


def rings_from(curves: list[np.ndarray]) -> list[np.ndarray]:
    """Nothing unless the widest curve is part of a ring. Others that are not are left out."""
    rings: list[np.ndarray] = []
    if len(curves) > 1:
        curves = sorted(curves, key=lambda curve: np.ptp(curve, axis=0).sum())
    while curves:
        chain, curves = _chain(curves)
        ring = np.concatenate(chain)
        if (
            len(ring) > (3 if rings else 2)
            and _is_outline(chain, ring)
            and not _forks(chain, curves)
        ):
            rings.append(ring)
        elif not rings:
            break
    return rings


def _chain(curves: list[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """From the last curve on, until closing the loop is the best step. Also returns the rest."""
    *rest, first = curves
    if not rest:
        return curves, []
    chain, steps = [first], _steps(first)
    length, longest = steps.sum(), steps.max(initial=0)
    ends = np.array([curve[[0, -1]] for curve in rest])  # [C,2,2]
    for _ in rest:
        gaps = np.linalg.norm(ends - chain[-1][-1], axis=2)
        nearest, backwards = divmod(int(gaps.argmin()), 2)
        closing = math.dist(chain[-1][-1], first[0])
        # A ring within one step of closing is complete, though another may pass nearer.
        complete = closing <= min(1.5 * longest, length / 5)
        if complete or closing < gaps.min():
            break
        chain.append(rest[nearest][::-1] if backwards else rest[nearest])
        steps = _steps(chain[-1])
        length, longest = length + steps.sum(), steps.max(initial=longest)
        ends[nearest] = np.inf
    return chain, [curve for curve, end in zip(rest, ends, strict=True) if end[0, 0] < np.inf]


def has_gap(chain: list[np.ndarray]) -> bool:
    """Whether some curve ends too far from the start of the next for them to be a ring."""
    steps = np.concatenate([*map(_steps, chain)])
    gaps = [math.dist(a[-1], b[0]) for a, b in zip(chain, chain[1:] + chain[:1], strict=True)]
    return bool(len(steps) and max(gaps) > max(_STEPS * steps.max(), _SHARE * steps.sum()))


def _is_outline(chain: list[np.ndarray], ring: np.ndarray) -> bool:
    if has_gap(chain):
        return False
    if len(chain) == 1 or shapely.is_simple(as_ring(ring)):
        return True
    pieces = shapely.get_parts(region_of([[ring]]))  # curves may overshoot a little where they meet
    return bool(shapely.length(pieces).max(initial=0) > 0.85 * as_ring(ring).length)


def _forks(chain: list[np.ndarray], rest: list[np.ndarray]) -> bool:
    """Whether another curve starts at a joint, so that it could as well be the outline."""
    if len(chain) == 1 or not rest:
        return False
    joints, ends = (np.concatenate([c[[0, -1]] for c in curves]) for curves in (chain, rest))
    step = np.median(_steps(np.concatenate(chain)))
    return bool(np.linalg.norm(joints[:, None] - ends, axis=2).min() < step / 2)


def _steps(curve: np.ndarray) -> np.ndarray:
    return np.hypot(*np.diff(curve, axis=0).T)
