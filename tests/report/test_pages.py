import json
import os
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest
import shapely
import torch
from figures import families
from PIL import Image

from gpushape import ShapeIndex, report
from gpushape.geometry import generate
from gpushape.report import (
    Card,
    ClassScore,
    Section,
    audit_page,
    evaluation_page,
    galleries,
    gallery_page,
    svg,
)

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
    rights: [...page.querySelectorAll('section')].slice(0, 9)
      .map(s => s.getBoundingClientRect().right),
    split: [...page.querySelectorAll('figure summary')].slice(0, 9).flatMap(s => [...s.childNodes])
      .filter(node => {
        const range = page.createRange();
        range.selectNodeContents(node);
        return new Set([...range.getClientRects()].map(box => box.top)).size > 1;
      }).length,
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
    curve = [0, 0.5, 1], [1, 0.9, 0.2]
    return evaluation_page(
        name, {name: 91.234}, *curve, classes, name, [(f"{name}3", f"{name}1", 7)]
    )


def chromium(folder, file, *options):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    command = [browser, "--headless", "--allow-file-access-from-files", *options]
    command += [f"--user-data-dir={folder / 'profile'}", "--disable-background-networking"]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [(folder / file).as_uri()]
    return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()


def in_chromium(page, width, folder):
    (folder / "page.html").write_text(page, encoding="utf-8")
    (folder / "probe.html").write_text(PROBE % width)
    dom = chromium(folder, "probe.html", "--dump-dom")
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
    assert "91.23" in seen["text"] and "7 of 20" in seen["text"] and seen["drawn"] > 20


def test_small_groups_fill_the_width_and_ids_wrap_between_words(tmp_path):
    card = Card("leaves/quercus_robur/instances_val2017.json#1774", OUTLINES[0], metadata={"a": 1})
    sections = [Section("oak", [card] * (1 + n % 3)) for n in range(30)]
    seen = in_chromium(gallery_page("Duplicates", sections), 1400, tmp_path)
    assert (seen["split"], card.id in seen["text"]) == (0, True)
    assert max(seen["rights"]) > 1340 and len(set(seen["rights"])) > 3


def test_an_audit_fits_the_screen_and_keeps_text_as_text(tmp_path):
    index, labels = ShapeIndex(), [HOSTILE + str(n // 10) for n in range(30)]
    labels[0] = labels[-1]
    metadata = {"category": labels, "image": HOSTILE}
    index.add(families(3, 10)[0], [HOSTILE + str(n) for n in range(30)], metadata)
    found = index.audit(index)
    assert {"leak", "label"} <= {row.finding for row in found}
    seen = in_chromium(audit_page(index, found, index, HOSTILE), 320, tmp_path)
    assert (seen["overflow"], seen["injected"]) == (0, 0)
    assert f"labelled {HOSTILE}2, but shaped like {HOSTILE}0" in seen["text"]
    assert "The next 20, of 30" in seen["text"]


def test_a_map_draws_each_group_and_keeps_text_as_text(tmp_path):
    index, (contours, labels) = ShapeIndex(), families(3, 12)
    categories = [HOSTILE + str(label) for label in labels.tolist()]
    index.add(contours, [HOSTILE + str(n) for n in range(36)], {"category": categories})
    page = report.cluster_page(index, found := index.cluster(3), HOSTILE)
    seen = in_chromium(page, 1000, tmp_path)
    assert (seen["overflow"], seen["injected"], seen["cards"]) == (0, 0, 3 * 5)
    assert all(f"12 shapes, mostly {HOSTILE}{n}" in seen["text"] for n in range(3))
    assert all(id_ in seen["text"] for id_ in found.typical) and seen["drawn"] > 20
    assert set(re.findall(r"in cluster (\d)", page)) == {"0", "1", "2"}


@pytest.mark.parametrize("count", [0, 1])
def test_a_map_of_next_to_nothing(count):
    index = ShapeIndex()
    index.add(OUTLINES[:count])
    assert report.cluster_page(index, index.cluster()).count("<figure") == 2 * count


def test_the_most_doubtful_query_comes_first():
    index, (contours, labels) = ShapeIndex(), families(3, 12)
    index.add(contours, metadata={"category": [f"kind{n}" for n in labels.tolist()]})
    queries = [contours.points[20], torch.tensor([[0.0, 0], [9, 0], [9, 0.3]])]
    page = report.classes_page(index, index.classify(queries), queries)
    assert re.findall(r"<h3>([\w ]+?) ?<", page) == ["like nothing known", "kind1"]


def test_a_piece_lies_on_its_match():
    index, whole = ShapeIndex(), OUTLINES[26].double()
    index.add(whole[None])
    piece = whole[:130].flip(1) * 7 + 50
    page = report.search_page(index, index.search(piece, partial=True), [piece])
    paths = re.findall(r'<path id="d\d" d="(.*?)"', page)
    _, match, laid = (
        np.array(re.findall(r"-?\d+", p), int).reshape(-1, 2).cumsum(0) for p in paths
    )
    assert shapely.distance(shapely.points(laid), shapely.LinearRing(match)).max() < 4  # of 400


def test_the_browser_shows_a_photo(tmp_path):
    Image.new("RGB", (99, 99), (200, 0, 200)).save(tmp_path / "a.png")
    index = ShapeIndex()
    index.add(OUTLINES[:1] * 20 + 50, metadata={"image": "a.png"})
    page = report.search_page(index, index.search(ids=0), index.rings(0), photos=tmp_path)
    (tmp_path / "page.html").write_text(page, encoding="utf-8")
    chromium(tmp_path, "page.html", f"--screenshot={tmp_path / 'seen.png'}")
    pixels = np.asarray(Image.open(tmp_path / "seen.png").convert("RGB"), int)
    assert (np.abs(pixels - (200, 0, 200)).max(2) < 9).sum() > 5000


def test_a_page_is_cut_to_size_and_says_so(monkeypatch):
    monkeypatch.setattr(galleries, "_SECTIONS", 3)
    monkeypatch.setattr(galleries, "_CARDS", 13)
    index = ShapeIndex()
    index.add(OUTLINES)
    page = report.search_page(index, index.search(OUTLINES[:5], method="fast"), list(OUTLINES))
    assert page.count("<figure") == 3 * (1 + 4)
    assert "the first 4 of 10" in page and "the first 3 of 5" in page


def test_a_shape_is_drawn_once_however_often_it_is_found():
    page = search_page(500)
    assert page.count("<path") == 40
    assert len(page) < 500 * 11 * 500
    assert not re.search(r"https?:|src=|url\(", page)


def test_the_worst_classes_come_first():
    assert re.findall(r"oak(\d+)", scores_page()) == [*map(str, range(29, 17, -1)), "3", "1"]


def test_empty_results_say_so():
    assert "Nothing found" in gallery_page("Duplicates", [])
    assert "Nothing found" in search_page(1, matches=0)


def test_a_path_keeps_proportions_and_direction_far_from_the_origin(device):
    triangle = torch.tensor([[0, 0], [4, 0], [0, 2]], dtype=torch.float64, device=device) + 3.7e7
    numbers = np.array(re.findall(r"-?\d+", svg.path(triangle)), int)
    assert numbers.reshape(-1, 2).cumsum(0).tolist() == [[8, 104], [392, 104], [8, 296]]
