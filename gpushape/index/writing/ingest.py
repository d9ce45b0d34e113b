"""Streams files into an index. Reading, encoding and committing overlap, in flat memory."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from operator import iadd
from typing import NamedTuple, Self

import torch

from gpushape.compute.chunks import chunks
from gpushape.index.given import metadata_texts
from gpushape.index.results import Summary
from gpushape.index.storage.store import Store
from gpushape.index.team import Team
from gpushape.index.writing.files import Files
from gpushape.index.writing.rows import Rows
from gpushape.io import Entry, ReadOptions, Receipt, Skipped, Sources, discover
from gpushape.io.discovery import as_paths
from gpushape.io.parsing.garbage import few_full_collections
from gpushape.io.streaming import in_workers, read_chunk, size_of
from gpushape.methods import Model

Progress = Callable[[int, list[Skipped]], None]

COMMIT_ROWS = 1 << 14
_FIRST_COMMIT_ROWS = 1 << 10
COMMIT_SECONDS = 5.0  # the most work that an interruption can cost, besides one batch
_BATCH_ROWS = {"cpu": 512, "cuda": 2048}
_CHUNK_ENTRIES = 128
_CHUNK_BYTES = 4 << 20
_CHUNKS_A_ROUND = 64  # for each rank: enough to repay starting its reading processes


class Part(NamedTuple):
    """What some whole entries gave."""

    receipts: list[Receipt]
    rows: Rows
    summary: Summary

    @classmethod
    def cat(cls, parts: Sequence[Self]) -> Self:
        receipts, rows, summaries = zip(*parts, strict=True)
        return cls([*chain(*receipts)], Rows.cat(rows), reduce(iadd, summaries, Summary()))

    def size(self) -> int:
        return max(len(self.rows.ids), len(self.receipts), len(self.summary.skipped))


@dataclass(frozen=True)
class Encoder:
    model: Model
    options: ReadOptions
    workers: int | None

    def encode(self, entries: Iterable[Entry | Skipped], device: torch.device) -> Iterator[Part]:
        """On the CPU, the workers that read also encode. A GPU takes larger batches, from here."""

        def encoded(part: Part) -> Part:
            return part._replace(rows=part.rows.encoded(self.model, device))

        size = _BATCH_ROWS[device.type]
        job = entries, self.options, self.workers, size
        if device.type == "cpu":
            return in_workers(lambda chunk: encoded(self._read(chunk)), *job)
        batches = chunks(in_workers(self._read, *job), math.inf, Part.size, size)
        return (encoded(Part.cat(parts)) for parts in batches)

    def _read(self, chunk: list[Entry | Skipped]) -> Part:
        batch = read_chunk(chunk, self.options, digests=True)
        rows = Rows.of(batch.contours, batch.ids, metadata_texts(batch.metadata))
        summary = Summary(several_objects=batch.several_objects, skipped=batch.skipped)
        return Part(batch.receipts, rows, summary)


def ingest(
    store: Store,
    sources: Sources,
    options: ReadOptions,
    workers: int | None,
    team: Team,
    progress: Progress,
) -> Summary:
    find, summary = partial(discover, as_paths(sources), options), Summary()

    def report(part: Summary, read: int = 0) -> None:
        nonlocal summary
        summary += part
        if read + part.unchanged or part.skipped:
            progress(read + part.unchanged, part.skipped)

    def commit(group: list[Part]) -> tuple[Summary, list[Receipt]]:
        receipts, rows, _ = Part.cat(group)
        return files.commit(receipts, rows), receipts

    def finish(done: Summary, receipts: list[Receipt]) -> None:
        files.close(receipts)
        report(done, -done.unchanged)  # those were counted when they were read

    with store.lock(), few_full_collections(), ThreadPoolExecutor(1) as committer:
        with store.transaction() as catalogue:
            encoder = Encoder(store.model(catalogue), options, workers)
        files, running = Files(store, find, options, report), None
        due = files.to_read(summary.passed_over)
        parts = encoder.encode(due, team.device) if team.size == 1 else _shared(due, encoder, team)
        for group in _groups(parts, report):
            if running:
                finish(*running.result())
            running = committer.submit(commit, group)
        if running:
            finish(*running.result())
    return summary


def _groups(parts: Iterator[Part], report: Callable[[Summary, int], None]) -> Iterator[list[Part]]:
    """What goes into each commit. Nothing overlaps the last one, so they grow with the job."""
    group: list[Part] = []
    rows, before, started = 0, 0, time.monotonic()
    for part in parts:
        report(part.summary, len(part.rows.ids))
        group += [part] * bool(part.receipts)
        rows += len(part.rows.ids)
        enough = min(max(before // 4, _FIRST_COMMIT_ROWS), COMMIT_ROWS)
        if group and (rows >= enough or time.monotonic() - started >= COMMIT_SECONDS):
            yield group
            group, rows, before, started = [], 0, before + rows, time.monotonic()
    if group:
        yield group


def _shared(entries: Iterator[Entry | Skipped], encoder: Encoder, team: Team) -> Iterator[Part]:
    """Deals chunks to the ranks, round by round, and yields their results in the entries' order."""
    cut = chunks(entries, _CHUNK_ENTRIES, size_of, _CHUNK_BYTES)
    for dealt in chunks(cut, _CHUNKS_A_ROUND * team.size):
        hands = [dealt[share] for share in team.shares(len(dealt))]
        for parts in team.map(_encode_hand, [(encoder, hand) for hand in hands]):
            yield from parts


def _encode_hand(team: Team, encoder: Encoder, hand: list[list[Entry | Skipped]]) -> list[Part]:
    return list(encoder.encode((entry for chunk in hand for entry in chunk), team.device))
