"""The files and tensors that the format 1 fixture was built from. They must never change."""

import json
import zipfile

import numpy as np
from PIL import Image


def blob(seed, centre=(40, 40), radius=30):
    turn = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    reach = 0.8 + sum(0.2 / k * np.cos(k * turn + seed * k * k) for k in (2, 3, 5))
    return (np.stack([np.cos(turn), np.sin(turn)], 1) * radius * reach[:, None] + centre).round(2)


def mask(seed, hole=False):
    y, x = np.mgrid[:80, :80] - 40
    turn, away = np.arctan2(y, x), np.hypot(x, y) / 30
    inside = away < 0.8 + sum(0.2 / k * np.cos(k * turn + seed * k * k) for k in (2, 3, 5))
    return inside & (np.hypot(x - 4, y) > 7.5) if hole else inside


def write_sources(root):
    """`root/files` was read with the default options, and `root/cells.png` with objects="each"."""
    files = root / "files"
    (files / "oak").mkdir(parents=True)
    for seed in range(4):
        Image.fromarray(mask(seed, hole=seed == 1)).save(files / "oak" / f"{seed}.png")
    with zipfile.ZipFile(files / "more.zip", "w") as archive, archive.open("é.png", "w") as member:
        Image.fromarray(mask(4, hole=True)).save(member, "PNG")

    rows = [f"{n},{x},{y},{n * 7.5}\n" for n in (1, 2) for x, y in blob(4 + n).tolist()]
    (files / "leaves.csv").write_text("id,x,y,length\n" + "".join(rows))
    rings = [blob(7, (5e5, 4e6)).tolist(), blob(8, (5e5, 4e6), 9).tolist()]
    shapes = [{"type": "Polygon", "coordinates": [[*r, r[0]] for r in rings]}, None]
    features = [{"type": "Feature", "properties": {"use": "barn"}, "geometry": s} for s in shapes]
    (files / "map.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )

    stack = np.zeros((6, 2048, 2048), bool)  # large enough to be read in two pieces
    stack[:, :80, :80] = [mask(9 + row, hole=row == 5) for row in range(6)]
    np.save(files / "stack.npy", stack)
    Image.fromarray(np.hstack([mask(15), mask(16, hole=True)])).save(root / "cells.png")
