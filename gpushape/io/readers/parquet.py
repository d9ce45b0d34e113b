"""Parquet with a column of pictures, COCO segmentations or geometries, and others of metadata."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.ids import are_ids
from gpushape.io.items import Item, Skipped, attempt
from gpushape.io.maps.placing import DEGREES, crs_name
from gpushape.io.names import MASK_NAME
from gpushape.io.parcels import PARCEL_RECORDS, Maker, Parcel
from gpushape.io.parsing import arrow, geometries
from gpushape.io.readers import cells, exported
from gpushape.options import ReadOptions

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

_PICTURES_A_PARCEL = 64
_PROBED_ROWS = 16
_PROBES = 1024
_WITHOUT_AREA = ("point", "multipoint", "linestring", "multilinestring")  # GeoArrow's encodings


def parcels(entry: Entry, options: ReadOptions) -> Iterator[Parcel]:
    from pyarrow.parquet import ParquetFile

    with entry.open() as file, arrow.arrow_faults():
        table = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        if not (rows := table.metadata.num_rows):
            return
        is_export = not options.columns and exported.recognises(table.schema_arrow.names)
        column, kind = _shape_column(table, "outline" if is_export else options.columns)
        wanted = [column, *_metadata_columns(table, column)]
        wanted = [name for name in wanted if not (is_export and name == "code")]
        key = _key_column(table, options.id_field)
        most = _PICTURES_A_PARCEL if kind == "picture" else PARCEL_RECORDS
        length = arrow.rows_a_parcel(rows, _bytes_in(table, column), most)
        start, crs, classes = 0, None, _class_names(table)
        for batch in _batches(table, wanted, length):
            if start == 0 and kind == "geometry":
                crs = _crs(table, column, batch[column].to_pylist(), options)
            keys = arrow.values_of(batch[key]) if key else range(start, start + len(batch))
            ids = [f"{entry.name}#{own}" for own in keys]
            start += len(batch)
            make = exported.items if is_export else partial(cells.items, crs=crs)
            read = partial(_read, ids, batch, column, classes, partial(make, options=options))
            yield Parcel(len(batch), batch.nbytes, read)


def _read(
    ids: list[str],
    batch: "pa.RecordBatch",
    column: str,
    classes: dict[str, list[str]],
    make: Maker,
) -> Iterator[Item | Skipped]:
    metadata = arrow.metadata_of(batch.drop_columns(column)) or [{} for _ in ids]
    with arrow.arrow_faults():
        values = batch[column].to_pylist()
    for id, value, fields in zip(ids, values, metadata, strict=True):
        for name, field in [*fields.items(), (column, value)]:
            if isinstance(field, dict) and field.keys() in ({"path"}, {"path", "bytes"}):
                fields[name] = field["path"]  # Hugging Face keeps a picture's name beside its bytes
            elif name in classes and field in range(len(classes[name])):
                fields.setdefault(f"{name}_name", classes[name][field])
        yield from attempt(make, id, value, fields)


def _shape_column(table: "ParquetFile", chosen: str | None) -> tuple[str, cells.Kind]:
    names = table.schema_arrow.names
    if len(set(names)) < len(names):
        raise InputError("several of its columns have one name")
    if chosen and chosen not in names:
        raise InputError(f"it has no column {chosen!r}; --columns takes one of {', '.join(names)}")
    if not chosen and (primary := _annotation(table, "geo").get("primary_column")) in names:
        chosen = primary
    if (encoding := _described(table, chosen).get("encoding")) in _WITHOUT_AREA:
        raise InputError(f"each of its geometries is a {encoding}, which has no area")
    kinds = {
        name: kind
        for name in ([chosen] if chosen else names)
        if (kind := _kind(table, name, name == chosen))
    }
    if not kinds:
        where = f"its column {chosen!r} holds no" if chosen else "none of its columns holds"
        advice = "" if chosen else "; save a table that has a point a row as CSV"
        raise InputError(f"{where} pictures, COCO segmentations or geometries{advice}")
    # A picture beside annotations or a mask is the photo that they were drawn on.
    annotations = [name for name, kind in kinds.items() if kind != "picture"]
    best = annotations or [*filter(MASK_NAME.search, kinds)] or [*kinds]
    if len(best) > 1:
        raise InputError(
            f"its columns {', '.join(best)} all hold shapes; choose one with --columns"
        )
    return best[0], kinds[best[0]]


def _kind(table: "ParquetFile", name: str, chosen: bool) -> cells.Kind | None:
    """What the column's first value that is not empty holds."""
    if not any(map(cells.may_hold_shapes, _leaves(table, name))):
        return None
    for batch in islice(_batches(table, [name], _PROBED_ROWS), _PROBES):
        kinds = [
            cells.kind_of(value, None if chosen or cells.holds_records(cell) else name)
            for cell in batch[0].to_pylist()
            for _, value, _ in cells.unpacked(cell)
            if value
        ]
        if kinds:
            return next(filter(None, kinds), None)
    return None


def _metadata_columns(table: "ParquetFile", shapes: str) -> Iterator[str]:
    """Columns of bytes, such as the photos beside masks, are never read."""
    for name in table.schema_arrow.names:
        leaves = _leaves(table, name)
        if name == shapes or name.startswith("__index_level_"):
            continue
        if not any(map(cells.is_bytes, leaves)):
            yield name
        elif f"{name}.path" in (leaf.path for leaf in leaves):
            yield f"{name}.path"


def _key_column(table: "ParquetFile", id_field: str | None) -> str | None:
    key = id_field or "id"
    if key not in table.schema_arrow.names or any(map(cells.is_bytes, _leaves(table, key))):
        return key if are_ids([None], id_field) else None
    batches = _batches(table, [key], 1 << 16)
    return key if are_ids((v for b in batches for v in arrow.values_of(b[0])), id_field) else None


def _crs(table: "ParquetFile", column: str, first: list[Any], options: ReadOptions) -> str | None:
    """GeoParquet and Parquet's own geometry types both mean degrees unless they say otherwise."""
    if not (stated := _described(table, column)):
        stated = json.loads(_leaves(table, column)[0].logical_type.to_json())
        stated = stated if stated.get("Type") in ("Geometry", "Geography") else {"crs": None}
    if (crs := stated.get("crs", DEGREES)) in (None, "srid:0"):
        return geometries.guess_crs_of(
            (v for cell in first for _, v, _ in cells.unpacked(cell)), options
        )
    return crs_name(
        json.dumps(crs) if isinstance(crs, dict) else str(crs).replace("srid:", "EPSG:")
    )


def _described(table: "ParquetFile", column: str | None) -> dict[str, Any]:
    """What GeoParquet says of a column."""
    columns = _annotation(table, "geo").get("columns")
    found = columns.get(column) if isinstance(columns, dict) else None
    return found if isinstance(found, dict) else {}


def _class_names(table: "ParquetFile") -> dict[str, list[str]]:
    """Hugging Face stores a class as its number, and lists the names."""
    match _annotation(table, "huggingface"):
        case {"info": {"features": dict(features)}}:
            described = {name: f for name, f in features.items() if isinstance(f, dict)}
            return {
                name: f["names"]
                for name, f in described.items()
                if isinstance(f.get("names"), list)
            }
    return {}


def _annotation(table: "ParquetFile", key: str) -> dict[str, Any]:
    found = json.loads((table.metadata.metadata or {}).get(key.encode(), "{}"))
    return found if isinstance(found, dict) else {}


def _leaves(table: "ParquetFile", name: str) -> list[Any]:
    """Parquet stores each field of a nested column apart."""
    paths = table.reader.column_paths
    return [table.schema.column(n) for n, path in enumerate(paths) if path[0] == name]


def _bytes_in(table: "ParquetFile", column: str) -> int:
    leaves = [n for n, path in enumerate(table.reader.column_paths) if path[0] == column]
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    return sum(group.column(n).total_uncompressed_size for group in groups for n in leaves)


def _batches(table: "ParquetFile", columns: list[str], length: int) -> Iterator["pa.RecordBatch"]:
    """Group by group, as pyarrow otherwise holds on to all that it has read."""
    for group in range(table.num_row_groups):
        yield from table.iter_batches(length, [group], columns, use_threads=False)
