import json
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from PIL import Image

import gpushape
from gpushape.cli import main


class Run(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder that holds `pictures`: three classes of six."""
    monkeypatch.chdir(tmp_path)
    Path("pictures").mkdir()
    angle = torch.linspace(0, 2 * torch.pi, 200)
    radius = 1 + 0.3 * (torch.tensor([[3], [5], [8]]) * angle).cos() + 0.1 * (2 * angle).sin()
    stretch = torch.stack([torch.linspace(40, 54, 6), torch.full((6,), 45)], 1)[:, None]
    shapes = torch.view_as_real(torch.polar(radius, angle))[:, None] * stretch + 80
    for n, mask in enumerate(gpushape.rasterize(shapes.flatten(0, 1), (160, 160))):
        Image.fromarray(mask.numpy()).save(f"pictures/{'abc'[n // 6]}-{n % 6}.png")

    def run(line, *more):
        with pytest.raises(SystemExit) as exit:
            main([*line.split(), *more])
        return Run(exit.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def indexed(run):
    assert run("index pictures --out ix").out.startswith("18 added")
    return run


@pytest.fixture
def coco(run):
    """Writes a COCO file with an annotation for each id."""

    def write(path, ids, seed=0):
        outlines = gpushape.generate(len(ids), seed)[:, ::4] * 80 + 100
        annotations = [
            {"id": id, "image_id": 1, "category_id": n % 2, "score": n / 8, "segmentation": [ring]}
            for n, (id, ring) in enumerate(zip(ids, outlines.flatten(1).tolist(), strict=True))
        ]
        categories = [{"id": 0, "name": "=cat"}, {"id": 1, "name": "dog"}]
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(json.dumps({"annotations": annotations, "categories": categories}))

    return write
