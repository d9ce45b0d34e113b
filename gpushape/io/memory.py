"""Shapes that a program holds: arrays, label images, COCO's dicts, and shapely's geometries.

Plain masks and outlines stay on their device. The rest go through the code that reads such files,
which is slow to import, and so is imported only for them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import torch

from gpushape.errors import InputError
from gpushape.geometry import Contours, ShapesLike, as_contours, resample
from gpushape.geometry.arrays import (
    Array,
    Arrays,
    as_arrays,
    as_numpy,
    device_of,
    foreground,
    is_outline,
    refuse_channels_last,
)
from gpushape.io.items import Item, Skipped, attempt
from gpushape.io.label_masks import label_rows
from gpushape.io.partial import PieceOptions
from gpushape.options import DEFAULT_OPTIONS, ReadOptions

if TYPE_CHECKING:
    from gpushape.io.batches import Batch


@runtime_checkable
class Loaded(Protocol):
    """A `Batch`, as `io.load` and `as_batch` return it."""

    ids: list[str]
    contours: Contours
    metadata: list[dict[str, Any]]
    skipped: list[Skipped]
    several_objects: int


class Geographic(Protocol):
    """A shapely geometry, a GeoSeries or a GeoDataFrame."""

    @property
    def __geo_interface__(self) -> Any: ...


Feature = Mapping[str, Any] | Geographic
AnyShapes = ShapesLike | Loaded | Feature | Iterable[Feature | Array | None]

T = TypeVar("T")

NO_AREA = "the mask is empty, or the outline has no area"


class Origin(NamedTuple):
    """Where a shape came from."""

    input: int
    mark: str  # such as "#3" for one of several in its input

    @classmethod
    def of(cls, id: str) -> Self:
        number, sign, rest = id.partition("#")
        return cls(int(number), sign + rest)

    def name(self, names: Sequence[str | int] | None) -> str | int:
        name = self.input if names is None else names[self.input]
        return f"{name}{self.mark}" if self.mark else name


class Sorted(NamedTuple):
    """Inputs, parted into arrays to trace as they are, and the rest, to read as files are."""

    arrays: Arrays  # blank where a mask is read; none at all if no input is an array
    read: set[int]  # the inputs that `findings` stands for
    findings: Iterator[Item | Skipped]  # their ids begin with their inputs' places
    ids: list[str | int] | None


@dataclass(frozen=True)
class Taken:
    """A row for each shape, and one that is not `valid` for each input that gave none."""

    contours: Contours
    inputs: int
    split: list[Origin] | None = None  # of each row, if some input was cut into several
    metadata: list[dict[str, Any]] | None = None
    ids: Sequence[str | int] | None = None  # of the inputs, if they bring their own
    reasons: dict[Origin, str] = field(default_factory=dict)  # why something gave no shape
    left_out: list[Skipped] = field(default_factory=list)  # before these inputs were gathered
    several_objects: int = 0

    def names(self, ids: Sequence[str | int] | None = None) -> list[str | int]:
        """Of the rows, from the inputs' ids or else their positions."""
        ids = self.ids if ids is None else ids
        if self.split is None:
            return list(range(self.inputs) if ids is None else ids)
        return [origin.name(ids) for origin in self.split]

    def one_each(self) -> Self:
        """For the calls that promise a row for each input."""
        if self.split:
            item = next(origin.input for origin in self.split if origin.mark)
            raise InputError(
                f"mask {item} is a label image, but here each input must be one shape; pass "
                "gpushape.as_batch(labels) for a shape a label, or labels > 0 to make them one"
            )
        return self

    def per_row(self, values: Sequence[T]) -> Sequence[T]:
        """From a value for each input."""
        return values if self.split is None else [values[origin.input] for origin in self.split]

    def fields(self) -> list[dict[str, Any]]:
        return self.metadata or [{} for _ in range(len(self.contours))]

    def skipped(self, ids: Sequence[str | int] | None = None) -> list[Skipped]:
        ids, skips = self.ids if ids is None else ids, list(self.left_out)
        for row in (~self.contours.valid).nonzero()[:, 0].tolist():
            origin = self.split[row] if self.split else Origin(row, "")
            skips.append(Skipped(origin.name(ids), self.reasons.get(origin, NO_AREA)))
        return skips + [Skipped(o.name(ids), why) for o, why in self.reasons.items() if o.mark]


def as_batch(shapes: AnyShapes, options: ReadOptions = DEFAULT_OPTIONS) -> "Batch":
    """Reads shapes in memory as `io.load` reads files: a label image gives one for each label.

    >>> labels = torch.zeros(20, 40, dtype=torch.int64)
    >>> labels[2:12, 2:12], labels[5:15, 20:38] = 1, 7
    >>> batch = as_batch(labels)
    >>> batch.ids, batch.contours.area.tolist()
    (['0#1', '0#7'], [100.0, 180.0])
    """
    from gpushape.io.batches import Batch

    taken = take(shapes, options)
    names, fields = taken.names(), taken.fields()
    rows = taken.contours.valid.nonzero()[:, 0].tolist()
    return Batch(
        [str(names[row]) for row in rows],
        taken.contours[rows].to("cpu"),
        [fields[row] for row in rows],
        taken.skipped(),
        several_objects=taken.several_objects,
    )


def contours_of(
    shapes: AnyShapes, device: torch.device | None = None, margin: bool = True
) -> Contours:
    """One row for each input, whatever its kind. An empty one keeps its row, and is not `valid`."""
    taken = take(shapes, DEFAULT_OPTIONS, margin).one_each()
    for origin, reason in taken.reasons.items():
        from gpushape.io.features import EMPTY

        if reason not in EMPTY:
            raise InputError(f"item {origin.input} gives no shape: {reason}")
    return taken.contours if device is None else taken.contours.to(device)


def listed(given: Any) -> Any:
    """A generator, a set or a column of objects becomes a list, which can be looked into."""
    column = getattr(given, "ndim", 0) == 1 and getattr(given.dtype, "kind", "") in ("O", "U")
    plain = column and not hasattr(given, "crs")
    return list(given) if plain or isinstance(given, Iterator | Set) else given


def take(shapes: AnyShapes, options: ReadOptions, margin: bool = True) -> Taken:
    if not isinstance(shapes, Array) and isinstance(shapes, Loaded):
        return Taken(
            shapes.contours,
            len(shapes.contours),
            metadata=shapes.metadata,
            ids=shapes.ids,
            left_out=shapes.skipped,
            several_objects=shapes.several_objects,
        )
    given = listed(shapes)
    first = given[0] if isinstance(given, list | tuple) and given else given
    if isinstance(first, Contours):
        return Taken(contours := as_contours(given, margin=margin), len(contours))

    arrays, read, findings, ids = sort_inputs(given, options)
    plain = as_contours(arrays, margin=margin)
    if not read:
        return Taken(plain, len(plain))
    from gpushape.io.batches import collate

    return replace(_merged(plain, collate(findings), read), ids=ids)


def sort_inputs(given: Any, options: ReadOptions) -> Sorted:
    features = None
    if not are_arrays(given):
        from gpushape.io.features import Features

        features = Features.among(given, options.id_field)
        given = features.arrays
    refuse_channels_last(given)
    arrays, others = as_arrays(given), features.values if features else {}
    to_cut = [row for row in _rows_to_cut(arrays, options) if row not in others]

    def findings() -> Iterator[Item | Skipped]:
        from gpushape.io.readers.arrays import array_items

        known = options.objects == "auto" and options.threshold is None  # only labels are cut
        cutting = replace(options, objects="labels") if known else options
        for row in to_cut:
            yield from attempt(array_items, str(row), as_numpy(arrays[row]), cutting, {})
        yield from features.items(options) if features else ()

    ids = features.ids if features else None
    return Sorted(_without_masks(arrays, to_cut), {*to_cut, *others}, findings(), ids)


def are_arrays(given: Any) -> bool:
    """Whether it is one array, or a list of nothing else."""
    items = given if isinstance(given, list | tuple) else [given]
    return all(isinstance(item, Array) for item in items)


def _without_masks(arrays: Arrays, rows: list[int]) -> Arrays:
    """Blanks keep their places, so that errors name the right item."""
    masks = {row for row in rows if not is_outline(arrays[row])}
    if not masks:
        return arrays
    for row in sorted(masks):
        foreground(arrays[row], row)  # refuses NaN, which a reader would only skip
    blank = torch.zeros(0, 0, dtype=torch.bool, device=device_of(arrays))
    return [blank if row in masks else array for row, array in enumerate(arrays)]


def _rows_to_cut(arrays: Arrays, options: ReadOptions) -> list[int]:
    """The arrays that need more than tracing as they are."""
    cut = options.objects not in ("auto", "whole") or options.threshold is not None
    rows = label_rows(arrays) if options.objects == "auto" and not cut else []
    redraw = options.y_axis == "up" or isinstance(options, PieceOptions)
    if cut or redraw:
        rows += [row for row, array in enumerate(arrays) if (redraw if is_outline(array) else cut)]
    return rows


def _merged(plain: Contours, batch: "Batch", read: set[int]) -> Taken:
    """The batch's shapes, each in the place of the input that it came from."""
    rows: list[tuple[Origin, int, dict[str, Any]]]  # with its place among all contours
    rows = [(Origin(row, ""), row, {}) for row in range(len(plain)) if row not in read]
    rows += zip(map(Origin.of, batch.ids), count(len(plain)), batch.metadata)
    blank, barren = len(plain) + len(batch), read - {origin.input for origin, *_ in rows}
    rows += [(Origin(row, ""), blank, {}) for row in barren]
    origins, places, metadata = zip(*sorted(rows, key=lambda row: row[0].input), strict=True)
    further = Contours.cat([batch.contours, resample(torch.zeros(0, 2))]).to(plain.device)
    return Taken(
        Contours.cat([plain, further])[list(places)],
        len(plain) or len(read),
        list(origins) if any(origin.mark for origin in origins) else None,
        list(metadata),
        reasons={Origin.of(str(id)): reason for id, reason in batch.skipped},
        several_objects=batch.several_objects,
    )
