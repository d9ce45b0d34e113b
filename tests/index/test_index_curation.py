import math
import pickle

import pytest
import torch
from collection_support import as_if_large
from figures import drawn, face
from index_support import outlines

import gpushape
from gpushape.geometry import rasterize
from gpushape.index import ShapeIndex
from gpushape.index.analysis import duplicates


def disguised(shapes, seed=0):
    """Turned, rescaled and, every other one, mirrored; about (150, 150)."""
    turn, scale = torch.rand(2, len(shapes), 1, generator=torch.Generator().manual_seed(seed))
    points = torch.view_as_complex(shapes - 50)
    points[::2] = points[::2].conj().clone()
    return torch.view_as_real(points * torch.polar(2 + 1.5 * scale, 2 * math.pi * turn)) + 150


def rectangles(widths):
    return [torch.tensor([[0, 0], [width, 0], [width, 1], [0, 1.0]]) for width in widths]


@pytest.mark.parametrize("run", [48, 1024])
def test_planted_copies_are_found(device, monkeypatch, run):
    monkeypatch.setattr(duplicates, "_RUN_ROWS", run)
    shapes = outlines(100)
    index = ShapeIndex(device=device)
    index.add(rasterize(shapes * 3, (300, 300)))
    index.add(rasterize(disguised(shapes[:40]), (300, 300)))
    found = {(copy.original, copy.id) for copy in index.duplicates()}
    right = found & {(n, 100 + n) for n in range(40)}
    assert len(right) >= 0.95 * max(40, len(found))
    unmirrored = {copy.original for copy in index.duplicates(mirror=False)}
    assert unmirrored
    assert all(original % 2 for original in unmirrored)


@pytest.mark.parametrize("run", [7, 1024])
def test_groups_do_not_chain(monkeypatch, run):
    monkeypatch.setattr(duplicates, "_RUN_ROWS", run)
    index = ShapeIndex()
    index.add(rectangles(torch.linspace(1, 1.5, 60)))  # each within the threshold of the next
    found = index.duplicates()
    assert 5 < 60 - len(found) < 20
    for copy in found:
        assert 0 < copy.id - copy.original < 8
        assert copy.distance <= duplicates.THRESHOLD
    index.remove([copy.id for copy in found])
    assert index.duplicates() == []


def test_the_distance_is_the_gap_as_a_share_of_the_radius(device):
    angle = torch.linspace(0, 2 * math.pi, 999, dtype=torch.float64)
    circle, wavy = (torch.polar(1 + depth * (5 * angle).cos(), angle) for depth in (0, 0.015))
    index = ShapeIndex(device=device)
    index.add([torch.view_as_real(circle), torch.view_as_real(wavy * (3 + 4j))])
    [copy] = index.duplicates()
    assert copy.distance == pytest.approx(0.015 / math.sqrt(2), rel=0.02)
    assert index.duplicates(threshold=0.01) == []


def test_thousands_of_identical_rectangles_are_one_group_and_no_outliers():
    index = ShapeIndex()
    index.add(rectangles([2]) * 2500)
    index.add(outlines(1), "odd")
    assert index.duplicates() == [(n, 0, 0) for n in range(1, 2500)]
    odd, *plain = index.outliers(3)
    assert (odd.id, odd.nearest, odd.score > 0) == ("odd", 0, True)
    assert plain == [(0, 0, 1), (1, 0, 0)]


def test_leaks_between_two_indexes():
    shapes = outlines(30)
    train, test = ShapeIndex(), ShapeIndex()
    assert train.duplicates() == train.duplicates(test) == train.outliers() == []
    train.add(shapes[:20])
    test.add([*disguised(shapes[[7, 3]]), shapes[25], shapes[25]], ["a", "b", "c", "d"])
    assert [copy[:2] for copy in test.duplicates(train)] == [("b", 3), ("a", 7)]


@pytest.mark.parametrize("where", [None, "id<25"])
def test_outlier_scores_agree_with_all_pairs(device, where):
    shapes = outlines(30)[[*range(20), *[4] * 8, 5, 21]]
    index = ShapeIndex(device=device)
    index.add(shapes)
    distances = gpushape.pairwise(shapes[: 25 if where else 30], method="fast").cpu()
    distances.fill_diagonal_(math.inf)
    scores = distances.sort().values[:, :3].double().mean(dim=1)
    found = index.outliers(99, neighbours=3, where=where)
    assert [outlier.id for outlier in found] == scores.argsort(
        descending=True, stable=True
    ).tolist()
    for outlier in found:
        assert outlier.score == pytest.approx(float(scores[outlier.id]))
        assert outlier.nearest == distances[outlier.id].argmin()


def test_mpeg7s_identical_pairs_are_found(data):
    from PIL import Image

    by_pixels = {}
    for file in sorted(data.glob("mpeg7/*.gif")):
        with Image.open(file) as image:
            by_pixels.setdefault((image.size, hash(image.tobytes())), []).append(file.name)
    pairs = [names for names in by_pixels.values() if len(names) > 1]
    index = ShapeIndex()
    index.add(data / "mpeg7")
    original = {copy.id: copy.original for copy in index.duplicates()}
    assert len(pairs) == 3
    assert all(original[second] == original.get(first, first) for first, second in pairs)


def test_copies_are_judged_whole_and_say_how_they_were_made(device):
    z = face(192).to(device)
    others = [
        drawn(discs=[(48, 48, 42)], side=192),
        drawn(discs=[(48, 48, 42), (48, 48, 20)], side=192),
    ]
    index = ShapeIndex(device=device)
    index.add([z, *others, z.flip(0).rot90(-1), face(384)])
    turned, larger = index.duplicates()
    assert [tuple(copy)[:2] for copy in (turned, larger)] == [(3, 0), (4, 0)]
    assert (turned.mirrored, turned.rotation, turned.scale) == pytest.approx((True, 90, 1), abs=0.1)
    assert (larger.mirrored, larger.rotation, larger.scale) == pytest.approx((False, 0, 2), abs=0.3)
    assert [copy.id for copy in index.duplicates(upright=True)] == [4]
    assert [copy.id for copy in index.duplicates(same_size=True)] == [3]
    assert [copy.id for copy in index.duplicates(outer_only=True)] == [1, 2, 3, 4]
    assert pickle.loads(pickle.dumps(turned))._asdict() == turned._asdict()


def test_thin_shapes_are_judged_by_their_thickness():
    needles = [[(0, 0), (300, 0), (300, 2), (0, 2)], [(0, 0), (300, 0), (300, 4), (0, 4)]]
    index = ShapeIndex()
    index.add([*needles, [(0, 0), (300, 1.5), (300, 2), (0, 3.5)]])
    assert index.duplicates() == []


@pytest.mark.parametrize("between", [False, True])
def test_small_flipped_copies_are_found_and_small_strangers_are_not(between):
    shapes = (outlines(200) - 50) * 0.3
    first, second = ShapeIndex(), ShapeIndex()
    first.add(rasterize(shapes + 16.3, (32, 32)))
    flipped = rasterize(shapes[:60] * torch.tensor([-1, 1]) + 15.6, (32, 32))
    (second if between else first).add(flipped, range(200, 260))
    found = second.duplicates(first) if between else first.duplicates()
    right = sum(copy.id - copy.original == 200 for copy in found)
    assert right >= 0.85 * max(60, len(found))


def test_the_reported_cases_and_lvis(data):
    def pairs(source):
        index = ShapeIndex()
        index.add(data / source)
        return index, [(copy.original, copy.id) for copy in index.duplicates()]

    assert pairs("reports/copies/different")[1] == []
    assert (
        len(pairs("reports/copies/comb")[1])
        == len(pairs("reports/copies/polygon-and-rle.json")[1])
        == 1
    )
    assert pairs("reports/copies/lvis.json")[1] == [("lvis.json#437", "lvis.json#443")]
    index, found = pairs("formats/coco/lvis_val_100.json")
    assert all(len({shape["image_id"] for shape in index.metadata(pair)}) == 1 for pair in found)


def test_a_large_collection_has_the_duplicates_and_outliers_of_an_exact_search(device, monkeypatch):
    shapes = outlines(400)
    index = ShapeIndex(device=device)
    index.add([*shapes, *rectangles(torch.linspace(1, 1.5, 200).flip(0)), *disguised(shapes[:50])])
    index.add(rasterize(((shapes[:60] - 50) * 0.3 + 16).repeat(2, 1, 1), (32, 32)))
    monkeypatch.setattr(duplicates, "_RUN_ROWS", 64)
    copies, odd = index.duplicates(), index.outliers(30)
    as_if_large(monkeypatch, recall=0.6)
    index.remove(index.add(shapes[0]).ids)  # a new revision has no graph yet
    assert index.outliers(30) == odd
    found = {copy.id for copy in index.duplicates()}
    assert len(found ^ {copy.id for copy in copies}) <= 0.02 * len(copies)
