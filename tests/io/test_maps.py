"""GeoJSON and GDAL's formats, against GeoPandas, pyproj's geodesics and the spherical formulas."""

import gzip
import json
import shutil
import sqlite3
import struct
import sys
from contextlib import closing

import geopandas
import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from samples import F, blob, reasons, write

import gpushape
from gpushape import ShapeIndex, io
from gpushape.io.parsing import json_stream

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*fork.*", "ignore:'crs' was not provided")

RADIUS = 6_371_007.2
COURT = shapely.box(0, 0, 40, 30) - shapely.box(5, 5, 15, 15)
PLANS = [shapely.Polygon(F), COURT, shapely.box(0, 0, 9, 9) | shapely.box(20, 0, 25, 9)]
SUFFIXES = ["geojson", "geojsonl", "shp", "gpkg", "fgb", "parquet"]


def collection(*geometries, **members):
    features = [{"type": "Feature", "geometry": shapely.geometry.mapping(g)} for g in geometries]
    return {"type": "FeatureCollection", "features": features, **members}


def named(name):
    return {"type": "name", "properties": {"name": name}}


def load(tmp_path, document, **options):
    return io.load(write(tmp_path / "a.geojson", document), io.ReadOptions(**options))


def areas(batch):
    return batch.contours.area.tolist()


def zone(width, south, north):
    """The area between two parallels, over `width` degrees."""
    return RADIUS**2 * np.radians(width) * np.ptp(np.sin(np.radians([south, north])))


def town(crs=4326, plans=PLANS):
    """Buildings in Helsinki, whose true shapes are `plans`."""
    columns = {"name": [f"é{n}" for n in range(len(plans))], "floors": range(len(plans))}
    plane = "+proj=tmerc +lon_0=24.9 +lat_0=60.2 +ellps=GRS80"
    return geopandas.GeoDataFrame(columns, geometry=list(plans), crs=plane).to_crs(crs)


def saved(frame, path, **settings):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    else:  # an index would put the features in another order
        frame.to_file(path, **settings, **{"SPATIAL_INDEX": "NO"} if path.suffix == ".fgb" else {})
    return path


@pytest.mark.parametrize("crs", [4326, 4258, 3067])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_gives_true_shapes_and_their_attributes(tmp_path, suffix, crs):
    saved(town(crs), tmp_path / f"a.{suffix}")
    batch = io.load(tmp_path)
    first = suffix == "gpkg"
    assert batch.ids == [f"a.{suffix}#{first + n}" for n in range(3)]
    assert batch.metadata == [{"name": f"é{n}", "floors": n} for n in range(3)]
    assert areas(batch) == pytest.approx(shapely.area(PLANS), rel=0.01)
    assert (batch.contours.holes.tolist(), batch.contours.parts.tolist()) == ([0, 1, 0], [1, 1, 2])
    distances = gpushape.pairwise(batch.contours[:1], [F * (1, -1), F], mirror=False)[0]
    assert distances[0] < distances[1] / 5
    assert io.load(tmp_path, io.ReadOptions(id_field="name")).ids[2] == f"a.{suffix}#é2"


@pytest.mark.parametrize("crs", [4326, 3067, 4807])  # the last counts in grads
@pytest.mark.parametrize("objects", ["auto", "each"])
def test_exported_rings_lie_on_their_source(tmp_path, crs, objects):
    frame, index = town(crs)[["geometry"]], ShapeIndex()
    index.add_files(saved(frame, tmp_path / "a.gpkg"), io.ReadOptions(objects=objects))
    index.export(tmp_path / "out.jsonl")
    for row in map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()):
        source = frame.geometry[int(row["id"].split("#")[1]) - 1]
        points = shapely.points(np.concatenate([row["outline"], *row["rings"]]))
        assert shapely.distance(points, source.boundary).max() < source.length / 2000


@pytest.mark.parametrize("seed", range(6))
def test_areas_anywhere_on_the_globe_agree_with_geodesics(tmp_path, seed):
    rng = np.random.default_rng(seed)
    centre = rng.uniform((-180, -80), (180, 80)) if seed else (180, 10)
    ring = blob(200, seed, (0, 0)) * 10 ** rng.uniform(-5, -1) + centre
    ring[:, 0] = (ring[:, 0] + 180) % 360 - 180
    area, length = pyproj.Geod(a=RADIUS, f=0).polygon_area_perimeter(*ring.T)
    contours = load(tmp_path, collection(shapely.Polygon(ring))).contours
    assert [contours.area.item(), contours.perimeter.item()] == pytest.approx([area, length], 1e-3)


WEST, EAST = shapely.box(170, 40, 180, 50), shapely.box(-180, 40, -170, 50)
CUT_AT_THE_SEAM = [
    (170, 40),
    (180, 40),
    (-180, 40),
    (-170, 40),
    (-170, 50),
    (-180, 50),
    (180, 50),
    (170, 50),
]


@pytest.mark.parametrize(
    "geometry",
    [
        shapely.MultiPolygon([WEST, EAST]),
        shapely.GeometryCollection([EAST, shapely.Point(0, 0), WEST]),
        shapely.Polygon([(170, 40), (-170, 40), (-170, 50), (170, 50)]),
        shapely.Polygon(CUT_AT_THE_SEAM),
        shapely.box(170, 40, 190, 50),
        shapely.box(-10, 40, 10, 50).segmentize(0.1),
    ],
)
def test_a_box_is_the_same_however_it_is_cut_or_sampled(tmp_path, geometry):
    contours = load(tmp_path, collection(geometry, shapely.box(-10, 40, 10, 50))).contours
    assert contours.area.tolist() == pytest.approx([zone(20, 40, 50)] * 2, rel=1e-4)
    assert contours.perimeter[0] / contours.perimeter[1] == pytest.approx(1, rel=1e-4)
    assert contours.parts.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("geometry", "area", "holes"),
    [
        (shapely.box(-100, 0, 100, 10), zone(200, 0, 10), 0),
        (shapely.box(-180, -90, 180, -70), zone(360, -90, -70), 0),
        (shapely.Polygon([(x, 70) for x in range(-175, 180, 10)]), zone(360, 70, 90), 0),
        (shapely.box(-180, 60, 180, 70), zone(360, 60, 70), 1),
    ],
)
def test_wide_boxes_caps_and_belts(tmp_path, geometry, area, holes):
    contours = load(tmp_path, collection(geometry)).contours
    assert (contours.area.item(), contours.holes.item()) == (pytest.approx(area, rel=1e-3), holes)


@pytest.mark.parametrize("objects", ["each", "largest"])
def test_a_part_is_projected_around_itself(tmp_path, objects):
    home, overseas = shapely.box(0, 40, 8, 50), shapely.box(160, -22, 166, -19)
    alone = load(tmp_path, collection(home, overseas)).contours.perimeter.tolist()
    parts = load(tmp_path, collection(shapely.MultiPolygon([home, overseas])), objects=objects)
    assert parts.contours.perimeter.tolist() == pytest.approx(alone[: 1 + (objects == "each")])
    assert parts.several_objects == (objects == "largest")


@pytest.mark.parametrize(
    ("crs", "in_degrees"),
    [
        (None, True),
        (named("urn:ogc:def:crs:EPSG::7844"), True),
        (named("http://www.opengis.net/def/crs/EPSG/0/4647"), False),
        (named("urn:ogc:def:crs:EPSG:6.6:32616"), False),
        (named("+init=epsg:3857"), False),
        (named("no system"), True),
        ({"type": "EPSG", "properties": {"code": 2154}}, False),
        ({"type": "link", "properties": {"href": "ref/epsg/27700/proj4/"}}, False),
        ("EPSG:32616", False),
    ],
)
def test_the_ways_to_state_a_system(tmp_path, crs, in_degrees):
    [area] = areas(load(tmp_path, collection(shapely.box(1, 1, 2, 2), crs=crs)))
    assert area == pytest.approx(zone(1, 1, 2) if in_degrees else 1, rel=1e-3)


def test_another_planet_has_its_own_radius(tmp_path):
    [area] = areas(load(tmp_path, collection(shapely.box(1, 1, 2, 2), crs=named("IAU_2015:49900"))))
    assert area == pytest.approx(zone(1, 1, 2) * (3_396_190 / RADIUS) ** 2, rel=1e-3)


@pytest.mark.parametrize(
    ("properties", "options"),
    [
        ({"objectType": "cell"}, {}),
        ({"object_type": "annotation"}, {}),
        ({"isLocked": False, "measurements": []}, {}),
        ({}, {"y_axis": "down"}),
    ],
)
def test_pixels_are_neither_projected_nor_flipped(tmp_path, properties, options):
    [feature] = collection(shapely.Polygon(F))["features"]
    points = load(tmp_path, [feature | {"properties": properties}], **options).contours.points[0]
    assert points.amax(0).tolist() == pytest.approx([40, 60], abs=1)


@pytest.mark.parametrize("suffix", ["shp", "gpkg", "fgb", "parquet"])
def test_without_a_system_only_what_looks_like_degrees_is_projected(tmp_path, suffix):
    for frame in (town(), geopandas.GeoDataFrame(geometry=PLANS)):
        path = saved(
            frame.set_crs(None, allow_override=True), tmp_path / f"{frame.shape[1]}.{suffix}"
        )
        assert areas(io.load(path)) == pytest.approx(shapely.area(PLANS), rel=0.01)


def lines(features, pattern):
    return "".join(pattern.format(json.dumps(feature)) for feature in features)


SPELLINGS = {
    "sorted.json": lambda whole: json.dumps(whole, sort_keys=True, indent=1),
    "windows.geojson": lambda whole: "\ufeff" + json.dumps(whole, indent=2).replace("\n", "\r\n"),
    "quoted.json": lambda whole: json.dumps(json.loads(json.dumps(whole), parse_float=str)),
    "list.json": lambda whole: json.dumps(whole["features"]),
    "lines.geojson": lambda whole: lines(whole["features"], "{}\n\n"),
    "lines.ndjson": lambda whole: lines((f["geometry"] for f in whole["features"]), "{}\n"),
    "sequence.geojsons": lambda whole: lines(whole["features"], "\x1e{}\n"),
    "geometries.json": lambda whole: json.dumps(
        {"type": "GeometryCollection", "geometries": [f["geometry"] for f in whole["features"]]}
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_the_ways_to_save_geojson(tmp_path, name):
    whole = collection(*town().geometry)
    content = SPELLINGS[name](whole).encode()
    (tmp_path / name).write_bytes(content)
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(content))
    batch = io.load(tmp_path)
    assert batch.ids == [f"{name}{gz}#{n}" for gz in ("", ".gz") for n in range(3)]
    assert (areas(batch), batch.skipped) == (areas(load(tmp_path, whole)) * 2, [])


def test_properties_and_odd_positions_are_taken_as_written(tmp_path):
    ring = [[500, 0, 1, 2], [504, 0], [504, 3, 9]]
    fields = {"day": "2020-01-02", "mixed": [1, "a"], "big": 2**70, "gap": float("nan")}
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    batch = load(tmp_path, feature | {"properties": fields})
    assert (areas(batch), batch.metadata) == ([6], [fields | {"gap": None}])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("field", "values", "cause"),
    [
        ("key", ["a", "b", "a"], "several records have the value 'a'"),
        ("key", ["a", None, "c"], "record 1 has no such field, or no value in it"),
        ("other", ["a", "b", "c"], "record 0 has no such field, or no value in it"),
    ],
)
def test_a_field_that_gives_no_ids_is_explained(tmp_path, suffix, field, values, cause):
    path = saved(town().assign(key=values), tmp_path / f"a.{suffix}")
    assert reasons(path, id_field=field) == {path.name: f"--id-field {field} gives no ids: {cause}"}


def test_a_geopackage_of_several_layers(tmp_path):
    path, frame = tmp_path / "a.gpkg", town(3067)
    saved(frame.set_geometry(frame.centroid), path, layer="doors")
    saved(frame, path, layer="houses")
    saved(town()[1:2], path, layer="courts")
    pyogrio.write_dataframe(frame.drop(columns="geometry"), path, layer="notes")
    batch = io.load(path)
    assert batch.ids == ["a.gpkg#houses/1", "a.gpkg#houses/2", "a.gpkg#houses/3", "a.gpkg#courts/1"]
    assert batch.metadata[3] == {"layer": "courts", "name": "é1", "floors": 1}
    assert areas(batch)[3] == pytest.approx(COURT.area, rel=0.01)
    assert reasons(path) == {"a.gpkg#doors": "it is a layer of Point features, which have no area"}
    assert io.load(path, io.ReadOptions(id_field="fid")).ids == batch.ids


def test_arcs_heights_dates_and_gaps_in_a_geopackage(tmp_path):
    frame = town(3067).assign(built=np.array(["1999-12-31T10", "NaT", "NaT"], "datetime64[ms]"))
    frame = frame.assign(rooms=frame.floors.astype("Int64").where(frame.floors > 0))
    path = saved(frame.set_geometry(frame.force_3d(5)), tmp_path / "a.gpkg", SPATIAL_INDEX="NO")
    circle = struct.pack("<BIIBII6d", 1, 10, 1, 1, 8, 3, 0, 0, 20, 0, 0, 0)
    with closing(sqlite3.connect(path)) as database, database:
        header = b"GP\0\1" + struct.pack("<i", 3067)
        database.execute("UPDATE a SET geom = ? WHERE fid = 2", [header + circle])
        database.execute("UPDATE a SET geom = NULL WHERE fid = 3")
    batch = io.load(path)
    assert areas(batch) == pytest.approx([PLANS[0].area, 100 * np.pi], rel=0.01)
    assert [(f["built"], f["rooms"]) for f in batch.metadata] == [
        ("1999-12-31T10:00:00+00:00", None),
        (None, 1),
    ]
    assert batch.skipped == [("a.gpkg#3", "it has no geometry")]


@pytest.mark.parametrize(
    "packing", ["zip", "gztar", "capitals", "cp1252", "new!", "a #1;b", "a.zip"]
)
def test_a_shapefile_as_it_comes(tmp_path, packing):
    (folder := tmp_path / "map").mkdir()
    source = saved(town(), folder / "a.shp", encoding="cp1252" if packing == "cp1252" else None)
    if packing == "capitals":
        for file in [*folder.iterdir()]:
            file.rename(folder / file.name.upper())
        source = folder
    elif packing in ("zip", "gztar"):
        source = shutil.make_archive(folder, packing, folder)
    else:
        source = folder.rename(tmp_path / packing)
    batch = io.load(source)
    assert areas(batch) == pytest.approx(shapely.area(PLANS), rel=0.01)
    assert (batch.metadata[0]["name"], batch.skipped, batch.passed_over) == ("é0", [], {})


def test_a_shapefile_without_its_companions(tmp_path):
    path = saved(town(), tmp_path / "a.shp")
    assert "name the .shp" in reasons(path.with_suffix(".dbf"))["a.dbf"]
    path.with_suffix(".cpg").unlink()
    table = path.with_suffix(".dbf")
    table.write_bytes(table.read_bytes().replace("é1".encode(), "é1 ".encode("cp1252")))
    assert [fields["name"] for fields in io.load(path).metadata] == ["é0", "\\xe91", "é2"]
    table.unlink()
    assert io.load(path).metadata == [{}] * 3
    path.with_suffix(".shx").unlink()
    assert ".shx file is missing" in reasons(path)["a.shp"]


@pytest.mark.parametrize("packing", [None, "zip", "tar"])
def test_an_edit_of_the_attributes_alone_reaches_the_index(tmp_path, packing):
    def source():
        return shutil.make_archive(folder, packing, folder) if packing else folder

    (folder := tmp_path / "map").mkdir()
    index, table = ShapeIndex(), saved(town(), folder / "a.shp").with_suffix(".dbf")
    assert index.add(source()).added == 3
    table.write_bytes(table.read_bytes().replace("é1".encode(), "é7".encode()))
    assert (index.add(source()).replaced, index.ids({"name": "é7"})) == (1, ["a.shp#1"])


@pytest.mark.parametrize("suffix", ["shp", "gpkg", "fgb", "geojson"])
def test_a_file_that_only_names_another_is_not_followed(tmp_path, suffix):
    other = saved(town(), tmp_path / "other.gpkg")
    layer = f'<OGRVRTLayer name="other"><SrcDataSource>{other}</SrcDataSource></OGRVRTLayer>'
    batch = io.load(
        write(tmp_path / f"a.{suffix}", f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")
    )
    assert not batch.ids and batch.skipped[0].reason.startswith("it is not ")


@pytest.mark.parametrize(
    ("name", "library", "extra"),
    [("a.fgb", "pyogrio", "geo"), ("a.svg", "resvg_py", "svg"), ("a.roi", "roifile", "imagej")],
)
def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch, name, library, extra):
    write(tmp_path / name, "fgb\x03fgb\0" if extra == "geo" else "<svg/>")
    monkeypatch.setitem(sys.modules, library, None)
    assert reasons(tmp_path)[name].endswith(f"pip install 'gpushape[{extra}]'")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_large_map_is_shared_among_workers_in_parcels(tmp_path, suffix):
    plans = [shapely.Polygon(blob(36, n)) for n in range(2100)]
    path = saved(town(plans=plans), tmp_path / f"a.{suffix}")
    pieces = list(io.pieces(*io.discover(path)))
    assert len(pieces) > 2 and [piece.more for piece in pieces][-2:] == [True, False]
    batch = io.Batch.cat(list(io.stream(io.discover(path), workers=2, batch=1)))
    assert batch.ids == [f"{path.name}#{n + (suffix == 'gpkg')}" for n in range(2100)]
    assert areas(batch) == pytest.approx(shapely.area(plans), rel=0.01)


@pytest.mark.parametrize("row", [0, 1, 2])
@pytest.mark.parametrize("keys", [(0, 1, 2), ("a", "b", "c")])
@pytest.mark.parametrize("cut", [lambda s: s[:60], lambda s: s[:-1], lambda s: b"\xe9" + s])
def test_a_damaged_line_costs_only_itself(tmp_path, row, keys, cut):
    features = collection(*PLANS)["features"]
    for feature, key in zip(features, keys, strict=True):
        feature |= {"id": key} if isinstance(key, str) else {}
    lines = [json.dumps(feature).encode() for feature in features]
    (path := tmp_path / "a.geojsonl").write_bytes(b"\r\n".join(lines))
    (index := ShapeIndex()).add(path)
    lines[row] = cut(lines[row])
    path.write_bytes(b"\r\n".join(lines))
    batch = io.load(path)
    assert batch.ids == [f"a.geojsonl#{key}" for key in keys if key != keys[row]]
    assert [f"line {row + 1} " in skip.reason for skip in batch.skipped] == [True]
    assert (index.add(path).unchanged, len(index)) == (2, 3)


def test_a_feature_of_too_many_lists_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "_BLOCK", 256)
    monkeypatch.setattr(json_stream, "MAX_RECORD_LISTS", 100)
    assert len(load(tmp_path, collection(*PLANS * 20))) == 60
    [skip] = load(tmp_path, collection(shapely.Point(0, 0).buffer(1, 200))).skipped
    assert "lists and objects in one record is over the limit" in skip.reason
