"""The examples in the README, the docs and the notebooks run as written."""

import doctest
import pkgutil
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
from figures import families
from PIL import Image

import gpushape
from gpushape import rasterize

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


MODULES = [
    module.name
    for module in pkgutil.walk_packages(gpushape.__path__, "gpushape.")
    if ".kernels" not in module.name and module.name != "gpushape.__main__"
]


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    return re.findall(r"^gpushape .*", "".join(blocks(page, "sh")), re.M)


@pytest.fixture
def pictures(tmp_path, monkeypatch):
    """The files that the examples name."""
    monkeypatch.chdir(tmp_path)
    masks = rasterize(families(1, 17)[0].points * 20 + 64, (128, 128)).numpy()
    names = [f"silhouettes/camel-{n}.png" for n in range(1, 11)]
    names += ["scans/a.png", "leaves/oak/12.png", "leaves/oak/13.png", "new-leaf.jpg"]
    names += [f"silhouettes/bell-{n}.png" for n in range(1, 4)]
    for name, mask in zip(names, masks, strict=True):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(mask).convert("L").save(name)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python|py")], ids=lambda p: p.name)
def test_python_examples(page, pictures):
    scope = {}
    exec("\n".join(blocks(page, "python|py")), scope)
    assert {"gpushape", "io"} & scope.keys()


@pytest.mark.parametrize("name", gpushape.__all__)
def test_each_public_name_has_an_example(name):
    assert ">>>" in getattr(gpushape, name).__doc__


def test_docstring_examples(pictures):
    """They may use `gpushape`, `torch`, and `masks` [8,64,64]."""
    given = {"gpushape": gpushape, "torch": torch}
    given["masks"] = rasterize(gpushape.generate(8) * 30 + 32, (64, 64), strokes=True)
    results = [doctest.testmod(import_module(name), extraglobs=given) for name in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > len(gpushape.__all__)


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda p: p.name)
def test_command_examples(page, pictures):
    for line in commands(page):
        done = subprocess.run([sys.executable, "-m", *shlex.split(line, True)], capture_output=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.name)
def test_notebooks(path, tmp_path):
    nbclient, nbformat = map(pytest.importorskip, ["nbclient", "nbformat"])
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[-1].outputs
