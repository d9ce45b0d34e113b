"""Reads entries and traces their shapes, in the calling process."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpushape.compute.chunks import chunks
from gpushape.geometry import Contours, resample
from gpushape.io.entries import Entry
from gpushape.io.fields import shape_table
from gpushape.io.items import Item, Skipped
from gpushape.io.reading import read_unpainted
from gpushape.io.tracing import compacted, trace_items
from gpushape.options import ReadOptions
from gpushape.tables import Table, Tabular

# Items wait to be traced together, but not until they leave the cache or age into the garbage
# collector's oldest generation.
_TRACE_BYTES = 8 << 20
_TRACE_ITEMS = 256


class Receipt(NamedTuple):
    """What one entry gave."""

    entry: Entry
    shapes: int  # rows of the batch, after those of the entries before
    skipped: list[Skipped]
    digest: int | None


@dataclass
class Batch(Tabular):
    """Shapes that were read from files. `ids`, `contours` and `metadata` share their rows."""

    ids: list[str]
    contours: Contours  # on the CPU, all valid, in float64 source coordinates
    metadata: list[dict[str, Any]]
    skipped: list[Skipped] = field(default_factory=list)
    receipts: list[Receipt] = field(default_factory=list)
    several_objects: int = 0  # shapes that are only the largest of several
    passed_over: Counter[str] = field(default_factory=Counter)  # files without a reader, by suffix

    def __len__(self) -> int:
        return len(self.ids)

    def table(self) -> Table:
        return shape_table(self.ids, self.contours, self.metadata)

    @classmethod
    def cat(cls, batches: Sequence["Batch"]) -> "Batch":
        whole = cls([], Contours.cat([batch.contours for batch in batches] or [resample([])]), [])
        for batch in batches:
            whole.ids += batch.ids
            whole.metadata += batch.metadata
            whole.receipts += batch.receipts
            whole.skipped += batch.skipped
            whole.several_objects += batch.several_objects
            whole.passed_over += batch.passed_over
        return whole


def read_batch(
    entries: Sequence[Entry | Skipped], options: ReadOptions, digests: bool = False
) -> Batch:
    batch, counts, skips = _collate(
        (place, found)
        for place, entry in enumerate(entries)
        for found in (read_unpainted(entry, options) if isinstance(entry, Entry) else [entry])
    )
    for place, entry in enumerate(entries):
        if isinstance(entry, Entry):
            wanted = digests and (entry.rows.start == 0 if entry.rows else counts[place])
            digest = entry.content_digest() if wanted else None
            batch.receipts.append(Receipt(entry, counts[place], skips[place], digest))
    return batch


def collate(findings: Iterable[Item | Skipped]) -> Batch:
    """Traces items into a batch. It serves as a DataLoader's `collate_fn` for `ShapeDataset`."""
    return _collate((0, found) for found in findings)[0]


def _collate(
    findings: Iterable[tuple[int, Item | Skipped]],
) -> tuple[Batch, Counter[int], dict[int, list[Skipped]]]:
    """The batch, and for each entry's number how many shapes it gave and what it skipped."""
    counts: Counter[int] = Counter()
    skips: dict[int, list[Skipped]] = defaultdict(list)
    parts = []
    waiting = ((at, compacted(f) if isinstance(f, Item) else f) for at, f in findings)
    for chunk in chunks(waiting, _TRACE_ITEMS, _bytes_of, _TRACE_BYTES):
        contours, several = trace_items([f for _, f in chunk if isinstance(f, Item)])
        valid = iter(contours.valid.tolist())
        part = Batch([], contours if contours.valid.all() else contours[contours.valid], [])
        part.several_objects = several
        parts.append(part)
        for place, found in chunk:
            if isinstance(found, Item) and next(valid):
                part.ids.append(found.id)
                part.metadata.append(found.metadata)
                counts[place] += 1
                continue
            if isinstance(found, Item):
                reason = "the mask is empty" if found.is_mask else "its outline has zero area"
                found = Skipped(found.id, reason)
            part.skipped.append(found)
            skips[place].append(found)
    return Batch.cat(parts), counts, skips


def _bytes_of(numbered: tuple[int, Item | Skipped]) -> int:
    _, found = numbered
    return (found.runs.ends if found.runs else found.shape).nbytes if isinstance(found, Item) else 0
