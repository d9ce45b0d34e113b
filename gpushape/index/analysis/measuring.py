"""`measure`: takes each kind of input to its rings, as exactly as that kind allows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gpushape.compute.chunks import chunks
from gpushape.compute.tiling import parallel_tiles
from gpushape.descriptors.measures import Measures
from gpushape.errors import InputError
from gpushape.geometry import Contours, Shapes
from gpushape.geometry.arrays import Arrays, device_of, is_outline
from gpushape.geometry.regions import Regions
from gpushape.index.analysis.measurements import Measurements, measures_of
from gpushape.index.given import are_paths
from gpushape.index.upkeep import StoredIndex
from gpushape.io import Batch, Entry, Item, Skipped, Sources, discover
from gpushape.io.memory import NO_AREA, AnyShapes, Origin, contours_of, listed, sort_inputs
from gpushape.io.placement import Placed, Placement
from gpushape.io.reading import read_all
from gpushape.io.regions import regions_of
from gpushape.io.selection import Pick, find, locate_all
from gpushape.io.streaming import in_workers
from gpushape.options import DEFAULT_OPTIONS, ReadOptions
from gpushape.outputs import is_index

_CHUNK_ITEMS, _CHUNK_BYTES = 1024, 8 << 20


def measure(
    shapes: AnyShapes | Shapes | Sources,
    harmonics: int = 0,
    *,
    normalize: bool = True,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> Measurements:
    """Each shape's centroid, box, axes, angle, eccentricity, solidity, circularity and more.

    Args:
        shapes: Whatever `ShapeIndex.add` takes, or stored shapes. A label image gives a row for
            each label. An empty mask in memory keeps its row, with NaN.
        harmonics: How many harmonics of elliptic Fourier coefficients to add.
        normalize: Whether to rid those of size, turn and starting point.

    >>> found = measure(torch.ones(3, 5))
    >>> found["centroid_x"].tolist(), found["solidity"].tolist()
    ([2.0], [1.0])
    >>> measure(masks, harmonics=10).fourier.shape
    torch.Size([8, 10, 4])
    """
    if isinstance(shapes, StoredIndex):
        raise InputError("to measure an index, call its own measure()")
    given = listed(shapes)
    if isinstance(given, Batch):
        measures = measures_of(
            Regions.of_contours(given.contours), _placements(given.metadata), harmonics
        )
        notes = given.skipped, given.several_objects, given.passed_over
        found = Measurements([*given.ids], measures, given.metadata, *notes)
    elif isinstance(given, Shapes):
        found = _numbered(measures_of(Regions.of_shapes(given), (), harmonics))
    elif isinstance(given[0] if isinstance(given, list | tuple) and given else given, Contours):
        found = _numbered(measures_of(Regions.of_contours(contours_of(given)), (), harmonics))
    elif are_paths(given):
        found = Measurements.cat([*measure_files(given, options, harmonics)])
    else:
        found = _of_memory(given, options, harmonics)
    return found.finished(normalize)


def measure_files(sources: Sources, options: ReadOptions, harmonics: int) -> Iterator[Measurements]:
    """In runs, and in order. The workers that read the files measure them too."""
    places, passed_over = locate_all(sources), Counter[str]()
    for place in places:
        if isinstance(place, Path) and is_index(place):
            raise InputError(f"{place} is an index; call ShapeIndex({str(place)!r}).measure()")
    picked = find([place for place in places if isinstance(place, Pick)], options)
    of_entries = partial(_of_entries, options=options, harmonics=harmonics)
    for _, run in groupby(places, type):
        alike = list(run)
        if paths := [place for place in alike if isinstance(place, Path)]:
            yield from in_workers(of_entries, discover(paths, options, passed_over), options)
        else:
            findings = (
                f.found for place in alike if isinstance(place, Pick) for f in picked[place]
            )
            yield _of_findings(findings, harmonics)
    yield replace(_of_findings((), harmonics), passed_over=passed_over)


def _of_entries(
    entries: list[Entry | Skipped], options: ReadOptions, harmonics: int
) -> Measurements:
    return _of_findings(read_all(entries, options), harmonics)


def _of_findings(findings: Iterable[Item | Skipped], harmonics: int) -> Measurements:
    """A row for each item that has an area."""

    def of_chunk(chunk: list[Item | Skipped]) -> Measurements:
        items = [found for found in chunk if isinstance(found, Item)]
        skipped = [found for found in chunk if isinstance(found, Skipped)]
        (regions, several), metadata = regions_of(items), [item.metadata for item in items]
        measures = measures_of(regions, _placements(metadata), harmonics)
        part = Measurements([item.id for item in items], measures, metadata, skipped, several)
        if not (empty := _empty_rows(measures)):
            return part
        skipped += [Skipped(items[row].id, NO_AREA) for row in empty]
        return part.select(measures.parts.nonzero()[:, 0].tolist())

    def bytes_of(found: Item | Skipped) -> int:
        return found.shape.nbytes if isinstance(found, Item) else 0

    painted = (found.painted() if isinstance(found, Item) else found for found in findings)
    runs = chunks(painted, _CHUNK_ITEMS, bytes_of, _CHUNK_BYTES)
    return Measurements.cat([*map(of_chunk, runs)] or [of_chunk([])])


def _of_memory(given: Any, options: ReadOptions, harmonics: int) -> Measurements:
    arrays, to_read, findings, ids = sort_inputs(given, options)
    if not to_read:
        return _numbered(_of_arrays(arrays, harmonics))
    found = _of_findings(findings, harmonics)
    origins, reasons = [Origin.of(str(id)) for id in found.ids], found.skipped
    skipped = [Skipped(Origin.of(str(id)).name(ids), reason) for id, reason in reasons]

    # The other inputs keep their rows, with a blank for each that was read and gave nothing.
    count, fruitful = len(arrays) or len(to_read), {origin.input for origin in origins}
    if rest := [row for row in range(count) if row not in fruitful]:
        blank = torch.zeros(0, 0, dtype=torch.bool)
        plain = _of_arrays([blank if n in to_read else arrays[n] for n in range(count)], harmonics)
        others = _numbered(plain.to("cpu")).select(rest)
        skipped += [skip for skip in others.skipped if skip.id not in to_read]
        origins += [Origin(row, "") for row in rest]
        order = sorted(range(len(origins)), key=lambda row: origins[row].input)
        found, origins = (
            Measurements.cat([found, others]).select(order),
            [origins[n] for n in order],
        )
    names = [origin.name(ids) for origin in origins]
    return replace(found, ids=names, measures=found.measures.to(device_of(arrays)), skipped=skipped)


def _of_arrays(arrays: Arrays, harmonics: int) -> Measures:
    def of_tile(tile: slice) -> Measures:
        return measures_of(Regions.of_arrays(arrays[tile], tile.start), (), harmonics)

    if isinstance(arrays, Tensor):
        item_bytes: int | list[int] = _array_bytes(arrays[:1])
    else:
        item_bytes = list(map(_array_bytes, arrays))
    return Measures.cat(parallel_tiles(of_tile, len(arrays), item_bytes, device_of(arrays)))


def _array_bytes(array: Tensor) -> int:
    return (16 if is_outline(array) else 2) * array.numel() + 4096


def _numbered(measures: Measures) -> Measurements:
    skipped = [Skipped(row, NO_AREA) for row in _empty_rows(measures)]
    return Measurements(
        [*range(len(measures))], measures, [{} for _ in range(len(measures))], skipped
    )


def _empty_rows(measures: Measures) -> list[int]:
    return (measures.parts == 0).nonzero()[:, 0].tolist()


def _placements(metadata: Sequence[dict[str, Any]]) -> list[Placement]:
    plain = Placement()
    return [fields.placement if isinstance(fields, Placed) else plain for fields in metadata]
