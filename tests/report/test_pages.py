import json
import os
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest
import torch

from gpushape.geometry import generate
from gpushape.report import Card, ClassScore, Section, evaluation_page, gallery_page, svg

HOSTILE = '</title><script>document.title="x"</script><img src=x>"\'{{ 7*7 }}&amp;'
OUTLINES = generate(40)

# The page forbids scripts, so a frame around it does the measuring.
PROBE = """<iframe src="page.html" width="%d" height="900" style="border:0" onload="
  const page = this.contentDocument, root = page.documentElement;
  const shape = page.querySelector('use').getBoundingClientRect();
  document.body.textContent = JSON.stringify({
    overflow: root.scrollWidth - root.clientWidth,
    injected: page.querySelectorAll('script, img').length,
    title: page.title,
    text: page.body.textContent,
    cards: page.querySelectorAll('figure').length,
    drawn: Math.max(shape.width, shape.height),
  })"></iframe>"""


def search_page(queries, name="shape.png", matches=10):
    def card(number, distance=None):
        return Card(name, OUTLINES[number % 40], distance, {name: name, "area": 12.5})

    sections = [
        Section(name, [card(query + rank, rank / 9) for rank in range(matches)], [card(query)])
        for query in range(queries)
    ]
    return gallery_page(name, sections, summary=name)


def scores_page(name="oak"):
    classes = [ClassScore(f"{name}{n}", 100 - n, 20, OUTLINES[n], name) for n in range(30)]
    return evaluation_page(name, {name: 91.234}, [0, 0.5, 1], [1, 0.9, 0.2], classes, name)


def in_chromium(page, width, folder):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    (folder / "page.html").write_text(page, encoding="utf-8")
    (folder / "probe.html").write_text(PROBE % width)
    command = [browser, "--headless", "--allow-file-access-from-files", "--dump-dom"]
    command += [f"--user-data-dir={folder / 'profile'}", "--disable-background-networking"]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [(folder / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    return json.loads(unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


@pytest.mark.parametrize(("queries", "width"), [(1, 320), (500, 1400)])
def test_a_gallery_fits_the_screen_and_keeps_text_as_text(tmp_path, queries, width):
    name = HOSTILE + "x" * 80
    seen = in_chromium(search_page(queries, name), width, tmp_path)
    assert (seen["overflow"], seen["injected"], seen["cards"]) == (0, 0, 11 * queries)
    assert seen["title"] == name and name in seen["text"]
    assert seen["drawn"] > 60


def test_an_evaluation_fits_the_screen_and_keeps_text_as_text(tmp_path):
    seen = in_chromium(scores_page(HOSTILE), 320, tmp_path)
    assert (seen["overflow"], seen["injected"], seen["title"]) == (0, 0, HOSTILE)
    assert "91.23" in seen["text"] and seen["drawn"] > 20


def test_a_shape_is_drawn_once_however_often_it_is_found():
    page = search_page(500)
    assert page.count("<path") == 40
    assert len(page) < 500 * 11 * 500
    assert not re.search(r"https?:|src=|url\(", page)


def test_the_worst_classes_come_first():
    assert re.findall(r"oak(\d+)", scores_page()) == [str(n) for n in range(29, 17, -1)]


def test_empty_results_say_so():
    assert "Nothing found" in gallery_page("Duplicates", [])
    assert "Nothing found" in search_page(1, matches=0)


def test_a_path_keeps_proportions_and_direction_far_from_the_origin(device):
    triangle = torch.tensor([[0, 0], [4, 0], [0, 2]], dtype=torch.float64, device=device) + 3.7e7
    numbers = np.array(re.findall(r"-?\d+", svg.path(triangle)), int)
    assert numbers.reshape(-1, 2).cumsum(0).tolist() == [[8, 104], [392, 104], [8, 296]]
