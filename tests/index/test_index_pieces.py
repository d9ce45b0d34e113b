import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
import torch

import gpushape
from gpushape import ShapeIndex
from gpushape.errors import InputError, StorageError
from gpushape.index.searching import voting
from gpushape.io.partial import Cuts, PieceOptions

COUNT = 300
WHOLES = gpushape.generate(COUNT, seed=5).double() * 100 + 120
# The least plain of them, which a piece can tell from the rest.
SOURCES = [
    row
    for row, outline in enumerate(map(shapely.Polygon, WHOLES.numpy()))
    if outline.is_valid and 0.6 < outline.area / outline.convex_hull.area < 0.85
][:6]


@pytest.fixture(scope="module")
def index():
    index = ShapeIndex()
    index.add(WHOLES, metadata={"odd": [row % 2 for row in range(COUNT)]})
    return index


def moved(points, degrees=0, scale=1, mirrored=False, shift=0):
    z = np.asarray(points, float) @ [1, -1j if mirrored else 1j]
    z = z * scale * np.exp(1j * math.radians(degrees)) + shift
    return np.column_stack([z.real, z.imag])


def piece_of(row, bite=False):
    """A closed ring: what a straight cut or a round bite leaves of a shape."""
    whole = shapely.Polygon(WHOLES[row].numpy())
    gone = shapely.Point(WHOLES[row, 0]).buffer(90) if bite else shapely.box(0, 0, 110, 300)
    return shapely.get_coordinates(max(shapely.get_parts(whole - gone), key=shapely.area).exterior)


def length_on(piece, row):
    """The share of a piece's outline that is its source's."""
    ring = shapely.LinearRing(piece)
    return (ring & shapely.LinearRing(WHOLES[row].numpy()).buffer(0.01)).length / ring.length


@pytest.mark.parametrize("bite", [False, True])
def test_a_piece_finds_its_source_and_its_pose(index, backend, bite):
    poses = [(37 * n - 100, 0.3 + n, bool(n % 2), 500 - 70j * n) for n in range(len(SOURCES))]
    pieces = [piece_of(row, bite) for row in SOURCES]
    queries = [moved(piece, *pose) for piece, pose in zip(pieces, poses, strict=True)]
    found = index.search(queries, k=3, partial=True)
    for (best, *rest), row, piece, query, pose in zip(
        found, SOURCES, pieces, queries, poses, strict=True
    ):
        degrees, scale, mirrored, _ = pose
        assert (best.id, best.mirrored) == (row, mirrored)
        assert best.rotation == pytest.approx(degrees, abs=0.5)
        assert best.scale == pytest.approx(scale, rel=0.01)
        assert best.share == pytest.approx(length_on(piece, row), abs=0.05)
        assert best.distance < rest[0].distance <= rest[1].distance
        assert np.abs(best.onto_match(query).numpy() - piece).max() < 1
        assert np.abs(best.onto_query(torch.from_numpy(piece)).numpy() - query).max() < scale


def test_compare_agrees_with_search(index):
    piece = moved(piece_of(SOURCES[0]), 50, 2, True)
    for match in index.search(piece, k=3, partial=True)[0]:
        why = gpushape.compare(piece, WHOLES[match.id], partial=True)
        for name in ("distance", "share", "mirrored", "rotation", "scale", "x", "y"):
            assert getattr(why, name) == pytest.approx(getattr(match, name), abs=1e-2)
        assert torch.allclose(why.second, match.onto_query(index.outlines(match.id)[0]), atol=0.05)


def test_a_whole_shape_is_all_explained(index):
    [[match]] = index.search(ids=[SOURCES[0]], k=1, partial=True)
    assert match.id == SOURCES[0]
    assert (match.distance, match.share) == pytest.approx((0, 1), abs=0.01)


@pytest.mark.parametrize("step", [1, -1], ids=["forwards", "backwards"])
def test_an_open_stretch_is_found_whichever_way_it_runs(index, step):
    stretches = [moved(WHOLES[row, 30:110], 80, 3)[::step] for row in SOURCES]
    found = index.search([*stretches, shapely.LineString(stretches[0])], k=1, partial=True)
    assert found.ids == [[row] for row in (*SOURCES, SOURCES[0])]
    assert all(match.share > 0.9 and match.distance < 0.25 for [match] in found)


@pytest.mark.parametrize("crop", [np.s_[:, 110:], np.s_[:130], np.s_[100:, :150]])
def test_edges_along_the_frame_are_cuts(index, crop, tmp_path):
    from PIL import Image

    mask = gpushape.rasterize(WHOLES[SOURCES[1], None], (240, 240))[0][crop]
    Image.fromarray(mask.numpy()).save(tmp_path / "cut.png")
    [[framed]] = index.search(mask, k=1, partial=True)
    [[padded]] = index.search(torch.nn.functional.pad(mask, (3,) * 4), k=1, partial=True)
    [[read]] = index.search(tmp_path / "cut.png", k=1, partial=True)
    assert framed.id == padded.id == read.id == SOURCES[1]
    assert framed.share > 0.95 > 0.85 > padded.share
    assert framed.distance == pytest.approx(read.distance, abs=1e-3)
    assert framed.distance < padded.distance


@pytest.mark.parametrize("crop", [np.s_[:, 110:], np.s_[:130], np.s_[90:150], np.s_[:140, :140]])
def test_a_stored_piece_remembers_its_frame(crop):
    index = ShapeIndex()
    mask = gpushape.rasterize(WHOLES[SOURCES[1], None], (240, 240))[0]
    index.add([mask, mask[crop]], ["whole", "cut"])
    [[match]] = index.search(ids="cut", where="touches_border=false", partial=True)
    assert match.share > 0.95


def test_an_own_field_may_be_called_touches_border():
    index = ShapeIndex()
    index.add(WHOLES[SOURCES[:2]], metadata={"touches_border": ["no", None]})
    assert index.search(ids=[0, 1], k=1, partial=True).ids == [[0], [1]]


@pytest.mark.parametrize(("left", "top", "size"), [(0, 0, 300), (0, -960, 960), (0, 0, 1)])
def test_a_drawing_is_cut_by_its_frame_in_any_units(index, tmp_path, left, top, size):
    points = (WHOLES[SOURCES[1]].numpy() - (110, 0)) * size / 300 + (left, top)
    (path := tmp_path / "cut.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{left} {top} {size} {size}">'
        f'<polygon points="{" ".join(map(str, points.flat))}"/></svg>'
    )
    [[match]] = index.search(path, k=1, partial=True)
    assert (match.id, match.share > 0.95) == (SOURCES[1], True)


def test_a_closed_piece_keeps_its_frame(index):
    mask = gpushape.rasterize(WHOLES[SOURCES[1], None], (240, 240))[0, :130]
    [[match]] = index.search(gpushape.close(gpushape.trace(mask), 1, 1), k=1, partial=True)
    assert (match.id, match.share > 0.8) == (SOURCES[1], True)


def test_a_pose_moves_only_points(index):
    [[match]] = index.search(ids=SOURCES[0], k=1, partial=True)
    assert match.onto_query([(3, 4)])[0].tolist() == pytest.approx([3, 4], abs=0.1)
    with pytest.raises(InputError, match=r"not \[2, 9\]"):
        match.onto_match(torch.zeros(2, 9))


def test_a_thin_shape_is_not_taken_for_an_open_stretch():
    line = shapely.LineString(WHOLES[SOURCES[0], :150].numpy())
    contours = gpushape.as_batch([line.buffer(line.length / 10_000), line], PieceOptions()).contours
    assert Cuts.of(contours).is_open.tolist() == [False, True]


def test_plain_pieces_say_that_they_fit_anything():
    angles = np.linspace(0, 2 * np.pi, 400)
    circle = 100 * np.column_stack([np.cos(angles), np.sin(angles)])
    index = ShapeIndex()
    index.add([circle, np.array([(0, 0), (90, 0), (90, 90), (0, 90)]), *WHOLES[:3]])
    edge, corner = np.array([(0, 0), (7, 3)]), shapely.LineString([(0, 5), (0, 0), (5, 0)])
    half_disc = gpushape.rasterize(torch.from_numpy(circle[None, :200] + 110), (220, 220))[0]
    for plain in (edge, circle[:150], corner, np.pad([[True]], 2)):
        assert index.search(plain, partial=True)[0][0].distance > 0.75
    assert gpushape.compare(half_disc, circle, partial=True).distance > 0.75
    assert gpushape.compare(circle[:150], circle, partial=True).share > 0.9


@pytest.mark.parametrize(
    ("flag", "pose"),
    [
        ({"upright": True}, {"degrees": 90}),
        ({"upright": True}, {"mirrored": True}),
        ({"mirror": False}, {"mirrored": True}),
        ({"same_size": True}, {"scale": 2}),
    ],
)
def test_flags_count_a_pose_as_a_difference(flag, pose):
    row = SOURCES[2]
    index = ShapeIndex()
    index.add([*[moved(WHOLES[row], **pose)] * 50, *WHOLES])
    piece = moved(piece_of(row), shift=40)
    found = index.search(piece, k=2, partial=True, **flag)[0]
    assert found[0].id == 50 + row
    assert found[0].distance + 0.15 < found[1].distance
    changed = gpushape.compare(piece, moved(WHOLES[row], **pose), partial=True, **flag)
    assert changed.distance > found[0].distance + 0.15


def test_holes_and_parts_count_unless_outer_only():
    disc = shapely.Point(120, 120).buffer(170, 64)
    index = ShapeIndex()
    index.add([disc - shapely.Polygon(WHOLES[row].numpy()) for row in SOURCES])
    piece = (disc - shapely.Polygon(WHOLES[SOURCES[3]].numpy())) & shapely.box(100, -99, 400, 400)
    assert index.search(piece, k=1, partial=True).ids == [[3]]
    assert np.ptp(index.search(piece, partial=True, outer_only=True).distances.cpu().numpy()) < 0.1


def test_filters_counts_and_radius(index):
    row, piece = SOURCES[0], piece_of(SOURCES[0])
    [others] = index.search(piece, where={"odd": 1 - row % 2}, partial=True)
    assert len(others) == 10
    assert all(match.id % 2 != row % 2 for match in others)
    assert index.search(piece, where="odd=7", partial=True).ids == [[]]
    [everything] = index.search(piece, k=1000, partial=True)
    assert sorted(match.id for match in everything) == list(range(COUNT))
    for rank in (0, 200):
        radius = (everything[rank].distance + everything[rank + 1].distance) / 2
        [within] = index.search(piece, radius=radius, partial=True).ids
        assert within == [match.id for match in everything[: rank + 1]]


def test_results_keep_a_row_for_an_empty_query(index):
    found = index.search([np.zeros((9, 9), bool), piece_of(SOURCES[0])], k=2, partial=True)
    assert (found[0], found[1][0].id, len(found.skipped)) == ([], SOURCES[0], 1)
    table = gpushape.index.Results.cat([found, found]).to_arrow()
    assert table["share"].to_pylist() == [match.share for match in found[1]] * 2
    assert index.search(np.zeros((9, 9), bool), partial=True).ids == [[]]
    assert ShapeIndex().search(piece_of(SOURCES[0]), partial=True).ids == [[]]


@pytest.mark.parametrize("setting", [{"method": "fast"}, {"rerank": "lcdp"}])
def test_other_methods_are_refused(index, setting):
    with pytest.raises(InputError, match="leave out"):
        index.search(piece_of(SOURCES[0]), partial=True, **setting)


@pytest.mark.parametrize("resident", [False, True])
def test_it_follows_changes_and_stores_nothing(tmp_path, monkeypatch, resident):
    monkeypatch.setattr(voting, "has_room", lambda device, size: resident)
    row, piece = SOURCES[0], piece_of(SOURCES[0])
    with ShapeIndex(tmp_path) as reader, ShapeIndex(tmp_path) as writer:
        writer.add(WHOLES)
        files = sorted(tmp_path.iterdir())
        assert reader.search(piece, k=1, partial=True).ids == [[row]]
        assert sorted(tmp_path.iterdir()) == files
        writer.remove(row)
        assert row not in reader.search(piece, partial=True).ids[0]
        writer.add(WHOLES[row], ["back"])
        assert reader.search(piece, k=1, partial=True, upright=True).ids == [["back"]]
        writer.compact()
        assert reader.search(piece, k=1, partial=True).ids == [["back"]]


def test_damage_is_reported_and_not_passed_over(tmp_path):
    with ShapeIndex(tmp_path) as index:
        index.add(WHOLES)
        steps = index.shapes(SOURCES[0]).steps.numpy().tobytes()
    [segment] = tmp_path.glob("*.safetensors")
    segment.write_bytes(segment.read_bytes().replace(steps, bytes(len(steps))))
    with ShapeIndex(tmp_path) as index, pytest.raises(StorageError, match="damaged"):
        index.search(piece_of(SOURCES[0]), partial=True)


def test_threads_and_ranks_share_the_scan(tmp_path, monkeypatch):
    class Ranks(gpushape.index.Team):
        def map(self, job, shares):
            return [job(replace(self, rank=rank), *share) for rank, share in enumerate(shares)]

    monkeypatch.setattr("gpushape.index.writing.writer.SMALL_ROWS", 0)
    pieces = [piece_of(row) for row in SOURCES[:3]]
    with ShapeIndex(tmp_path) as index:
        for some in WHOLES.chunk(2):
            index.add(some)
        assert index.info()["segments"] == 2
        alone = index.search(pieces, partial=True, shortlist=12)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    with ShapeIndex(tmp_path, team=Ranks(index.device, size=3)) as index:
        assert index.search(pieces, partial=True, shortlist=12).rows() == alone.rows()


def test_an_index_of_format_1(tmp_path):
    released = Path(__file__).parents[1] / "released/format1/index"
    with ShapeIndex(shutil.copytree(released, tmp_path / "index")) as index:
        id_ = index.ids()[3]
        [[match]] = index.search(moved(index.outlines(id_)[0, :130], 40, 2), k=1, partial=True)
        assert (match.id, round(match.rotation)) == (id_, 40)


def write_stretch(folder, suffix, points):
    path, rows = folder / f"stretch.{suffix}", "\n".join(f"{x} {y}" for x, y in points)
    line = {"type": "LineString", "coordinates": points.tolist()}
    shapes = [{"label": "a", "shape_type": "linestrip", "points": points.tolist()}]
    match suffix:
        case "txt":
            path.write_text(rows)
        case "tps":
            path.write_text(f"LM=0\nCURVES=1\nPOINTS={len(points)}\n{rows}\n")
        case "geojson":
            path.write_text(json.dumps({"type": "Feature", "geometry": line}))
        case "json":
            path.write_text(json.dumps({"shapes": shapes, "imagePath": "a.png", "version": "5"}))
        case "csv":
            napari = [f"0,path,{n},{y},{x}" for n, (x, y) in enumerate(points)]
            path.write_text("\n".join(["index,shape-type,vertex-index,axis-0,axis-1", *napari]))
        case "shp" | "gpkg":
            lines = np.array([shapely.LineString(points).wkb], object)
            write = pytest.importorskip("pyogrio.raw").write
            write(path, lines, [], [], geometry_type="LineString", crs="EPSG:32632")
        case "npy":
            np.save(path, points)
        case "roi":
            roifile = pytest.importorskip("roifile")
            roi = roifile.ImagejRoi.frompoints(points)
            roi.roitype = roifile.ROI_TYPE.POLYLINE
            roi.tofile(path)
    return path


@pytest.mark.parametrize(
    "suffix", ["txt", "csv", "tps", "geojson", "shp", "gpkg", "json", "npy", "roi"]
)
def test_open_stretches_from_files(index, tmp_path, suffix):
    path = write_stretch(
        tmp_path, suffix, moved(WHOLES[SOURCES[0], 30:110], 20, 2, shift=900 + 900j)
    )
    [[match]] = index.search(path, k=1, partial=True)
    assert match.id == SOURCES[0]
    assert match.share > 0.9
    assert match.scale == pytest.approx(2, rel=0.01)
    assert match.mirrored == (suffix in ("tps", "geojson", "shp", "gpkg"))  # their y points up


def test_a_stretch_in_degrees(index, tmp_path):
    points = moved(WHOLES[SOURCES[0], 30:110], scale=1e-5) * (2, 1) + (10, 60)
    [[match]] = index.search(write_stretch(tmp_path, "geojson", points), k=1, partial=True)
    assert (match.id, match.share > 0.9) == (SOURCES[0], True)
