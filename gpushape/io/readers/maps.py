"""Shapefile, GeoPackage and FlatGeobuf, through GDAL."""

import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.extras import import_extra
from gpushape.io.ids import are_ids
from gpushape.io.items import Item, Skipped, attempt
from gpushape.io.maps.placing import crs_name
from gpushape.io.names import suffix_of
from gpushape.io.parcels import Parcel
from gpushape.io.parsing import arrow, geometries
from gpushape.io.parsing.lines import keeps_lines
from gpushape.options import ReadOptions

if TYPE_CHECKING:
    import pyarrow as pa

COMPANIONS = ("shx", "dbf", "prj", "cpg", "gpkg-wal")

# GDAL goes by a file's content, and has formats that name other files and URLs.
_SIGNATURES = {"shp": b"\0\0\x27\x0a", "gpkg": b"SQLite format 3\0", "fgb": b"fgb\x03fgb"}
_CURVES = range(8, 13)  # WKB's codes, from CircularString to MultiSurface


def recognises(entry: Entry) -> bool:
    with entry.open() as file:
        return file.read(16).startswith(_SIGNATURES[suffix_of(entry.location)])


def companions_stamp(entry: Entry) -> str:
    return ":".join(entry.container.status(location).stamp for location in _companions(entry))


def parcels(entry: Entry, options: ReadOptions) -> Iterator[Parcel]:
    pyogrio = import_extra("pyogrio")
    if suffix_of(entry.location) == "shp" and "shx" not in map(suffix_of, _companions(entry)):
        raise InputError("its .shx file is missing; a Shapefile comes with .shx, .dbf and .prj")
    with _on_disk(entry) as path:
        with _gdal(path):
            layers = [(name, kind) for name, kind in pyogrio.list_layers(path) if kind]
        for layer, kind in layers:
            name = entry.name if len(layers) == 1 else f"{entry.name}#{layer}"
            if "Point" in kind or ("LineString" in kind and not keeps_lines(options)):
                yield Parcel.skipping(name, f"it is a layer of {kind} features, which have no area")
                continue
            try:
                yield from _layer(entry, path, layer, name, options)
            except InputError as error:  # under the file's name, so that an index keeps its shapes
                yield Parcel.skipping(
                    entry.name, f"layer {layer}: " * (len(layers) > 1) + str(error)
                )


def _companions(entry: Entry) -> list[str]:
    """The files that are there of those that complete it."""
    stem, _, suffix = entry.location.rpartition(".")
    suffixes = COMPANIONS[:-1] if suffix.lower() == "shp" else [f"{suffix}-wal"]
    spellings = ([f"{stem}.{s}", f"{stem}.{s.upper()}"] for s in suffixes)
    return [at for pair in spellings if (at := next(filter(entry.has_neighbour, pair), None))]


def _layer(
    entry: Entry, path: str, layer: str, name: str, options: ReadOptions
) -> Iterator[Parcel]:
    pyogrio = import_extra("pyogrio")
    with _gdal(path):
        info = pyogrio.read_info(path, layer)
    crs = info["crs"] if info["crs"] and "Undefined" not in info["crs"][:40] else None
    if (field := options.id_field) == info["fid_column"] and field not in info["fields"]:
        field = None
    if field:
        batches = _batches(path, layer, columns=[field], read_geometry=False)
        are_ids((row.get(field) for _, _, b in batches for row in arrow.metadata_of(b)), field)

    prefix, shared = (f"{name}#", {}) if name == entry.name else (f"{name}/", {"layer": layer})
    length = arrow.rows_a_parcel(info["features"], entry.size) if info["features"] > 0 else 256
    for number, (fids, cells, batch) in enumerate(_batches(path, layer, batch_size=length)):
        if any(map(_is_curved, cells)):  # only pyogrio's other reader turns arcs into polygons
            with _gdal(path):
                cells = pyogrio.raw.read(path, layer, columns=[], fids=fids)[2].tolist()
        if number == 0:
            crs = crs_name(crs) if crs else geometries.guess_crs_of(cells, options)
        ids = [f"{prefix}{key}" for key in (arrow.values_of(batch[field]) if field else fids)]
        size = batch.nbytes + sum(map(len, filter(None, cells)))
        yield Parcel(len(ids), size, partial(_read, ids, cells, batch, shared, crs, options))


def _batches(
    path: str, layer: str, **settings: Any
) -> Iterator[tuple[list[int], list[bytes | None], "pa.RecordBatch"]]:
    """The features' numbers, their WKB and their attributes."""
    pyogrio = import_extra("pyogrio")
    with ExitStack() as stack:
        with _gdal(path):
            opened = pyogrio.open_arrow(path, layer, return_fids=True, use_pyarrow=True, **settings)
            _, reader = stack.enter_context(opened)
            end = len(reader.schema.names) - settings.get("read_geometry", True)
        while True:
            with _gdal(path):
                batch = next(reader, None)
            if batch is None:
                return
            # GDAL puts the numbers first and the geometry last; attributes may share their names.
            cells = [cell for column in batch.columns[end:] for cell in column.to_pylist()]
            yield batch[0].to_pylist(), cells, batch.select(range(1, end))


def _read(
    ids: list[str],
    cells: list[bytes | None],
    attributes: "pa.RecordBatch",
    shared: dict[str, str],
    crs: str | None,
    options: ReadOptions,
) -> Iterator[Item | Skipped]:
    metadata = arrow.metadata_of(attributes) or [{}] * len(ids)
    for id, cell, fields in zip(ids, cells, metadata, strict=True):
        yield from attempt(geometries.cell_items, id, cell, shared | fields, crs, options)


def _is_curved(cell: bytes | None) -> bool:
    return bool(
        cell and int.from_bytes(cell[1:5], "little" if cell[0] else "big") % 1000 in _CURVES
    )


@contextmanager
def _on_disk(entry: Entry) -> Iterator[str]:
    """A path that GDAL can open. pyogrio takes "!" for the end of an archive's name."""
    if entry.is_plain_file and "!" not in entry.path and entry.path.isprintable():
        yield entry.path
        return
    with tempfile.TemporaryDirectory(prefix="gpushape-") as folder:
        for location in (entry.location, *_companions(entry)):
            with (
                entry.open(location) as source,
                Path(folder, f"map.{suffix_of(location)}").open("wb") as copy,
            ):
                shutil.copyfileobj(source, copy)
        yield str(Path(folder, f"map.{suffix_of(entry.location)}"))


@contextmanager
def _gdal(path: str) -> Iterator[None]:
    """Its errors come as several types, and its warnings are about what it has put right."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except UnicodeDecodeError:
        raise InputError(
            "its field names are not UTF-8; state their encoding, such as CP1252, in a .cpg file"
        ) from None
    except Exception as error:
        raise InputError(f"it cannot be read: {str(error).replace(path, 'the file')}") from None
