import math

import numpy as np
import pytest
import torch
from figures import moved, polygon

from gpushape import InputError, angular_patterns, generate
from gpushape.descriptors.angular import GRID, Scale, all_scales, histograms, mirror_bins
from gpushape.geometry import Shapes
from gpushape.geometry.angles import TOLERANCE, TURN, direction

TIE = TOLERANCE * 2 * math.pi / TURN


def on_lattice(outlines):
    return Shapes.of(outlines).lattice()


def plain_histogram(points, scale, slack):
    """The paper's definition in float64, less the points that are within `slack` of a decision."""
    z = points[:, 0] + 1j * points[:, 1]
    theta = np.angle((np.roll(z, -scale.step) - z) * (np.roll(z, scale.step) - z).conj()) % (
        2 * math.pi
    )
    counts = np.zeros(scale.bins, int)
    for i in range(len(z)):
        reach = [t * scale.step for t in range(-scale.bits // 2, scale.bits // 2 + 1) if t]
        if any(abs(theta[(i + t) % len(z)] - math.pi) > math.pi - slack for t in [0, *reach]):
            continue  # the tip of a needle, where 0 and 2π meet
        found = set()
        for tie in (TIE - slack, TIE + slack):
            if scale.bits:
                larger = [theta[(i + t) % len(z)] > theta[i] + tie for t in reach]
                found.add(sum(1 << bit for bit, is_set in enumerate(larger) if is_set))
            else:
                found.add(max(math.ceil((theta[i] - tie) / (2 * math.pi / 24)) - 1, 0))
        counts[found.pop()] += not found
    return counts


def test_direction_is_close_to_atan2():
    x, y = torch.randint(-(10**8), 10**8, (2, 50_000), generator=torch.Generator().manual_seed(0))
    error = direction(x.int(), y.int()) * 2 * math.pi / TURN - torch.atan2(y, x)
    assert error.abs().max() < 0.003


def test_there_are_339_scales_and_each_has_a_name():
    assert len(set(all_scales())) == 339
    assert [Scale.parse(str(scale)) for scale in GRID] == list(GRID)


def test_histograms_follow_the_definition(device, backend):
    points, scales = on_lattice(generate(3, seed=5)), all_scales()[::7]
    counts = histograms(points.to(device), scales).cpu().split([s.bins for s in scales], 1)
    decided = 0
    for scale, batch in zip(scales, counts, strict=True):
        for shape, found in zip(points.numpy(), batch.numpy(), strict=True):
            expected = plain_histogram(shape, scale, slack=0.005)
            assert found.sum() == 200
            assert (found >= expected).all()
            decided += expected.sum()
    assert decided > 0.85 * 200 * 3 * len(scales)


def test_kernel_equals_definition(device, backend):
    points = on_lattice([*generate(40), polygon("square"), polygon("ell"), polygon("ell") * 0])
    expected = histograms.__wrapped__(points, all_scales())
    assert torch.equal(histograms(points.to(device), all_scales()).cpu(), expected)


@pytest.mark.parametrize("name", ["ell", "eff", "triangle"])
def test_mirroring_permutes_the_bins(name):
    scales = all_scales()
    shape, mirrored = histograms(on_lattice([polygon(name), moved(polygon(name), 0, True)]), scales)
    assert torch.equal(shape[list(mirror_bins(scales))], mirrored)


def test_patterns_by_name():
    counts = angular_patterns([polygon("square"), torch.zeros(4, 4)], ["AP@1", "BAP2@1"])
    # Four right angles outside, and 196 points on straight edges.
    assert counts[0].tolist() == [0] * 11 + [196] + [0] * 5 + [4] + [0] * 6 + [192, 4, 4, 0]
    assert not counts[1].any()
    with pytest.raises(InputError, match="339"):
        angular_patterns(polygon("square"), ["BAP12@17"])
