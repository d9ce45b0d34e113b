import numpy as np
import pytest
import shapely
import torch

import gpushape
from gpushape.descriptors.windows import PIECE_LENGTHS, WHOLE_LENGTHS, Windows
from gpushape.geometry import Shapes
from gpushape.matching.nearest import KEY_BITS
from gpushape.matching.settling import nearest_marks
from gpushape.matching.votes import merge_windows


def some_shapes():
    outlines = gpushape.generate(9, seed=2).numpy()
    holed = shapely.box(-2, -2, 2, 2) - shapely.Polygon(outlines[0]).buffer(0)
    return Shapes.of(gpushape.as_batch([*outlines, holed, shapely.box(0, 0, 3, 3)]).contours)


@pytest.mark.parametrize("lengths", [WHOLE_LENGTHS, PIECE_LENGTHS])
def test_the_kernel_cuts_the_same_windows(reference, lengths):
    with gpushape.kernels("always"):
        ours = Windows.of(some_shapes(), lengths)
    theirs = reference(Windows.of, some_shapes(), lengths)
    assert torch.equal(ours.owners, theirs.owners)
    assert (ours.codes.int() - theirs.codes).abs().max() <= 1
    assert torch.allclose(ours.centres, theirs.centres, atol=0.1)
    assert torch.allclose(ours.axes, theirs.axes, rtol=1e-3)


def test_mirrored_windows_are_those_of_the_mirror_image(backend):
    shape = Shapes.of(gpushape.generate(1, seed=3))
    steps = shape.steps.flip(1).roll(-1, 1) * torch.tensor([-1, 1], dtype=torch.int8)
    ours = Windows.of(shape, WHOLE_LENGTHS).mirrored()
    theirs = Windows.of(Shapes.of_outlines(steps, shape.frame), WHOLE_LENGTHS)
    apart, partners = torch.cdist(ours.codes.float(), theirs.codes.float()).min(1)
    assert len(ours) == len(theirs) > 20
    assert apart.max() < 2
    assert torch.allclose(ours.axes, theirs.axes[partners], rtol=1e-3)


@pytest.mark.parametrize(("queries", "codes", "k"), [(1, 5, 8), (33, 1100, 1), (70, 531, 9)])
def test_the_nearest_windows_are_exact(backend, device, queries, codes, k):
    rng = np.random.default_rng(0)
    a, b = (rng.choice([-127, -1, 0, 1, 127], (n, 32)) for n in (queries, codes))
    b[len(b) // 2 :] = b[: len(b) - len(b) // 2]  # ties, which keys decide
    keys = rng.integers(0, 50, codes)
    expected = np.sort(((a[:, None] - b) ** 2).sum(2) << KEY_BITS | keys)[:, :k]
    a, b = (torch.tensor(x, dtype=torch.int8, device=device) for x in (a, b))
    keys = torch.tensor(keys, device=device)
    best = keys.new_empty(queries, 0)
    for part in (slice(3), slice(3, None)):
        best = merge_windows(a, b[part], keys[part], best, k)
    assert best.tolist() == expected.tolist()


def test_the_nearest_marks(backend, device):
    generator = torch.Generator().manual_seed(0)
    marks, among = (torch.randn(size, generator=generator) for size in ((3, 50, 4), (3, 4, 203)))
    expected = (marks[..., None] - among[:, None]).square().sum(2).argmin(2)
    assert nearest_marks(marks.to(device), among.to(device)).tolist() == expected.tolist()
