"""One module a format, and one row for each in `READERS`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from gpushape.io.entries import Entry, Opened
from gpushape.io.items import Item, Skipped
from gpushape.io.parcels import Parcel
from gpushape.io.parsing import yolo_layout
from gpushape.io.pictures.decoding import SUFFIXES as PICTURES
from gpushape.io.pictures.signatures import is_picture
from gpushape.io.readers import (
    annotated,
    arrays,
    cellpose,
    coco,
    geojson,
    imagej,
    labelme,
    maps,
    panoptic,
    parquet,
    pictures,
    svg,
    tps,
    wkt,
    xy,
    yolo,
)
from gpushape.options import ReadOptions

Parcels = Callable[[Opened, ReadOptions], Iterator[Parcel]]


class Reader(NamedTuple):
    format: str
    suffixes: tuple[str, ...]
    read: Callable[[Opened, ReadOptions], Iterator[Item | Skipped]]
    recognises: Callable[[Opened], bool] = lambda entry: True  # among files of its suffixes
    # Workers share a large file: each reads its own rows, or is handed records that were read.
    split: Callable[[Entry], Iterable[Entry]] | None = None
    parcels: Parcels | None = None
    shared_from: int = 1 << 20  # a smaller file is left whole, and only its worker opens it
    companions: Callable[[Entry], str] | None = None  # a stamp of the other files that it reads


def _streamed(
    format: str, suffixes: tuple[str, ...], parcels: Parcels, *rest: Any, **more: Any
) -> Reader:
    def read(entry: Opened, options: ReadOptions) -> Iterator[Item | Skipped]:
        return (found for parcel in parcels(entry, options) for found in parcel.read())

    return Reader(format, suffixes, read, *rest, **more)._replace(parcels=parcels)


def _annotated(kind: str, annotations: str, recognises: Callable[[Opened], bool]) -> Reader:
    def read(entry: Opened, options: ReadOptions) -> Iterator[Skipped]:
        yield Skipped(entry.name, f"{kind} whose shapes are read from its {annotations} instead")

    return Reader(kind, PICTURES, read, recognises)


def _text(*suffixes: str) -> tuple[str, ...]:
    return (*suffixes, *(f"{suffix}.gz" for suffix in suffixes))


def _begins_as_picture(entry: Entry) -> bool:
    with entry.open() as file:
        return is_picture(file.read(16))


def _map(format: str, suffix: str) -> Reader:
    return _streamed(
        format, (suffix,), maps.parcels, maps.recognises, companions=maps.companions_stamp
    )


_JSON = _text("json")
_GEOJSON = _text("json", "geojson", "geojsonl", "geojsons", "geojsonseq", "ndjson", "jsonl")

# A file goes to the first reader that has its suffix and recognises it. One that a user names, and
# whose suffix is unknown, is offered to those that have "".
READERS = (
    _annotated("a photo", "YOLO labels", yolo_layout.is_annotated),
    _annotated("a picture", "JSON annotations", annotated.recognises),
    Reader("a picture", PICTURES, pictures.read),
    Reader("a picture", ("",), pictures.read, _begins_as_picture),
    Reader("SVG", (*_text("svg"), "svgz"), svg.read),
    Reader("a NumPy stack", ("npy",), arrays.read, split=arrays.cut_stack),
    Reader("NumPy arrays", ("npz",), arrays.read),
    _streamed("Parquet", ("parquet", "geoparquet", "pq"), parquet.parcels, shared_from=0),
    _streamed("GeoJSON", _GEOJSON, geojson.parcels, geojson.recognises),
    Reader("LabelMe", _JSON, labelme.read, labelme.recognises),
    _streamed(
        "COCO panoptic",
        _JSON,
        panoptic.parcels,
        panoptic.recognises,
        companions=panoptic.pictures_stamp,
    ),
    _streamed(
        "COCO annotations", (*_JSON, *_text("jsonl", "ndjson")), coco.parcels, coco.recognises
    ),
    _map("a Shapefile", "shp"),
    _map("a GeoPackage", "gpkg"),
    _map("FlatGeobuf", "fgb"),
    Reader("an ImageJ ROI", ("roi",), imagej.read),
    Reader(
        "YOLO labels",
        ("txt",),
        yolo.read,
        yolo_layout.holds_labels,
        companions=yolo.description_stamp,
    ),
    _streamed("Cellpose outlines", _text("txt"), cellpose.parcels, cellpose.recognises),
    _streamed("WKT", _text("csv", "tsv", "txt", "wkt"), wkt.parcels, wkt.recognises),
    _streamed("x-y text", _text("csv", "tsv", "xy", "dat", "txt"), xy.parcels),
    _streamed("TPS", _text("tps"), tps.parcels),
)
BY_SUFFIX = {s: [r for r in READERS if s in r.suffixes] for row in READERS for s in row.suffixes}
COMPANION_SUFFIXES = {*maps.COMPANIONS, "gpkg-shm", "qix", "sbn", "sbx"}

# Files that hold shapes in a form that has no reader are worth a word each.
UNSUPPORTED = {
    *("avif", "dcm", "eps", "heic", "jp2", "nii", "nii.gz", "psd"),
    *("dxf", "gml", "kml", "kmz", "topojson"),
    *("7z", "rar", "tar.zst"),
}
