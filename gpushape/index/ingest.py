"""Streams files into an index. Reading, encoding and committing overlap, in flat memory."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import torch
import xxhash

from gpushape.index import sources
from gpushape.index.catalogue import ROWS_PER_STATEMENT, Catalogue
from gpushape.index.results import Skip, Summary
from gpushape.index.rows import Rows, Source, metadata_text
from gpushape.index.team import Team
from gpushape.index.writer import Writer
from gpushape.io import Batch, Entry, ReadOptions, Skipped, stream
from gpushape.methods import Model

Finding = Entry | Skipped
Progress = Callable[[int, list[Skip]], None]  # shapes handled and inputs skipped since last call

COMMIT_ROWS = 1 << 14
COMMIT_SECONDS = 5.0  # the most work that an interruption can cost, besides one batch
_BATCH_ROWS = {"cpu": 512, "cuda": 2048}
_CHUNK_ENTRIES = 128
_CHUNK_BYTES = 4 << 20
_CHUNKS_A_ROUND = 64  # for each rank: enough to repay starting its reading processes


@dataclass
class Piece:
    """What some whole entries gave."""

    rows: Rows | None
    summary: Summary


@dataclass(frozen=True)
class Encoder:
    model: Model
    options: ReadOptions
    workers: int | None

    def pieces(self, findings: Iterable[Finding], device: torch.device) -> Iterator[Piece]:
        for batch in stream(findings, self.options, self.workers, _BATCH_ROWS[device.type]):
            skipped = [Skip(skip.id, skip.reason) for skip in batch.skipped]
            several = int((batch.contours.parts > 1).sum())
            rows = self._rows(batch, device) if batch.ids else None
            yield Piece(rows, Summary(several_objects=several, skipped=skipped))

    def _rows(self, batch: Batch, device: torch.device) -> Rows:
        skips = defaultdict(list)
        for skip in batch.skipped:
            skips[skip.entry].append((skip.id, skip.reason))
        read = [_source(e, json.dumps(skips[e]) if e in skips else None) for e in batch.entries]
        return Rows.encode(
            self.model,
            batch.contours.to(device),
            list(batch.ids),
            [metadata_text(fields) if fields else None for fields in batch.metadata],
            [read[place] for place in batch.origin],
        )


def ingest(
    writer: Writer,
    lookup: Catalogue,
    findings: Iterator[Finding],
    encoder: Encoder,
    team: Team,
    progress: Progress,
) -> Summary:
    """`lookup` is a connection of its own, so that a commit never holds up the readers."""
    summary = Summary()
    changed = _changed(lookup, findings, summary, progress)
    pieces = (
        encoder.pieces(changed, team.device) if team.size == 1 else _shared(changed, encoder, team)
    )
    commit: Future[Summary] | None = None
    with ThreadPoolExecutor(1) as committer:
        for group in _groups(pieces, summary, progress):
            if commit:
                summary += commit.result()
            commit = committer.submit(lambda parts: writer.add(Rows.cat(parts)), group)
        if commit:
            summary += commit.result()
    return summary


def _source(entry: Entry, skipped: str | None = None) -> Source:
    stamp = xxhash.xxh3_64_intdigest(entry.stamp.encode()) >> 1  # SQLite's integers are signed
    return Source(entry.name, entry.path, stamp, skipped)


def _changed(
    catalogue: Catalogue, findings: Iterator[Finding], summary: Summary, progress: Progress
) -> Iterator[Finding]:
    """Leaves out the entries that are stored as they are now, but repeats what they skipped."""
    while group := list(islice(findings, ROWS_PER_STATEMENT // 4)):
        known = sources.by_name(catalogue, [e.name for e in group if isinstance(e, Entry)])
        unchanged = []
        for found in group:
            if isinstance(found, Entry) and found.name in known:
                (number, old), new = known[found.name], _source(found)
                if old.stamp == new.stamp and sources.same_file(old, new):
                    unchanged.append(number)
                    yield from (Skipped(*skip) for skip in json.loads(old.skipped or "[]"))
                    continue
            yield found
        for (count,) in catalogue.among("SELECT count(*) FROM items WHERE source IN", unchanged):
            summary.unchanged += count
            progress(count, [])


def _groups(pieces: Iterator[Piece], summary: Summary, progress: Progress) -> Iterator[list[Rows]]:
    """The rows of each commit."""
    group: list[Rows] = []
    started = time.monotonic()
    for piece in pieces:
        summary += piece.summary
        progress(len(piece.rows or ()), piece.summary.skipped)
        if piece.rows:
            group.append(piece.rows)
        due = sum(map(len, group)) >= COMMIT_ROWS or time.monotonic() - started >= COMMIT_SECONDS
        if group and due:
            yield group
            group, started = [], time.monotonic()
    if group:
        yield group


def _shared(findings: Iterator[Finding], encoder: Encoder, team: Team) -> Iterator[Piece]:
    """Deals chunks to the ranks, round by round, and yields their pieces in the entries' order."""
    chunks = _chunks(findings)
    while dealt := list(islice(chunks, _CHUNKS_A_ROUND * team.size)):
        each = -(-len(dealt) // team.size)
        hands = [dealt[rank * each : (rank + 1) * each] for rank in range(team.size)]
        for pieces in team.map(_encode_chunks, [(encoder, hand) for hand in hands]):
            yield from pieces


def _chunks(findings: Iterator[Finding]) -> Iterator[list[Finding]]:
    chunk: list[Finding] = []
    size = 0
    for found in findings:
        chunk.append(found)
        size += found.size if isinstance(found, Entry) else 0
        if len(chunk) == _CHUNK_ENTRIES or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _encode_chunks(team: Team, encoder: Encoder, chunks: list[list[Finding]]) -> list[Piece]:
    return list(encoder.pieces((found for chunk in chunks for found in chunk), team.device))
