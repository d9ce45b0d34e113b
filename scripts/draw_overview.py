"""Draws the README's picture, from what gpushape finds among generated shapes.

python scripts/draw_overview.py [docs/images/overview.png]
"""

import sys

import numpy as np
import shapely
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image

import gpushape
from gpushape.geometry import vary

INK, PALE, ACCENT, FAINT = "#33425b", "#c3cad6", "#d9540f", "#5f6b7d"
KINDS = {"crab": 1, "plane": 5, "bull": 26, "sun": 22, "ray": 18, "star": 7, "tile": 8, "leaf": 16}
EACH = 30
MISLABELLED = {34: "star", 220: "sun"}


def draw(axes, outline, x, y, size, colour, frame=None):
    """Centred on (x, y), at the scale at which `frame`, or else itself, fills `size`."""
    low, high = np.quantile(outline if frame is None else frame, [0, 1], axis=0)
    points = (np.asarray(outline) - (low + high) / 2) * size / (high - low).max() + (x, y)
    axes.fill(*points.T, color=colour, linewidth=0.4)


def heading(axes, x, y, command, words):
    text = axes.text(x, y, command, size=12, weight="bold", color=INK)
    axes.annotate(f"  {words}", (1, 0), xycoords=text, va="bottom", size=10.5, color=FAINT)


def searches(axes, index, query):
    heading(axes, 0, 0.2, "search", "a shape finds its kin")
    draw(axes, query, 0.5, 0.85, 0.85, ACCENT)
    for place, outline in enumerate(index.outlines(index.search(query, k=4).ids[0])):
        draw(axes, outline, 1.75 + place, 0.85, 0.85, INK)


def pieces(axes, index, whole):
    heading(axes, 0, 1.7, "search --partial", "so does a piece")
    cut = shapely.Polygon(whole).buffer(0) & shapely.box(-9, -9, whole[:, 0].mean(), 9)
    piece = shapely.get_coordinates(max(shapely.get_parts(cut), key=shapely.area).exterior)
    draw(axes, piece, 0.5, 2.35, 0.85, ACCENT, whole)
    for place, match in enumerate(index.search(piece, k=4, partial=True)[0]):
        [outline] = index.outlines(match.id)
        draw(axes, outline, 1.75 + place, 2.35, 0.85, PALE)
        draw(axes, match.onto_match(torch.tensor(piece)), 1.75 + place, 2.35, 0.85, ACCENT, outline)


def audit(axes, index, labels):
    heading(axes, 0, 3.2, "audit", "wrong labels, repeats, leaks, broken masks")
    for place, row in enumerate(index.audit(labels=labels)[:2]):
        x = 0.6 + 2.75 * place
        for shift, id_, colour in ((0, row.id, ACCENT), (1.25, row.other, INK)):
            draw(axes, index.outlines(id_)[0], x + shift, 3.8, 0.8, colour)
        axes.text(x + 0.62, 4.45, row.reason, ha="center", size=8, color=FAINT)


def clusters(axes, index):
    heading(axes, 6, 0.2, "cluster", "groups, and a map of them")
    found = index.cluster()
    cells = {(round(row.x * 12), round(row.y * 8)): row for row in found}
    for (x, y), row in cells.items():
        colour = colormaps["Dark2"](row.cluster % 8)
        draw(axes, index.outlines(row.id)[0], 6.2 + 0.45 * x, 0.65 + 0.45 * y, 0.42, colour)


def main(path="docs/images/overview.png"):
    kinds = gpushape.generate(40)[list(KINDS.values())] * torch.tensor([1, -1])
    generator = torch.Generator().manual_seed(0)
    index = gpushape.ShapeIndex(device="cpu")
    index.add(vary(kinds.repeat_interleave(EACH, 0), generator, 0.8))
    labels = {id_: list(KINDS)[id_ // EACH] for id_ in index.ids()} | MISLABELLED

    figure = Figure(figsize=(10, 4), dpi=130)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.15, 11.95), ylim=(4.64, -0.2))
    axes.set_axis_off()
    searches(axes, index, kinds[0].flip(1))
    pieces(axes, index, index.outlines(2 * EACH)[0].numpy())
    audit(axes, index, labels)
    clusters(axes, index)
    figure.savefig(path)
    Image.open(path).convert("RGB").quantize(96).save(path, optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
