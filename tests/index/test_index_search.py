import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from figures import drawn, face, families, with_holes
from index_support import masks, outlines

import gpushape
from gpushape.compute import tiling
from gpushape.errors import InputError
from gpushape.index import ShapeIndex
from gpushape.index.searching import shortlist
from gpushape.index.searching.descriptions import Descriptions
from gpushape.index.storage import gallery
from gpushape.index.writing import writer
from gpushape.methods import WithClosing, get_method
from gpushape.methods.method import DESCRIBED_BYTES

SHAPES = outlines(48)
FITTED = Path(__file__).parents[1] / "released" / "format1" / "fitted.model"
QUERIES = outlines(3, seed=1)
LIVE = [row for row in range(48) if row % 7]


@pytest.fixture
def index(device, monkeypatch):
    """Several segments, each with removed rows."""
    monkeypatch.setattr(writer, "SMALL_ROWS", 4)
    index = ShapeIndex(device=device)
    for rows in torch.arange(48).split(13):
        index.add(SHAPES[rows], rows, [{"n": n, "kind": "abc"[n % 3]} for n in rows.tolist()])
    index.remove(range(0, 48, 7))
    return index


def all_pairs(method, **settings):
    return gpushape.pairwise(QUERIES, SHAPES[LIVE], method=method, **settings).cpu()


def assert_ranks_as(results, distances, k):
    nearest, order = distances.sort(dim=1, stable=True)
    assert results.ids == [[LIVE[place] for place in row[:k]] for row in order.tolist()]
    torch.testing.assert_close(results.distances, nearest[:, :k])


@pytest.mark.parametrize("method", ["fast", "apbap", "sc", "idsc", "pmms", "accurate"])
def test_search_agrees_with_all_pairs(index, method):
    assert_ranks_as(index.search(QUERIES, 5, method), all_pairs(method), 5)


@pytest.mark.parametrize("method", ["apbap", "sc"])
def test_small_tiles_and_no_mirror_agree_with_all_pairs(index, method, monkeypatch):
    expected = all_pairs(method, mirror=False)
    monkeypatch.setattr(tiling, "CPU_BUDGET", 5 * DESCRIBED_BYTES)
    monkeypatch.setattr(tiling, "GPU_BUDGET", 5 * DESCRIBED_BYTES)
    assert_ranks_as(index.search(QUERIES, 30, method, mirror=False), expected, 30)


def test_a_shortlist_is_the_nearest_codes(index, monkeypatch):
    listed = all_pairs("fast").argsort(dim=1, stable=True)[:, :12]
    expected = torch.full((3, len(LIVE)), math.inf).scatter(
        1, listed, all_pairs("sc").gather(1, listed)
    )
    monkeypatch.setattr(tiling, "CPU_BUDGET", 4 * DESCRIBED_BYTES)
    assert_ranks_as(index.search(QUERIES, 4, "sc", shortlist=12), expected, 4)


@pytest.fixture(scope="module")
def crowd():
    """Generated shapes, and their distances from some more."""
    shapes, queries = gpushape.generate(3000), gpushape.generate(12, seed=1)
    with gpushape.kernels("always"):
        return shapes, queries, gpushape.pairwise(queries, shapes)


def test_the_shortlist_grows_to_find_what_the_nearest_codes_miss(crowd, device, monkeypatch):
    shapes, queries, distances = crowd
    monkeypatch.setattr(shortlist, "FIRST", 40)
    index = ShapeIndex(device=device)
    for rows in torch.arange(3000).split(1100):
        index.add(shapes[rows], rows)
    index.remove(range(0, 3000, 9))
    best = distances.index_fill(1, torch.arange(0, 3000, 9), math.inf).topk(10, largest=False)

    def recall(results):
        return (torch.tensor(results.ids)[:, None] == best.indices[..., None]).any(2).float().mean()

    found = index.search(queries)
    assert recall(found) > 0.95 > recall(index.search(queries, shortlist=40)) + 0.1
    torch.testing.assert_close(found.distances, distances.gather(1, torch.tensor(found.ids)))
    with torch.autocast(device.type):
        assert index.search(queries[5]).ids == found.ids[5:6]
    assert recall(index.search(gpushape.resample(queries, margin=False))) > 0.5


def test_the_shortlist_stays_short_when_the_matches_stand_out(crowd, monkeypatch):
    relatives, _ = families(1, 12, seed=7, strength=0.1)
    index, scored, scores = ShapeIndex(device="cpu"), [], Descriptions.scores
    index.add([*crowd[0][:900], *relatives.points, *[crowd[1][0]] * 300])
    monkeypatch.setattr(
        Descriptions, "scores", lambda *a: scored.append(a[2].numel()) or scores(*a)
    )
    similar, equal = index.search([relatives.points[0], crowd[1][0]]).ids
    assert set(similar) <= set(range(900, 912))
    assert equal == list(range(912, 922))
    assert sum(scored) == 2 * shortlist.FIRST


@pytest.mark.parametrize("name", ["fast", "apbap", "accurate"])
@pytest.mark.parametrize("own_model", [True, False])
def test_a_method_searches_alike_by_name_and_as_a_value(index, name, own_model):
    model = gpushape.Model.default() if own_model else gpushape.Model.load(FITTED)
    for method in (get_method(name, model), WithClosing(get_method(name, model))):
        assert_ranks_as(index.search(QUERIES, 5, method), all_pairs(method), 5)


@pytest.mark.parametrize("method", ["fast", "apbap", "sc"])
def test_results_are_never_padded(index, method):
    assert [sorted(ids) for ids in index.search(QUERIES, 10**9, method).ids] == [LIVE] * 3
    index.remove(LIVE)
    for empty in (index, ShapeIndex()):
        results = empty.search(QUERIES, method=method)
        assert (results.ids, results.distances.shape, results.rows()) == ([[]] * 3, (3, 0), [])


def test_an_empty_query_keeps_its_row_and_matches_nothing(index):
    batch = masks(3)
    batch[1] = False
    results = index.search(batch, 2, "fast")
    assert [len(ids) for ids in results.ids] == [2, 0, 2]
    assert [skip.id for skip in results.skipped] == [1]
    assert [(row["query"], row["rank"]) for row in results.rows()] == [
        (0, 1),
        (0, 2),
        (2, 1),
        (2, 2),
    ]
    assert len(index.search(batch[:0])) == 0


@pytest.mark.parametrize("method", ["fast", "apbap", "sc"])
def test_a_filter_applies_before_the_top_k(index, method):
    farthest = LIVE[all_pairs("fast")[0].argmax()]
    results = index.search(QUERIES[:1], 1, method, where={"n": farthest}, shortlist=2)
    assert results.ids == [[farthest]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k": 0}, "at least 1"),
        ({"k": 2.5}, "whole number"),
        ({"radius": math.nan}, "radius"),
        ({"method": "best"}, "best"),
        ({"rerank": "yes"}, "lcdp"),
        ({"where": "knd!=a"}, "'knd'"),
        ({"ids": 1}, "either"),
    ],
)
def test_bad_settings_are_named(index, settings, message):
    with pytest.raises(InputError, match=message):
        index.search(QUERIES, **settings)


@pytest.mark.parametrize("method", ["fast", "apbap"])
@pytest.mark.parametrize("share", [0.1, 0.95])
def test_a_radius_finds_everything_within_it(index, method, share):
    distances = all_pairs(method)
    radius = float(distances.quantile(share))
    results = index.search(QUERIES, method=method, radius=radius)
    for found, row in zip(results.ids, distances, strict=True):
        assert found == [LIVE[at] for at in row.argsort(stable=True) if row[at] <= radius]
    assert index.search(QUERIES, 2, method, radius=radius).ids == [ids[:2] for ids in results.ids]


@pytest.mark.parametrize("method", ["fast", "apbap", "accurate"])
def test_an_answer_is_the_same_alone_in_a_batch_and_under_autocast(device, method):
    index = ShapeIndex(device=device)
    index.add(SHAPES[[0, 1, 2, 1, 3, 1]], ["a", "z", "b", "m", "c", "d"])
    batch = index.search(SHAPES[:3].to(device), 6, method)
    with torch.autocast(device.type), torch.inference_mode():
        alone = index.search(SHAPES[1:2].to(device), 6, method)
    assert alone[0] == batch[1] == index.search(ids="m", k=6, method=method)[0]
    assert [match[:2] for match in alone[0][:3]] == [("z", 0), ("m", 0), ("d", 0)]
    assert batch.distances.min() == 0
    assert batch.distances.device.type == device.type


def test_reranking_puts_a_family_first():
    noise = 0.02 * outlines(24, seed=2).view(3, 8, 200, 2)
    index = ShapeIndex()
    index.add((SHAPES[:3, None] + noise).flatten(0, 1))
    results = index.search(SHAPES[:3], 8, "apbap", rerank="lcdp")
    assert [sorted(ids) for ids in results.ids] == torch.arange(24).view(3, 8).tolist()
    assert (results.distances.diff() >= 0).all()


def test_resident_codes_follow_changes(index, monkeypatch):
    expected = all_pairs("fast")
    monkeypatch.setattr(gallery, "has_room", lambda device, size: True)
    monkeypatch.setattr(gallery, "BLOCK_ROWS", 20)
    for _ in range(2):
        assert_ranks_as(index.search(QUERIES, 50, "fast"), expected, 50)
    index.remove(47)
    assert sorted(index.search(QUERIES, 50, "fast", where="n>20").ids[0]) == LIVE[18:-1]


def test_a_nearly_full_device_means_smaller_tiles(index, monkeypatch):
    expected = all_pairs("sc")
    read = gallery.Gallery.read

    def cramped(self, keys):
        if len(keys) > 6:
            raise torch.OutOfMemoryError
        return read(self, keys)

    monkeypatch.setattr(gallery, "has_room", lambda device, size: False)
    monkeypatch.setattr(gallery.Gallery, "read", cramped)
    assert_ranks_as(index.search(QUERIES, 5, "sc"), expected, 5)


def test_threads_share_an_index(tmp_path):
    with ShapeIndex(tmp_path) as index, ThreadPoolExecutor(4) as pool:

        def add_and_find(row):
            index.add(SHAPES[row, None], [row])
            return index.search(SHAPES[row, None], 1, "fast").ids[0][0]

        assert list(pool.map(add_and_find, range(12))) == list(range(12))


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_search_keeps_its_state_and_holds_up_no_other_thread(tmp_path, monkeypatch, on_disk):
    index, read = ShapeIndex(tmp_path if on_disk else None), gallery.Gallery.read
    index.add(SHAPES[:4])

    def meanwhile():
        assert index.search(SHAPES[1], 1, "fast").ids == [[1]]
        index.remove([1, 2])
        index.compact()
        return index.ids()

    def interrupted(self, keys):
        monkeypatch.undo()
        assert pool.submit(meanwhile).result(20) == [0, 3]
        return read(self, keys)

    with index, ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(gallery.Gallery, "read", interrupted)
        assert sorted(index.search(SHAPES[0]).ids[0]) == [0, 1, 2, 3]
        assert len(index) == 2


@pytest.mark.parametrize("method", ["fast", "accurate", "apbap", "sc"])
@pytest.mark.parametrize("flag", [None, "upright", "same_size", "outer_only"])
def test_whole_shapes_are_searched_as_all_pairs_compare_them(device, method, flag):
    shapes, flags = [*with_holes(20), *with_holes(10, 1, 50)], {flag: True} if flag else {}
    index = ShapeIndex(device=device)
    index.add(shapes)
    nearest, order = gpushape.pairwise(shapes[:4], shapes, method, **flags).sort(stable=True)
    for results in (
        index.search(shapes[:4], 6, method, **flags),
        index.search(None, 6, method, ids=range(4), **flags),
    ):
        assert results.ids == order[:, :6].tolist()
        torch.testing.assert_close(results.distances, nearest[:, :6])


@pytest.mark.parametrize("method", ["accurate", "sc"])
def test_a_shortlist_follows_what_counts_as_a_difference(method):
    """Every stored shape ties with the right one, unless the scan itself sees the difference."""
    outline, index = torch.view_as_complex(SHAPES[0]), ShapeIndex()
    poses = [
        torch.polar(torch.tensor(1.5**n).double(), torch.tensor(k * 0.8).double())
        for n in range(8)
        for k in range(8)
    ]
    index.add([torch.view_as_real(outline * pose) for pose in poses])
    assert index.search(None, 1, method, ids=43, shortlist=1, upright=True, same_size=True).ids == [
        [43]
    ]
    index.add([face(), drawn(discs=[(48, 48, 41.5)])], ["face", "smaller"])
    disc = drawn(discs=[(48, 48, 42)])
    assert index.search(disc, 1, method, shortlist=1, outer_only=True).ids == [["face"]]


def test_embeddings_are_not_taken_for_a_mask(index):
    vectors = gpushape.ShapeEncoder()(QUERIES)
    for given in (vectors, vectors[:1].float().numpy(), (vectors * 320).to(torch.int8)):
        with pytest.raises(InputError, match="embeddings"):
            index.search(given)
    logits = torch.nn.functional.pad(masks(1)[0], (0, 28)) * 8.0 - 4
    assert index.search(logits).ids == index.search(masks(1)).ids


def test_reranking_reaches_past_the_shortlist_but_not_past_the_filter(device):
    contours, labels = families(30, 12)
    index = ShapeIndex(None, device)
    index.add(contours, metadata={"odd": [row % 2 for row in range(360)]})
    together = index.search(contours[:3], 150, "fast", rerank="lcdp", where={"odd": 0}).ids
    assert all(len(set(ids)) == 150 and not any(id_ % 2 for id_ in ids) for ids in together)
    assert (labels[together[0][:6]] == 0).all()
    assert set(together[0]) != set(index.search(contours[0], 150, "fast", where={"odd": 0}).ids[0])
    assert (
        index.search(contours[1], 150, "fast", rerank="lcdp", where={"odd": 0}).ids == together[1:2]
    )
