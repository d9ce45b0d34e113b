"""NumPy's .npy and .npz files: masks or outlines, alone or stacked. Never unpickled or inverted."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpushape.errors import InputError
from gpushape.geometry.arrays import layout
from gpushape.geometry.channels import channels_last
from gpushape.io.entries import Entry
from gpushape.io.ids import are_ids
from gpushape.io.items import Item, Skipped, as_outline
from gpushape.io.limits import MAX_PIXELS, check_limit
from gpushape.io.parsing.lines import is_open, keeps_lines, ribbon
from gpushape.io.parsing.numpy_files import arrays_in
from gpushape.io.pictures.labels import are_components, has_distinct_labels, is_label_image
from gpushape.io.pictures.objects import split
from gpushape.io.pictures.tones import is_flat
from gpushape.options import ReadOptions

_PIECE_BYTES = 16 << 20
_PIECE_ROWS = 1024


def cut_stack(entry: Entry) -> Iterator[Entry]:
    """Cuts a large .npy file into pieces, so that workers share it and a build can resume."""
    if entry.size < _PIECE_BYTES // 16 or entry.member:
        yield entry
        return
    stack, _ = _as_stack(arrays_in(entry)[""])
    step = min(max(_PIECE_BYTES // stack[0].nbytes, 1), _PIECE_ROWS)
    for start in range(0, len(stack), step):
        rows = range(start, min(start + step, len(stack)))
        size = len(rows) * stack[0].nbytes
        yield entry._replace(size=size, rows=rows, more=rows.stop < len(stack))


def read(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    arrays = arrays_in(entry)
    columns = {key: array for key, array in arrays.items() if key and array.ndim < 2}
    stacks = {key: array for key, array in arrays.items() if key not in columns}
    for key, array in stacks.items():
        prefix, mark = (entry.name, "#") if len(stacks) == 1 else (f"{entry.name}#{key}", "/")
        try:
            stack, stacked = _as_stack(array)
        except InputError as error:
            yield Skipped(prefix, str(error))
            continue
        fields = {
            field: _plain(column)
            for field, column in columns.items()
            if column.shape == (len(stack),) and column.dtype.kind in "biufU"
        }
        if entry.rows and entry.rows.stop > len(stack):
            raise InputError("it changed while it was being read")
        keys = fields.get(options.id_field or "", range(len(stack)))
        if options.id_field and stacked and key:  # a .npy file has no fields
            are_ids(fields.get(options.id_field, [None]), options.id_field)
        for row in entry.rows or range(len(stack)):
            id = f"{prefix}{mark}{keys[row]}" if stacked else prefix
            metadata = {field: values[row] for field, values in fields.items()}
            try:
                yield from array_items(id, stack[row], options, metadata)
            except InputError as error:
                yield Skipped(id, str(error))


def array_items(
    id: str, array: np.ndarray, options: ReadOptions, metadata: dict[str, Any]
) -> Iterator[Item | Skipped]:
    if array.shape[1] == 2 and array.dtype != np.bool_:
        outline = ribbon(array) if keeps_lines(options) and is_open(array) else as_outline(array)
        yield Item(id, outline * (1, options.y_sign("down")), metadata)
        return
    check_limit(array.size, MAX_PIXELS, "pixels")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError("some pixels are NaN or infinite")
    if options.threshold is not None and options.objects != "labels":
        array = (array > options.threshold) != (options.foreground == "dark")
    elif options.objects != "labels" and not (options.objects == "auto" and holds_labels(array)):
        array = array > (0.5 if array.dtype.kind == "f" else False)  # 0 would widen bools
    yield from split(id, array, options, metadata)


def holds_labels(array: np.ndarray) -> bool:
    if array.dtype == np.bool_ or (top := array.max()) < 2:
        return False
    if (positive := np.count_nonzero(array > 0)) == np.count_nonzero(array == top):
        return False
    if array.dtype.kind != "f" and positive == array.size:  # no background, as from a watershed
        return is_flat(array) and has_distinct_labels(array)
    return is_label_image(array) and (has_distinct_labels(array) or are_components(array))


def _as_stack(array: np.ndarray) -> tuple[np.ndarray, bool]:
    """Returns [B,H,W] or [B,P,2], and whether the array had a batch axis of its own."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"it holds {array.dtype} values, not plain numbers")
    if array.size == 0:
        raise InputError(f"its shape is {list(array.shape)}, which holds nothing")
    if channels_last(array):
        return _channels(array)
    shape, stacked = layout(array.shape)
    return array.reshape(shape), stacked


def _channels(array: np.ndarray) -> tuple[np.ndarray, bool]:
    """[H,W,N] as its masks. Equal channels are one mask that was saved as a picture."""
    masks = np.moveaxis(array, 2, 0)
    if len(masks) == 3 and (masks[0] == masks[1:]).all():
        return masks[:1], False
    return masks, True


def _plain(column: np.ndarray) -> list[Any]:
    """As JSON can hold it."""
    return (np.ma.masked_invalid(column) if column.dtype.kind == "f" else column).tolist()
