"""`measure`, held to scikit-image, shapely and pyefd."""

import json

import numpy as np
import pyefd
import pytest
import shapely
import skimage
import tifffile
import torch
from figures import face, moved, polygon, with_holes
from index_support import outlines, save
from PIL import Image
from pycocotools import mask as coco
from scipy import ndimage
from skimage.measure import find_contours, regionprops

import gpushape
from gpushape import InputError, ShapeIndex, measure
from gpushape.options import ReadOptions


def by_skimage(labels):
    rows = [
        {
            "area": r.area,
            "centroid_x": r.centroid[1],
            "centroid_y": r.centroid[0],
            **dict(zip(("min_y", "min_x", "max_y", "max_x"), np.array(r.bbox) - 0.5, strict=True)),
            "major_axis": r.axis_major_length,
            "minor_axis": r.axis_minor_length,
            "eccentricity": r.eccentricity,
            "solidity": r.solidity,
            "angle": 90 - np.degrees(r.orientation),
            "boundary": sum(
                np.hypot(*np.diff(ring, axis=0).T).sum()
                for ring in find_contours(np.pad(r.image, 1), 0.5, fully_connected="high")
            ),
        }
        for image in labels
        for r in regionprops(np.asarray(image, int))
    ]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def assert_agrees(found, expected, rtol=0, atol=1e-6):
    for name, values in expected.items():
        ours = found[name].cpu().numpy()
        if name == "angle":  # of an axis, and only where there is one
            apart = np.sin(np.radians(ours - values))[np.asarray(expected["eccentricity"]) > 0.3]
            assert np.abs(apart).max(initial=0) <= atol + rtol
        else:
            np.testing.assert_allclose(ours, values, rtol, atol, err_msg=name)


def without_noise(mask):
    def kept(mask, structure):
        pieces, _ = ndimage.label(mask, structure)
        return (np.bincount(pieces.ravel()) >= 40)[pieces] & mask

    return ~kept(~kept(np.asarray(mask), np.ones((3, 3))), None)


@pytest.fixture(scope="module")
def masks():
    cleaned = np.stack([without_noise(mask) for mask in with_holes(40)])
    return torch.from_numpy(cleaned[cleaned.any((1, 2))])


def test_masks_agree_with_skimage(masks, backend, device):
    found = measure(masks.to(device))
    assert found["area"].device.type == device.type
    assert found["holes"].max() > 0
    assert found["parts"].max() > 1
    assert_agrees(found, expected := by_skimage(masks))
    assert_agrees(found, {"circularity": 4 * np.pi * expected["area"] / expected["boundary"] ** 2})


def test_tiny_and_ragged_masks_agree_with_skimage(backend):
    rng = np.random.default_rng(0)
    noise = [rng.random(rng.integers(1, 12, 2)) < rng.uniform(0.2, 1) for _ in range(300)]
    masks = [mask for mask in noise if mask.any()]
    found = measure(masks)
    assert_agrees(found, by_skimage(masks))
    assert ((found["angle"] > -90) & (found["angle"] <= 90) & (found["circularity"] <= 1)).all()


def test_a_label_image_gives_a_row_for_each_label(masks, backend, tmp_path):
    labels = (masks[:6] * torch.tensor([3, 5, 8, 9, 11, 20])[:, None, None]).flatten(0, 1).numpy()
    np.save(tmp_path / "a.npy", labels)
    for given, name in ((labels, "0"), (tmp_path / "a.npy", "a.npy")):
        found = measure(given)
        assert found.ids == [f"{name}#{label}" for label in (3, 5, 8, 9, 11, 20)]
        assert found.to_arrow("label")["label"].to_pylist() == [3, 5, 8, 9, 11, 20]
        assert_agrees(found, by_skimage([labels]))
    assert measure(f"{tmp_path}/a.npy#8")["area"].tolist() == [masks[2].sum()]


def test_files_are_measured_as_exactly_as_masks(masks, tmp_path):
    for number, mask in enumerate([*masks[:5], masks[0] & False]):
        save(mask, tmp_path / f"{number}.png")
    found = measure(tmp_path, options=ReadOptions(foreground="light"))
    assert found.ids == [f"{number}.png" for number in range(5)]
    assert [skip.id for skip in found.skipped] == ["5.png"]
    assert_agrees(found, by_skimage(masks[:5]))


def test_run_lengths_are_measured_as_their_masks(masks):
    runs = coco.encode(np.asfortranarray(masks[:5].permute(1, 2, 0), np.uint8))
    assert_agrees(measure(runs), by_skimage(masks[:5]))


def test_specks_and_pinholes_are_measured_but_not_counted(backend):
    specky = face()
    specky[0, 0], specky[48, 48] = True, False
    found, clean = measure(specky), measure(face())
    counted = {name: clean[name] for name in ("holes", "parts", "boundary")}
    assert_agrees(found, by_skimage([specky]) | counted)
    largest = measure(specky, options=ReadOptions(objects="largest"))
    assert (largest["min_x"], largest["area"]) == (clean["min_x"], clean["area"] - 1)


def test_a_line_of_pixels_has_no_width_and_a_square_no_angle(backend):
    found = measure([np.ones((1, 1), bool), np.ones((900, 1), bool), np.ones((7, 7), bool)])
    assert found["minor_axis"][:2].tolist() == [0, 0]
    assert found["eccentricity"].tolist() == [0, 1, 0]
    assert found["angle"].tolist() == [0, 90, 0]


def test_polygons_agree_with_shapely(backend):
    blobs = [shapely.Polygon(ring[:: (-1) ** n]) for n, ring in enumerate(outlines(6).numpy())]
    hole, island = shapely.Point(50, 50).buffer(5), shapely.box(100, 20, 120, 30)
    shapes = [*blobs, blobs[0] - hole, (blobs[1] - hole | island).reverse()]
    shapes += [shapely.transform(shapes[-1], lambda xy: xy + 1e7)]
    boxes, centres = shapely.bounds(shapes).T, shapely.get_coordinates(shapely.centroid(shapes)).T
    expected = {
        "area": shapely.area(shapes),
        "boundary": shapely.length(shapes),
        "solidity": shapely.area(shapes) / shapely.area(shapely.convex_hull(shapes)),
        **dict(zip(("min_x", "min_y", "max_x", "max_y"), boxes, strict=True)),
        **dict(zip(("centroid_x", "centroid_y"), centres, strict=True)),
    }
    assert_agrees(measure(shapes), expected)
    assert_agrees(measure(outlines(6)), {name: column[:6] for name, column in expected.items()})


@pytest.mark.parametrize("degrees", [0, 30, 90, -60])
def test_a_rectangles_axes_and_angle(degrees):
    z = torch.view_as_complex(polygon("rectangle")) * np.exp(1j * np.radians(degrees))
    found = measure(torch.view_as_real(z))
    lengths = {"major_axis": [4 * 7 / 12**0.5], "minor_axis": [4 * 3 / 12**0.5]}
    assert_agrees(found, lengths | {"eccentricity": [(1 - 9 / 49) ** 0.5], "solidity": [1]})
    assert found["angle"].item() == pytest.approx(degrees)


def test_every_input_keeps_its_row(masks):
    labels = torch.cat([masks[0] * 1, masks[1] * 2])
    given = [masks[2], masks[2] & False, labels, polygon("triangle"), None, shapely.box(0, 0, 2, 2)]
    found = measure(given, 2)
    assert found.ids == [0, 1, "2#1", "2#2", 3, 4, 5]
    areas = masks[:3].sum((1, 2)).tolist()
    assert found["area"].tolist() == [areas[2], 0, *areas[:2], 6, 0, 4]
    assert sorted(skip.id for skip in found.skipped) == [1, 4]
    blank = found.to_arrow().to_pylist()[1]
    assert blank["solidity"] is blank["efd_a1"] is None
    assert measure(masks[:0], 3).fourier.shape == (0, 3, 4)
    assert measure([]).to_arrow().num_rows == 0
    assert measure([(0, 0), (1, 1), (2, 2)])["angle"].isnan().all()


def test_fourier_coefficients_agree_with_pyefd(device):
    rings = [moved(ring, seed).to(device) for seed, ring in enumerate(outlines(20))]
    raw, plain = measure(rings, 8, normalize=False).fourier.cpu(), measure(rings, 8).fourier.cpu()
    for ring, ours, normalized in zip(rings, raw.numpy(), plain.numpy(), strict=True):
        closed = torch.cat([ring, ring[:1]]).cpu().numpy()
        np.testing.assert_allclose(ours, pyefd.elliptic_fourier_descriptors(closed, 8), atol=1e-8)
        theirs = pyefd.elliptic_fourier_descriptors(closed, 8, normalize=True)
        theirs *= np.sign(theirs[0, 0])
        theirs[1::2] *= np.sign(theirs[1, 0] + theirs[1, 2])
        np.testing.assert_allclose(normalized, theirs, atol=1e-8)


def test_normalized_coefficients_ignore_pose_start_and_direction():
    for name in ("ell", "eff", "triangle", "you", "rectangle"):
        fourier = measure([moved(polygon(name), seed) for seed in range(12)], 6).fourier
        torch.testing.assert_close(fourier, fourier[:1].expand_as(fourier), atol=1e-8, rtol=0)


def test_stored_shapes_come_close(masks):
    index, plump = ShapeIndex(), masks[measure(masks)["circularity"] > 0.2]
    index.add(plump)
    expected = by_skimage(plump)
    assert_agrees(index.measure(), {"boundary": expected.pop("boundary")}, rtol=0.05)
    box = {name: expected.pop(name) for name in ("min_x", "min_y", "max_x", "max_y")}
    for found in (
        index.measure(),
        measure(index.shapes(index.ids())),
        measure(gpushape.trace(plump)),
    ):
        assert_agrees(found, expected, rtol=0.05, atol=0.01)
        assert_agrees(found, box, atol=1.5)
        assert found["parts"].tolist() == measure(plump)["parts"].tolist()


def test_a_maps_positions_are_in_its_own_coordinates(tmp_path):
    field = shapely.Polygon([(10, 60), (10.002, 60.001), (10.002, 60.0012), (10, 60.0002)])
    feature = {"type": "Feature", "properties": {}, "geometry": field.__geo_interface__}
    path = tmp_path / "a.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    (index := ShapeIndex()).add(path)
    for found in (measure(path), measure(gpushape.io.load(path)), index.measure()):
        places = {"centroid_x": 10.001, "centroid_y": 60.0006, "min_x": 10, "max_y": 60.0012}
        assert_agrees(found, places, atol=2e-5)
        assert found["angle"].item() == pytest.approx(45, abs=2)  # north-east
        assert 150 < found["major_axis"].item() < 200  # metres
    assert len(index.ids("centroid_y>60 and angle>0")) == 1


def test_measures_filter_and_export(masks, tmp_path):
    index = ShapeIndex()
    index.add(masks)
    index.remove([0, 7])
    table = index.measure().to_arrow().to_pylist()
    chosen = [row["id"] for row in table if row["solidity"] < 0.8 and not row["centroid_x"] > 48]
    assert 0 < len(chosen) < len(table)
    assert index.ids("solidity<0.8 and not centroid_x>48") == chosen
    assert index.ids({"angle": table[3]["angle"]}) == [table[3]["id"]]
    names = ["circularity", "area", "min_x"]
    expected = [{name: row[name] for name in ("id", *names)} for row in table]
    assert index.to_arrow(names).to_pylist() == expected
    assert "solidity" not in index.to_arrow().column_names
    with pytest.raises(InputError, match="holds numbers"):
        index.ids("solidity=high")
    index.add(polygon("square"), "new")
    assert index.ids("solidity>0.99")[-1] == "new"


def test_an_own_field_keeps_its_meaning():
    index = ShapeIndex()
    index.add([polygon("rectangle")] * 2, metadata=[{"angle": 70}, {}])
    assert (index.ids("angle>5"), index.ids("angle<5"), index.ids("angle=null")) == ([0], [], [1])
    assert index.ids("measure.angle<5") == [0, 1]
    columns = index.to_arrow(["angle", "measure.angle"]).to_pydict()
    assert (columns["angle"], columns["measure.angle"]) == (
        [70, None],
        pytest.approx([0, 0], abs=0.1),
    )
    assert index.measure().to_arrow()["metadata.angle"].to_pylist() == [70, None]


def test_bad_requests_are_refused(masks, tmp_path):
    with ShapeIndex(tmp_path) as index:
        for given in (index, tmp_path):
            with pytest.raises(InputError, match=r"measure\(\)"):
                measure(given)
    for harmonics in (-1, 2.5, 10**6):
        with pytest.raises(InputError, match="harmonics"):
            measure(masks, harmonics)
    with pytest.raises(InputError, match="choose from area"):
        measure(masks)["roundness"]
    with pytest.raises(InputError, match="onto"):
        gpushape.align(masks, masks[0])


def test_new_shapes_align_onto_an_earlier_mean(masks):
    aligned = gpushape.align(masks[:8])
    again = gpushape.align(masks[:8].rot90(1, (1, 2)), aligned.mean(0))
    assert (again - aligned).norm(dim=2).mean() < 0.02


def test_real_nuclei_agree_with_skimage(data):
    path = data / "formats/labels/mask2d.tif"
    expected = by_skimage([tifffile.imread(path)])
    assert_agrees(measure(path), expected, atol=1e-9)
    (index := ShapeIndex()).add(path)
    assert (
        np.percentile(np.abs(index.measure()["solidity"].cpu().numpy() - expected["solidity"]), 95)
        < 0.02
    )


def test_naming_a_column_as_a_field_adds_no_blank_one():
    found = gpushape.measure(torch.ones(3, 5))
    assert found.to_arrow(["id", "solidity"]).column_names == ["id", *found.columns()]


@pytest.mark.parametrize("saved", ["", "a.npy", "a.png"])
@pytest.mark.parametrize("kind", ["with specks", "without background"])
def test_a_label_image_as_scikit_image_makes_it_has_a_row_for_each_label(kind, saved, tmp_path):
    y, x = np.mgrid[:200, :200]
    cells = np.hypot(y % 50 - 25, x % 50 - 25) < 15
    if kind == "with specks":
        labels = skimage.measure.label(cells | (np.random.default_rng(0).random(y.shape) < 0.004))
    else:
        labels = skimage.segmentation.expand_labels(skimage.measure.label(cells), 99)
    if saved == "a.npy":
        np.save(tmp_path / saved, labels)
    elif saved:
        Image.fromarray(labels.astype(np.uint16)).save(tmp_path / saved)
    found = gpushape.measure(tmp_path / saved if saved else labels)
    assert found["area"].tolist() == np.bincount(labels.ravel())[1:].tolist()
