import numpy as np
import pytest
import torch
from figures import drawn, face, with_holes

from gpushape import Model, resample
from gpushape.descriptors.field import BLUR, RADII, REACH, SPOKES, edge_field
from gpushape.descriptors.spectrum import SPECTRUM_SCALE
from gpushape.geometry import Shapes
from gpushape.matching.turns import best_turns
from gpushape.methods import get_method


def field_of(shapes):
    return edge_field(shapes.lattice(), shapes.edges())


def plain_field(rings):
    """Every edge against every Gaussian cell, with no grid between them."""
    start, end = (np.concatenate([np.roll(r @ [1, 1j], -n) for r in rings]) for n in (0, 1))
    middle, along = (start + end) / 2, end - start
    spokes = np.exp(2j * np.pi * np.arange(SPOKES) / SPOKES)
    support = (middle[:, None] * spokes.conj()).real.max(0)
    centre = 2 * (support * spokes).mean()
    size = ((support - (centre * spokes.conj()).real) ** 6).mean() ** (1 / 6)
    radii = (np.arange(RADII) + 0.5) * REACH / (RADII - 0.5)
    away = abs((middle - centre)[:, None, None] / size - spokes[:, None] * radii)
    near = np.exp(-(away**2) / (2 * BLUR**2)) * np.sqrt(radii) * abs(along)[:, None, None]
    slant = np.angle(along[:, None] * spokes.conj())[..., None] - np.arange(4) * np.pi / 4
    tuning = 1 + 1.5 * np.cos(2 * slant) + 0.7 * np.cos(4 * slant)
    cells = np.einsum("esr,eso->sor", near, tuning).clip(0)
    ink = cells.mean(1, keepdims=True)
    return np.sqrt(cells / (ink + ink.mean())).ravel(), size


def test_the_field_is_what_its_cells_would_count(device, backend):
    shapes = Shapes.of(with_holes(12).to(device))
    field, on_cpu = field_of(shapes), shapes.to("cpu")
    unposed = Shapes(
        on_cpu.steps, torch.tensor([[0.0, 0, 1, 0]] * 12).double(), on_cpu.others, None
    )
    for row, rings in enumerate(unposed.rings()):
        expected, size = plain_field([ring.numpy() for ring in rings])
        found = field.cells[row].flatten().double().cpu().numpy()
        assert found @ expected > 0.99 * np.linalg.norm(found) * np.linalg.norm(expected)
        assert float(field.size[row]) == pytest.approx(size)
        assert (field.off_main[row] > 0) == (len(rings) > 1)


def test_kernel_and_definition_give_the_same_field(device, backend, reference):
    masks = [*with_holes(20), drawn(), drawn((5, 5, 6, 6)), drawn((0, 9, 96, 10))]
    shapes = Shapes.of(masks)
    found = tuple(part.cpu() for part in field_of(shapes.to(device)))
    torch.testing.assert_close(found, tuple(reference(field_of, shapes)))


def test_the_margin_is_a_histogram_of_turns_whatever_the_pose():
    angle = torch.linspace(0, 2 * torch.pi, 3001, dtype=torch.float64)[:-1]
    z = torch.polar(
        1 + 0.3 * (2 * angle).sin() + 0.1 * angle.cos() + 0.01 * (150 * angle).sin(), angle
    )
    toothed, moved = resample([torch.view_as_real(w) for w in (z, z.conj() * (3 + 4j))]).margin
    assert torch.equal(toothed, moved)

    p = torch.view_as_complex(resample(torch.view_as_real(z), 1000).points[0]).numpy()
    p = np.roll(p, 1) + 2 * p + np.roll(p, -1)
    for span, found in zip((2, 3, 5, 8), toothed.view(4, 20), strict=True):
        turn = np.angle((np.roll(p, -span) - p) / (p - np.roll(p, span)))[::2]
        root = (np.sign(turn) * np.sqrt(abs(turn))).clip(-1.6, 1.6)
        shares = (1 - abs(root[:, None] - np.linspace(-1.6, 1.6, 20)) * 19 / 3.2).clip(0).mean(0)
        np.testing.assert_allclose(found, 127 * np.sqrt(shares), atol=2)


@pytest.mark.parametrize("mirror", [False, True])
def test_the_best_turn_is_the_best_of_all_tried_in_a_loop(device, mirror):
    shapes = Shapes.of([face(), *with_holes(5)], device)
    waves = get_method("accurate", Model.default()).describe(shapes).waves
    everyone = torch.arange(6, device=device).expand(6, 6)
    found = best_turns(waves, waves, everyone, mirror, upright=False).distance.cpu()
    z = waves.cpu().double().numpy() @ [1, 1j] / SPECTRUM_SCALE
    turns = np.exp(-2j * np.pi * np.arange(120)[:, None, None] * np.arange(10)[:, None] / 120)
    for i, j in np.ndindex(6, 6):
        sides = [z[i], z[i].conj()][: 1 + mirror]
        expected = min((abs(side * turns - z[j]) ** 2).sum((1, 2)).min() for side in sides) / 2
        assert float(found[i, j]) == pytest.approx(expected, abs=1e-5)
