"""From Arrow's batches, as Parquet and GDAL give them, to metadata."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from gpushape.errors import InputError
from gpushape.io.parcels import PARCEL_BYTES, PARCEL_RECORDS

if TYPE_CHECKING:
    import pyarrow as pa


def rows_a_parcel(rows: int, size: int, most: int = PARCEL_RECORDS) -> int:
    """For a table that has this many rows and bytes."""
    return max(min(PARCEL_BYTES * rows // max(size, 1), most), 1)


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
        if pa.types.is_string(kind):  # a Shapefile may cut a letter in half, or name no encoding
            texts = column.view(pa.binary()).to_pylist()
            return [
                text if text is None else text.decode(errors="backslashreplace") for text in texts
            ]
        return [v if isinstance(v, bytes) else plain(v) for v in column.to_pylist()]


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


@contextmanager
def arrow_faults() -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(f"it cannot be read: {error}") from None
