"""Compares a piece of a shape with a whole one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from gpushape.errors import InputError
from gpushape.geometry import Contours, Shapes
from gpushape.geometry.lattice import as_complex
from gpushape.io.partial import Cuts
from gpushape.matching.placing import Piece
from gpushape.methods.accurate import Accurate
from gpushape.methods.cued import WithCues
from gpushape.methods.method import Method
from gpushape.methods.model import Model
from gpushape.options import Invariance


@dataclass(frozen=True)
class PieceComparison:
    """The whole lands on the piece when mirrored (y → -y) if need be, turned, scaled and moved."""

    distance: float
    share: float  # of the piece's outline, which then lies on the whole's
    mirrored: bool
    rotation: float  # degrees from the x axis towards the y axis
    scale: float
    x: float
    y: float
    first_rings: list[Tensor]  # the piece's, each [P,2]
    second_rings: list[Tensor]  # the whole's, laid over them

    @property
    def first(self) -> Tensor:
        return self.first_rings[0]

    @property
    def second(self) -> Tensor:
        return self.second_rings[0]


def piece_invariance(method: Method, model: Model) -> Invariance:
    """What is ignored when a piece is compared. Format 1 kept no holes or further parts."""
    if not isinstance(method.base if isinstance(method, WithCues) else method, Accurate):
        raise InputError("pieces are matched in a way of their own; leave out the method")
    return method.invariance if model.format > 1 else replace(method.invariance, outer_only=True)


def compare_piece(
    piece: Contours | Shapes,
    whole: Contours | Shapes,
    invariance: Invariance,
    metadata: Sequence[Mapping[str, Any]] = (),
) -> PieceComparison:
    """One shape a side. `metadata` is the piece's, if it is a stored shape."""
    packed = (side if isinstance(side, Shapes) else Shapes.of(side) for side in (piece, whole))
    first, second = (side.outer() if invariance.outer_only else side for side in packed)
    second = second.to(first.device)
    found = Piece.of(first, Cuts.of(piece, metadata), invariance).place(second)
    rings = (z.conj().where(found.mirrored, z) for z in map(as_complex, second.rings()[0]))
    laid = [torch.view_as_real(ring * found.factors + found.shifts) for ring in rings]
    return PieceComparison(float(found.distances), *found.poses()[0], first.rings()[0], laid)
