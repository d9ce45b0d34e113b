"""Moves an index to the current format, or to another model.

Each segment's successor is written and noted as staged, while the index stays as it was. One
transaction then puts them all in place, so a rerun after an interruption does only the rest.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import xxhash

from gpushape.errors import StorageError
from gpushape.index.storage.catalogue import FORMAT
from gpushape.index.storage.records import MEASURES, SegmentRecord, Staged
from gpushape.index.storage.shapes import in_format
from gpushape.index.storage.store import Store
from gpushape.index.storage.stored import Stored
from gpushape.index.writing.recovery import recovered
from gpushape.index.writing.writer import changing
from gpushape.methods import Model
from gpushape.methods.fitting import with_field


class Upgrade(NamedTuple):
    """What `upgrade` did."""

    encoded: int  # shapes; none if the index needed nothing
    recovered: int  # were read again from their files
    lacking: int  # had holes or parts, but no file to give them back


def upgrade(
    store: Store, model: Model | None, device: torch.device, progress: Callable[[int], None]
) -> Upgrade:
    with store.lock():
        with store.transaction() as catalogue:
            old, was, listed = store.model(catalogue), catalogue.format(), catalogue.segments()
        new = model or with_field(old)
        if (new, FORMAT) == (old, was):
            return Upgrade(0, 0, 0)
        with store.transaction(write=True) as catalogue:
            catalogue.extend()
            earlier = catalogue.staged()

        checksum, successors = xxhash.xxh3_128_hexdigest(new.to_bytes()), []
        for record in listed:
            staged = earlier.get(record.name)
            if not (staged and staged.model == checksum and _is_whole(store, staged.name)):
                staged = _stage(store, record, new, checksum, device)
            successors.append(staged)
            progress(record.live)

        with changing(store) as writer:
            catalogue, count = writer.catalogue, 0
            for record, staged in zip(listed, successors, strict=True):
                catalogue.swap_segments([record], [record._replace(name=staged.name)])
                rows = np.frombuffer(staged.measures).reshape(-1, 1 + len(MEASURES))
                count += catalogue.set_measures(rows.tolist())
            catalogue.adopt(new.to_bytes())
        return Upgrade(sum(r.live for r in listed), count, sum(s.lacking for s in successors))


def _is_whole(store: Store, name: str) -> bool:
    with suppress(StorageError):
        return bool(store.read(name).checked())
    return False


def _stage(
    store: Store, record: SegmentRecord, model: Model, checksum: str, device: torch.device
) -> Staged:
    """Removed rows stay in the successor, so that the record's list of them still holds."""
    stored = store.read(record.name).checked()
    keys, removed = stored.keys, np.frombuffer(record.removed, np.int64)
    shapes = in_format(replace(stored.shapes, codes=None, outer_codes=None), FORMAT)
    rows = np.flatnonzero(~shapes.has_margin.numpy() & ~np.isin(keys, removed))
    shapes, measures, lacking = recovered(store, shapes, rows, keys[rows])
    shapes = model.embedding.encode(shapes.to(device)).to("cpu")
    successor = Stored.of(keys, shapes)
    staged = Staged(record.name, checksum, successor.checksum(), measures.tobytes(), lacking)
    with changing(store) as writer:
        store.write(staged.name, successor)
        writer.catalogue.stage(staged)
    return staged
