"""From polygons to `Contours`."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from gpushape.compute.gradients import warn_of_gradients
from gpushape.compute.ragged import Ragged
from gpushape.compute.tiling import parallel_tiles
from gpushape.errors import InputError
from gpushape.geometry.arrays import ArrayLike, Arrays, as_arrays, device_of
from gpushape.geometry.contours import POINTS, Contours
from gpushape.geometry.margin import MARGIN_POINTS, sample_with_margins
from gpushape.geometry.rings import Found, no_rings, sample_others
from gpushape.geometry.sampling import sample_rings

FLAT = 1e-7  # an outline whose area is below this share of its squared perimeter has none


def resample(outlines: ArrayLike, points: int = POINTS, *, margin: bool = True) -> Contours:
    """Spaces points evenly along closed outlines: [P,2], [B,P,2], or a list of any lengths.

    `margin=False` saves the time of describing detail finer than the points.

    >>> resample([(0, 0), (4, 0), (0, 3)]).perimeter.tolist()
    [12.0]
    """
    warn_of_gradients("resample", outlines)
    batch = as_arrays(outlines)
    device, spent = device_of(batch), sampling_bytes(points, margin)

    def sample(tile: slice) -> Contours:
        return _sampled(vertices_of(batch[tile], tile.start, device), points, margin)

    item_bytes: int | list[int]
    if isinstance(batch, Tensor):
        item_bytes = 32 * batch.shape[1] + spent
    else:
        item_bytes = [32 * len(outline) + spent for outline in batch]
    return Contours.cat(parallel_tiles(sample, len(batch), item_bytes, device))


def resample_checked(vertices: Ragged[Tensor]) -> Contours:
    """The same for float64 outlines that are laid end to end, and known to be finite."""
    item_bytes = (32 * vertices.counts + sampling_bytes(POINTS, margin=True)).tolist()

    def sample(tile: slice) -> Contours:
        return _sampled(vertices[tile], POINTS, margin=True)

    return Contours.cat(parallel_tiles(sample, len(vertices), item_bytes, vertices.device))


def _sampled(vertices: Ragged[Tensor], points: int, margin: bool) -> Contours:
    contours = sample_main(vertices, points, margin)
    valid = contours.area > FLAT * contours.perimeter.square()
    kept = contours.points.where(valid[:, None, None], 0)
    return replace(contours, points=kept, valid=valid, parts=valid.long())


def sample_main(vertices: Ragged[Tensor], points: int, margin: bool) -> Contours:
    """A run of vertices for each shape -> its main ring, as if that were all of it."""
    given, fine = (vertices.values, vertices.bounds()), None
    stride, rest = divmod(MARGIN_POINTS, points)
    if margin:
        samples, area, perimeter, fine = sample_with_margins(
            *given, MARGIN_POINTS if rest else stride
        )
    if rest or not margin:
        samples, area, perimeter = sample_rings(*given, points)
    valid, others = area > 0, no_rings(len(area), area.device)
    measures = torch.zeros_like(others.counts), valid.long(), torch.zeros_like(valid)
    corner = area.new_full((len(area), 2), torch.inf)
    return Contours(samples, valid, area, perimeter, *measures, others, valid & False, fine, corner)


def with_rings(contours: Contours, others: Sequence[Sequence[tuple[Tensor, float]]]) -> Contours:
    """Gives each shape its other rings, as polygons [P,2] with their areas, negative for holes."""
    listed = [(row, *ring) for row, rings in enumerate(others) for ring in rings]
    if not listed:
        return contours
    rows, polygons, areas = zip(*listed, strict=True)
    device = contours.device
    vertices, area = vertices_of(list(polygons), 0, device), contours.area.new_tensor(areas)
    found = Found(vertices, torch.tensor(rows, device=device), area)
    return replace(contours, others=sample_others(found, contours.perimeter))


def sampling_bytes(points: int, margin: bool) -> int:
    """The working memory for one shape's samples, once their number is known to be sound."""
    if not 3 <= points <= 1_000_000:
        raise InputError(f"an outline takes from 3 to 1,000,000 points, not {points}")
    return 32 * (points + MARGIN_POINTS * margin)


def vertices_of(batch: Arrays, first_item: int, device: torch.device) -> Ragged[Tensor]:
    for outline in batch[:1] if isinstance(batch, Tensor) else batch:
        if outline.shape[1] != 2:
            raise InputError(f"an outline is [P,2], but got {list(outline.shape)}")
    if isinstance(batch, Tensor):
        counts = torch.full([len(batch)], batch.shape[1], device=device)
        vertices = Ragged(counts, batch.double().reshape(-1, 2))
    else:
        rings = [outline.to(device, torch.float64) for outline in batch]
        counts = torch.tensor(list(map(len, batch)), dtype=torch.int64, device=device)
        vertices = Ragged(counts, torch.cat(rings or [torch.zeros(0, 2, dtype=torch.float64)]))
    if len(vertices.values) and not vertices.values.abs().amax() < 1e100:
        item = first_item + int(vertices.rows()[(~(vertices.values.abs() < 1e100)).any(1)][0])
        raise InputError(f"outline {item} has a coordinate that is NaN, infinite or above 1e100")
    return vertices
