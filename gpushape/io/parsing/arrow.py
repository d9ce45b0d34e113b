"""From Arrow's batches, as Parquet and GDAL give them, to metadata and geometries."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from gpushape.errors import InputError
from gpushape.io.items import PART_BYTES, PART_RECORDS, Item
from gpushape.io.maps.placing import placed_items
from gpushape.options import ReadOptions

if TYPE_CHECKING:
    import pyarrow as pa


def rows_a_part(rows: int, size: int, most: int = PART_RECORDS) -> int:
    """For a table that has this many rows and bytes."""
    return max(min(PART_BYTES * rows // max(size, 1), most), 1)


def metadata_of(batch: "pa.RecordBatch") -> list[dict[str, Any]]:
    """Each row's values as JSON can hold them. Bytes are left out."""
    columns = {name: values_of(batch.column(n)) for n, name in enumerate(batch.schema.names)}
    return [
        {name: cells[row] for name, cells in columns.items() if not isinstance(cells[row], bytes)}
        for row in range(batch.num_rows)
    ]


def values_of(column: "pa.Array") -> list[Any]:
    import pyarrow as pa

    with arrow_faults():
        if pa.types.is_timestamp(kind := column.type):  # Python's have no nanoseconds
            column = column.cast(pa.timestamp("us", kind.tz), safe=False)
        values = column.to_pylist()
    is_plain = pa.types.is_integer(kind) or pa.types.is_string(kind)
    return values if is_plain else [v if isinstance(v, bytes) else plain(v) for v in values]


def plain(value: Any) -> Any:
    match value:
        case None | int() | str():
            return value
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case dict():
            return {key: plain(v) for key, v in value.items() if not isinstance(v, bytes)}
        case list() | tuple():
            return [plain(v) for v in value if not isinstance(v, bytes)]
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def geometries_of(cells: Sequence[bytes | str | None]) -> np.ndarray:
    """From WKB, with None for what is missing or damaged. Rings that were left open are closed."""
    with np.errstate(invalid="ignore"):
        return shapely.from_wkb(np.array(cells, object), on_invalid="fix")


def wkb_items(
    id: str, cell: bytes | str | None, fields: dict[str, Any], crs: str | None, options: ReadOptions
) -> Iterator[Item]:
    [geometry] = geometries_of([cell])
    if cell and geometry is None:
        raise InputError("its geometry is damaged")
    return placed_items(id, geometry, fields, crs, options)


@contextmanager
def arrow_faults() -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(f"it cannot be read: {error}") from None
