import json
import subprocess
import sys

import numpy as np
import pytest
import shapely
import torch
from index_support import masks, outlines
from PIL import Image
from pycocotools import mask as coco
from scipy import ndimage

import gpushape
from gpushape import InputError, ShapeIndex, as_batch
from gpushape.io import ReadOptions
from gpushape.io.label_masks import _with_levels
from gpushape.io.memory import contours_of

geopandas, pd = map(pytest.importorskip, ["geopandas", "pandas"])

# Each takes shapes, and gives something with a row for each.
CALLS = {
    "contours_of": lambda shapes: contours_of(shapes).points,
    "pairwise": lambda shapes: gpushape.pairwise(shapes, method="fast"),
    "encoder": lambda shapes: gpushape.ShapeEncoder()(shapes),
    "angular_patterns": gpushape.angular_patterns,
}


def rle(mask):
    return coco.encode(np.asfortranarray(mask, np.uint8))


def label_image(values=(1, 2, 300), seed=0):
    return torch.cat([mask * value for mask, value in zip(masks(3, seed), values, strict=True)], 1)


@pytest.fixture
def parcels():
    """Around 60° north, where a degree of longitude is half one of latitude."""
    ring = shapely.box(10, 60, 10.002, 60.001) - shapely.box(10.0005, 60.0003, 10.001, 60.0006)
    blob = shapely.Polygon(outlines(1)[0].numpy() * (2e-5, 1e-5) + (11, 60))
    columns = {
        "code": [501, 502, 503, 504],
        "built": pd.to_datetime(["2020-01-02", None, None, "2021-03-04"]),
        "floors": pd.array([2, None, None, 5], "Int64"),
        "centre": geopandas.points_from_xy([0] * 4, [0] * 4),
    }
    shapes = [ring, None, shapely.Point(0, 0), blob]
    return geopandas.GeoDataFrame(columns, geometry=shapes, crs=4326)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_each_kind_gives_what_its_array_gives(call):
    drawn, lines = masks(4), outlines(4)
    drawn[2] = False
    encoded = [rle(mask) for mask in drawn]
    as_text = [{"size": tuple(r["size"]), "counts": r["counts"].decode()} for r in encoded]
    annotations = [{"segmentation": r, "score": np.float32(1)} for r in encoded]
    like_sam = [{"segmentation": m, "bbox": [0, 0]} for m in (*drawn[:2], *drawn[2:].numpy())]
    for given in (encoded, iter(as_text), pd.Series(annotations), like_sam):
        torch.testing.assert_close(call(given), call(drawn))
    polygons = shapely.polygons(lines.numpy())
    for given in (polygons, geopandas.GeoSeries(polygons, [9, 8, 7, 6])):
        torch.testing.assert_close(call(given), call(lines))
    mixed = [polygons[0], drawn[1], None, encoded[3], lines[2], shapely.Polygon()]
    plain = [lines[0], drawn[1], drawn[2], drawn[3], lines[2], drawn[2]]
    torch.testing.assert_close(call(mixed), call(plain))


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_call_with_a_row_for_each_input_refuses_labels_and_its_advice_works(call):
    labels = label_image()
    with pytest.raises(InputError, match=r"mask 1 is a label image.*as_batch\(labels\).*> 0"):
        call([masks(1)[0], labels])
    assert (len(call(as_batch(labels))), len(call(labels > 0))) == (3, 1)
    with pytest.raises(InputError, match=r"item 1 .*do not add up"):
        call([rle(labels > 0), {"size": [9, 9], "counts": [1, 2]}])


def test_compare_and_evaluate_take_them_too():
    drawn = masks(2)
    assert gpushape.compare(rle(drawn[0]), drawn[0].T).distance == 0
    shapes = [*map(rle, drawn), *shapely.polygons(outlines(2).numpy())]
    assert gpushape.evaluate(shapes, [0, 1, 0, 1], "fast").recognition == 100


@pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "uint32", "int64", "float32"])
def test_a_label_image_gives_what_its_file_gives(dtype, tmp_path, device):
    stack = torch.stack([label_image((7, 7, 7)), label_image((256, 257, 1), 1)]).numpy()
    np.save(tmp_path / "a.npy", stack := stack.astype(dtype))
    expected = gpushape.io.load(tmp_path)
    for given in (stack, list(stack), torch.from_numpy(stack).to(device)[:, None]):
        found = as_batch(given)
        assert found.ids == ["0", "1#1", "1#256", "1#257"]
        assert found.metadata == expected.metadata
        torch.testing.assert_close(found.contours.points, expected.contours.points)


def test_a_mask_of_one_thing_stays_one_shape():
    for mask in masks(12).numpy():
        white = mask.astype(np.uint8) * 255
        resized = [np.array(Image.fromarray(white).resize((71, 64), how)) for how in (1, 2, 4)]
        blurred = [ndimage.gaussian_filter(white, sigma) for sigma in (0.5, 2, 5)]
        given = [mask.astype(int), white, *resized, *blurred]
        assert contours_of(given).points.equal(gpushape.trace(given).points)


def test_the_screen_for_labels_agrees_in_torch_and_numpy():
    soft = ndimage.gaussian_filter(label_image((255, 255, 255)).numpy(), 1)
    stack = np.stack([soft, label_image(), soft > 99, soft * 0, label_image((9, 9, 2))])
    assert _with_levels(stack, np) == _with_levels(torch.from_numpy(stack), torch) == [1, 4]


def test_an_index_takes_label_images():
    index, first, second = ShapeIndex(), label_image(), label_image((1, 2, 255), 1)
    assert index.add(first).ids == ["0#1", "0#2", "0#300"]
    done = index.add([second, first * 0, masks(1, 2)[0]], ["a", "b", "c"], {"day": [5, 6, 7]})
    assert (done.added, [id for id, _ in done.skipped]) == (3, ["b", "a#255"])
    assert index.to_arrow(["label", "day"], where="day>0").to_pylist() == [
        {"id": "a#1", "label": 1, "day": 5},
        {"id": "a#2", "label": 2, "day": 5},
        {"id": "c", "label": None, "day": 7},
    ]
    found = index.search(first.T, k=1)
    assert [[name] for name in found.queries] == found.ids == [["0#1"], ["0#2"], ["0#300"]]
    whole = ReadOptions(objects="whole")
    assert index.metadata(index.add(first, options=whole).ids)[0]["parts"] == 3
    assert len(index.search(first > 0, options=ReadOptions(objects="each"))) == 3

    for call in (index.add, index.replace):
        with pytest.raises(InputError, match="as_batch"):
            call(first, ["x", "y", "z"])
        assert call(as_batch(first), ["x", "y", "z"]).ids == ["x", "y", "z"]


def test_a_geodataframe_brings_its_columns_and_goes_back_to_its_place(parcels, tmp_path):
    index = ShapeIndex()
    done = index.add(parcels.set_index("code"), metadata={"town": "Oslo"})
    assert dict(done.skipped) == {
        502: "it has no geometry",
        503: "it is a Point, which has no area",
    }
    [ring] = index.metadata(501)
    assert (ring["built"], ring["floors"], ring["town"]) == ("2020-01-02T00:00:00", 2, "Oslo")
    assert "centre" not in ring
    assert ring["area"] == pytest.approx(parcels.to_crs(25832).area[0], rel=0.01)
    found = index.search(parcels.to_crs(25832).iloc[[3, 0]], k=1, upright=True)
    assert found.ids == [[504], [501]]
    assert found.distances.max() < 0.1
    assert found.to_arrow()["query.code"].to_pylist() == [504, 501]
    assert ShapeIndex().add(parcels, options=ReadOptions(id_field="code")).ids[0] == 501
    assert ShapeIndex().add(parcels[2:]).ids == [0, 1]

    index.export(tmp_path / "a.jsonl")
    lines = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    for line, source in zip(lines, parcels.geometry[[0, 3]], strict=True):
        assert (line["crs"], "_placement" in line["metadata"]) == ("EPSG:4326", False)
        assert (shapely.Polygon(line["outline"], line["rings"]) ^ source).area < 0.02 * source.area


def test_near_misses_get_advice_that_works(parcels):
    with pytest.raises(InputError, match=r"iloc\[\[row"):
        ShapeIndex().add(parcels.iloc[0])
    geometry = shapely.geometry.mapping(shapely.box(0, 0, 2, 3))
    with pytest.raises(InputError, match=r"shapely\.geometry\.shape"):
        contours_of(geometry)
    assert contours_of(shapely.geometry.shape(geometry)).area.tolist() == [6]


@pytest.mark.parametrize("count", [3, 4, 7, 30])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_masks_along_the_last_axis_are_never_read_as_slivers(count, dtype):
    stack = masks(count).movedim(0, -1).numpy().astype(dtype)
    with pytest.raises(InputError, match="last axis"):
        contours_of(stack)
    assert len(contours_of(torch.as_tensor(stack).movedim(-1, 0))) == count


def test_fitting_takes_them_too():
    assert gpushape.fit([*map(rle, masks(4))]) == gpushape.fit(masks(4))


def test_a_threshold_makes_one_shape_of_a_label_image():
    found = as_batch(label_image(), ReadOptions(threshold=1.5))
    assert (found.ids, found.contours.parts.tolist()) == (["0"], [2])


def test_plain_arrays_import_no_reader():
    job = (
        "import sys, torch, gpushape; gpushape.ShapeEncoder()(torch.ones(2, 9, 9));"
        "assert not {'gpushape.io.readers', 'shapely', 'torch._dynamo'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", job]).returncode == 0
