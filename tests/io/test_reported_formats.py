"""Maps, archives and drawings from real tools. They need GPUSHAPE_DATA."""

import numpy as np
import pytest

import gpushape
from gpushape import io

REPORTS = {  # each file's areas, holes and parts
    "maps/antimeridian.geojson": [(1.74e12, 0, 1)] * 2,
    "maps/epsg7844.geojson": [(839 * 1112, 0, 1)],
    "maps/epsg4647.geojson": [(100 * 100, 0, 1)],
    "maps/qupath.geojson": [(40 * 40, 0, 1)],
    "annotations/labelme.json": [(102_313, 0, 1), (15_655, 0, 1), (7_126, 0, 1)],
    "pictures/utf8-names.zip": [(3200, 0, 1)],
}


def read(data, name, **options):
    batch = io.load(data / "reports" / name, io.ReadOptions(**options))
    assert not batch.skipped
    return batch


@pytest.mark.parametrize("name", REPORTS)
def test_measures(data, name):
    contours = read(data, name).contours
    found = np.column_stack([contours.area, contours.holes, contours.parts])
    assert found == pytest.approx(np.array(REPORTS[name]), rel=0.01)


def test_six_countries_in_a_collection_and_in_a_shapefile(data):
    collection, shapefile = (
        read(data, f"maps/{n}") for n in ("collection.geojson", "shapefile.zip")
    )
    assert len(collection) == 6
    assert shapefile.contours.area.tolist() == pytest.approx(collection.contours.area.tolist())
    assert shapefile.metadata[0]["name"] == "Germany"
    assert shapefile.contours.area[0].item() == pytest.approx(357e9, rel=0.01)


def test_islands_and_a_courtyard(data):
    assert read(data, "maps/islands.geojson").contours.parts.tolist() == [3, 2]
    assert len(read(data, "maps/islands.geojson", objects="each")) == 5
    assert len(read(data, "maps/courtyard.geojson").contours.rings()[0]) == 2


@pytest.mark.parametrize("name", ["long-edges", "antimeridian"])
def test_pairs_of_equal_features(data, name):
    contours = read(data, f"maps/{name}.geojson").contours
    distances = gpushape.pairwise(contours[0::2], contours[1::2], same_size=True, upright=True)
    assert distances.diagonal().max() < 0.005


def test_sides_in_metres(data):
    points = read(data, "maps/epsg7844.geojson").contours.points[0].numpy()
    assert np.ptp(points, axis=0) == pytest.approx([839, 1112], rel=0.002)


def test_names_and_labels(data):
    assert read(data, "pictures/utf8-names.zip").ids == ["érable/葉-1.png"]
    labels = [fields["label"] for fields in read(data, "annotations/labelme.json").metadata]
    assert labels == ["bus", "bus", "car"]
    assert len(read(data, "outlines/cells.csv.gz")) == 4


def test_a_roi_set(data):
    batch = read(data, "annotations/RoiSet.zip")
    assert batch.ids == ["freehand.roi", "oval.roi", "polygon.roi"]
    assert batch.contours.area[::2].tolist() == pytest.approx([2064, 7163], rel=0.01)


def test_icons_as_svg_are_the_icons_as_png(data):
    entries = list(io.discover(data / "formats/icons_svg.zip"))[::12]
    drawn = io.Batch.cat(list(io.stream(entries)))
    pictures = io.load([data / "icons" / f"{entry.name[:-4]}.png" for entry in entries])
    distances = gpushape.pairwise(drawn.contours, pictures.contours, upright=True)
    assert (distances.argmin(1).numpy() == np.arange(len(entries))).mean() > 0.97
