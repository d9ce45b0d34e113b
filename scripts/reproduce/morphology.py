"""The morphology paper: Tables 1 to 3 and 5, and the rows of Table 4 that gpushape has."""

from functools import cache

import torch
from sets import Sets, table
from torch import Tensor

from gpushape import lcdp, pairwise
from gpushape.geometry import Shapes
from gpushape.methods import WithClosing, get_method

ALPHAS = [tenths / 10 for tenths in range(11, 23)]
# The paper's bull's eye and α, then its bull's eye with LCDP and the steps that it took.
TABLE_1 = {
    5: (89.54, 1.3, 97.94, 14),
    9: (89.68, 1.4, 98.14, 23),
    15: (89.78, 1.5, 98.46, 26),
    21: (90.04, 1.5, 98.49, 23),
    27: (90.14, 1.5, 98.53, 20),
    33: (90.24, 1.6, 98.48, 23),
}
TABLE_2 = {
    1: (89.54, 1.3, 97.94, 14),
    2: (89.64, 1.3, 98.00, 26),
    4: (89.89, 1.5, 98.56, 26),
    5: (90.04, 1.5, 98.52, 23),
    6: (90.18, 1.5, 98.52, 20),
    8: (90.18, 1.6, 98.43, 23),
}
STEPS = [14, 17, 20, 23, 26, 29, 32]
TABLE_3 = {
    20: [98.23, 98.14, 97.98, 97.72, 97.42, 97.26, 97.05],
    15: [98.45, 98.52, 98.49, 98.55, 98.56, 98.51, 98.43],
    10: [98.09, 98.16, 98.21, 98.26, 98.29, 98.38, 98.40],
}
TABLE_4 = [
    ("sc", None, 86.80, 99.14),
    ("idsc", None, 85.40, 98.21),
    ("idsc", "lcdp", 92.36, 98.71),
    ("pmms", "lcdp", 98.56, 98.86),
]
TABLE_5 = {"leaves": [93.73, 93.87, 94.80, 94.67], "eth80": [87.47, 87.71, 88.04, 87.59]}
TABLE_5_ALPHAS = {"leaves": [1.03, 1.06, 1.08], "eth80": [1.1, 1.3, 1.6]}


def run(sets: Sets) -> None:
    idsc, mpeg7 = get_method("idsc"), sets.mpeg7

    @cache
    def distances(name: str, radius: int = 0, times: int = 0) -> Tensor:
        shapes = Shapes.of(getattr(sets, name).contours)
        if times:
            shapes = WithClosing(idsc, radius, times).closed(shapes)
        return idsc.distances(described := idsc.describe(shapes), described)

    def fused(name: str, radius: int, times: int, alpha: float) -> Tensor:
        return torch.minimum(distances(name), alpha * distances(name, radius, times))

    def row(radius: int, times: int, paper: tuple[float, float, float, int]) -> list[object]:
        score, alpha = max((mpeg7.bulls_eye(fused("mpeg7", radius, times, a)), a) for a in ALPHAS)
        diffused = mpeg7.bulls_eye(lcdp(fused("mpeg7", radius, times, alpha), 15, paper[3]))
        return [f"{paper[0]:.2f} ({paper[1]})", f"{score:.2f} ({alpha})", paper[2], diffused]

    header = ["Paper (α)", "gpushape (α)", "Paper, LCDP", "gpushape, LCDP"]
    rows = [[size, *row(size // 2, 1, paper)] for size, paper in TABLE_1.items()]
    table("Table 1: one disk", ["Disk", *header], rows)
    rows = [[times, *row(2, times, paper)] for times, paper in TABLE_2.items()]
    table("Table 2: a 5×5 disk, repeated", ["Times", *header], rows)

    named = {method: pairwise(mpeg7.contours, method=method) for method in ("sc", "idsc", "pmms")}
    rows = [
        [
            k,
            *(
                f"{mpeg7.bulls_eye(lcdp(named['pmms'], k, t)):.2f} ({x:.2f})"
                for t, x in zip(STEPS, paper, strict=True)
            ),
        ]
        for k, paper in TABLE_3.items()
    ]
    table("Table 3: LCDP over `pmms`, with the paper's in brackets", ["K \\ t", *STEPS], rows)

    rows = []
    for method, rerank, eye, recognition in TABLE_4:
        matrix = lcdp(named[method], 17) if rerank else named[method]
        name = f"`{method}`" + " + LCDP" * bool(rerank)
        rows.append([name, eye, mpeg7.bulls_eye(matrix), recognition, mpeg7.recognition(matrix)])
    table(
        "Table 4",
        ["Method", "Paper", "gpushape", "Paper, recognition", "gpushape, recognition"],
        rows,
    )

    rows = []
    for name, title in (("leaves", "Swedish Leaf"), ("eth80", "ETH-80")):
        closed = [fused(name, 2, times, a) for times, a in enumerate(TABLE_5_ALPHAS[name], 1)]
        scores = map(getattr(sets, name).recognition, [distances(name), *closed])
        rows.append(
            [title, *(f"{x:.2f} ({y:.2f})" for x, y in zip(scores, TABLE_5[name], strict=True))]
        )
    header = ["Set", "`idsc`", "Closed once", "Twice", "Three times"]
    table("Table 5: recognition at the paper's α, with its scores in brackets", header, rows)
