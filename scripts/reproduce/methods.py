"""Every method on every set, beside Hu moments and elliptic Fourier descriptors."""

import time
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import torch
from pyefd import elliptic_fourier_descriptors
from sets import Sets, table
from torch import Tensor

from gpushape import Contours, ShapeIndex, fit, lcdp, pairwise, rasterize, trace
from gpushape.geometry import Shapes
from gpushape.methods import get_method
from gpushape.options import METHODS


def run(sets: Sets) -> None:
    mpeg7, rows, matrices = sets.mpeg7, [], {}
    one = Shapes.of(mpeg7.contours[0])
    candidates: dict[str, tuple[Callable[[Contours], Tensor], int]] = {
        f"`{name}`": (
            partial(pairwise, method=name),
            get_method(name).describe(one).nbytes,
        )
        for name in METHODS
    }
    candidates |= {"Elliptic Fourier (pyefd)": (fourier, 160), "OpenCV `matchShapes`": (hu, 56)}
    for name, (distances, size) in candidates.items():
        on_leaves = sets.leaves.recognition(distances(sets.leaves.contours))  # also warms up
        begun = time.perf_counter()
        matrix = matrices[name] = distances(mpeg7.contours).cpu()
        seconds = time.perf_counter() - begun
        matrix = matrix.to(sets.device)
        scores = mpeg7.bulls_eye(matrix), mpeg7.bulls_eye(lcdp(matrix)), mpeg7.recognition(matrix)
        on_eth80 = sets.eth80.recognition(distances(sets.eth80.contours))
        rows.append([name, *scores, on_leaves, on_eth80, f"{size:,}", f"{seconds:.2g} s"])
    header = ["Method", "MPEG-7", "+ LCDP", "MPEG-7 recognition", "Swedish Leaf", "ETH-80"]
    table("All methods", [*header, "Bytes", f"MPEG-7, all pairs ({sets.device.type})"], rows)

    index = ShapeIndex(device=sets.device)
    index.add(mpeg7.contours)

    def searched(**options: object) -> float:
        found = mpeg7.classes[torch.tensor(index.search(mpeg7.contours, k=40, **options).ids)]
        return float(5 * (found == mpeg7.classes[:, None]).sum(1).double().mean())

    refitted = pairwise(mpeg7.contours, method="fast", model=fit(mpeg7.contours))
    rows = [
        ["`accurate` through an index", searched()],
        ['The same with `rerank="lcdp"`', searched(rerank="lcdp")],
        ["`fast`, refitted on MPEG-7 without labels", mpeg7.bulls_eye(refitted)],
    ]
    table("Through an index, and refitted", ["Other ways in", "MPEG-7"], rows)
    meanings(sets, {name: matrices[f"`{name}`"] for name in METHODS})


def meanings(sets: Sets, matrices: dict[str, Tensor]) -> None:
    classes, points = sets.mpeg7.classes.cpu(), sets.mpeg7.contours.points[::7]
    same = classes[:, None] == classes
    z = torch.view_as_complex(points - points.mean(1, keepdim=True)) * np.exp(0.6j)
    copies = trace(rasterize(torch.view_as_real(z / z.abs().amax(1, True)) * 250 + 256, (512, 512)))
    rows = []
    for name, matrix in matrices.items():
        redrawn = pairwise(sets.mpeg7.contours[::7], copies, name).diagonal().cpu()
        groups = redrawn, matrix[same.clone().fill_diagonal_(False)], matrix[~same]
        spans = (group.quantile(torch.tensor([0.1, 0.5, 0.9])).tolist() for group in groups)
        rows.append([f"`{name}`", *(f"{b:.2g} ({a:.2g} to {c:.2g})" for a, b, c in spans)])
    table(
        "What distances mean", ["Method", "A redrawn copy", "The same class", "Another class"], rows
    )


def fourier(contours: Contours) -> Tensor:
    """The magnitudes of ten normalised harmonics, by L1."""
    closed = torch.cat([contours.points, contours.points[:, :1]], 1).cpu().numpy()
    rows = np.abs([elliptic_fourier_descriptors(p, 10, normalize=True).ravel() for p in closed])
    return torch.cdist(*[torch.from_numpy(rows).to(contours.points)] * 2, p=1).float()


def hu(contours: Contours) -> Tensor:
    """`matchShapes` with CONTOURS_MATCH_I1, the best of its three here, from moments found once."""
    outlines = contours.points.float().cpu().numpy()
    moments = np.array([cv2.HuMoments(cv2.moments(outline))[:, 0] for outline in outlines])
    terms = torch.from_numpy(np.sign(moments) / np.log10(np.abs(moments) + 1e-300))
    counted = torch.from_numpy(np.abs(moments) > 1e-5)
    matrix = sum(
        (x[:, None] - x).abs() * (c[:, None] & c) for x, c in zip(terms.T, counted.T, strict=True)
    )
    expected = [cv2.matchShapes(outlines[0], other, cv2.CONTOURS_MATCH_I1, 0) for other in outlines]
    np.testing.assert_allclose(matrix[0], expected, atol=1e-6)
    return matrix.float().to(contours.points.device)
