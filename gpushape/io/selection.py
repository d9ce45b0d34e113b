"""Reads what sources name: whole files, or single shapes such as `a.json#172` and `b.zip/c.png`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

from gpushape.errors import InputError
from gpushape.io.batches import Batch, collate
from gpushape.io.discovery import Sources, discover
from gpushape.io.entries import Entry
from gpushape.io.items import Item, Skipped
from gpushape.io.names import printable
from gpushape.io.reading import read_all
from gpushape.io.streaming import stream
from gpushape.options import DEFAULT_OPTIONS, ReadOptions


class Pick(NamedTuple):
    """Something inside a file."""

    path: Path
    rest: str  # what follows the path, from its "#" or "/"

    @property
    def ids(self) -> tuple[str, str]:
        """The ids of an archive's members lack its name."""
        return printable(self.path.name) + self.rest, self.rest[1:]

    @property
    def heads(self) -> list[str]:
        """The ids of whatever may hold it, longest first."""
        return [head for id in self.ids for head in reversed(_heads(id))]


class Finding(NamedTuple):
    entry: Entry | None
    found: Item | Skipped
    options: ReadOptions  # with which it was read


def load(
    sources: Sources, options: ReadOptions = DEFAULT_OPTIONS, workers: int | None = None
) -> Batch:
    """Reads files, folders and archives into one batch. See its `skipped` for what was left out.

    >>> load("scans/").ids
    ['a.png']
    """
    return Batch.cat(list(batches(sources, options, workers)))


def locate(source: str | os.PathLike[str]) -> Path | Pick | None:
    """A name that exists is taken as it is, and otherwise the longest file that begins it."""
    text = os.path.expanduser(source)  # noqa: PTH111 (a Path would tidy the slashes of an id)
    if os.access(text, os.F_OK):
        return Path(text)
    for mark in reversed([*re.finditer(rf"[#/{re.escape(os.sep)}]", text)]):
        if os.access(head := text[: mark.start()], os.F_OK) and Path(head).is_file():
            return Pick(Path(head), text[mark.start() :].replace(os.sep, "/"))
    return None


def locate_all(sources: Sources) -> list[Path | Pick]:
    places = []
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        if (place := locate(source)) is None:
            raise InputError(f"{source}: no such file or folder")
        places.append(place)
    return places


def source_of(id: str, source: str) -> str:
    """What names one shape, given its id and the source that it was read from."""
    [place] = locate_all(source)
    path = place.path if isinstance(place, Pick) else place
    if path.is_file() and id.startswith(f"{printable(path.name)}#"):
        return f"{path}{id.removeprefix(printable(path.name))}"
    return f"{path}/{id}"


def batches(sources: Sources, options: ReadOptions, workers: int | None = None) -> Iterator[Batch]:
    """Like `stream`, for sources of both kinds."""
    places, rest = locate_all(sources), Batch.cat([])
    picked = find([place for place in places if isinstance(place, Pick)], options)
    for _, run in groupby(places, type):
        alike = list(run)
        if paths := [place for place in alike if isinstance(place, Path)]:
            yield from stream(discover(paths, options, rest.passed_over), options, workers)
        else:
            yield collate(
                f.found for place in alike if isinstance(place, Pick) for f in picked[place]
            )
    if rest.passed_over:
        yield rest


def findings(sources: Sources, options: ReadOptions) -> Iterator[Finding]:
    """Everything that the sources name, one by one and not yet traced."""
    for place in locate_all(sources):
        if isinstance(place, Pick):
            yield from find([place], options)[place]
        else:
            yield from (
                found for entry in discover(place, options) for found in _read(entry, options)
            )


def find(picks: Sequence[Pick], options: ReadOptions) -> dict[Pick, list[Finding]]:
    """What each names: a shape, or all the parts of one. A file is read once for all its picks."""
    found: dict[Pick, list[Finding]] = {}
    for wanted in _by_file(picks):
        found |= _find_in_file(wanted, options)
    for pick in picks:
        if pick not in found:
            raise _absent(pick, options)
    return found


def digests(picks: Sequence[Pick], options: ReadOptions) -> dict[Pick, int | None]:
    """Of the file, or the archive's member, in which each lies."""
    found = {}
    for wanted in _by_file(picks):
        entries = {e.name: e for e in _entries_of(wanted, options) if isinstance(e, Entry)}
        digest = cache(lambda name, entries=entries: entries[name].content_digest())
        for pick in wanted:
            found[pick] = next((digest(name) for name in pick.heads if name in entries), None)
    return found


def _by_file(picks: Sequence[Pick]) -> list[list[Pick]]:
    groups = defaultdict(list)
    for pick in dict.fromkeys(picks):
        groups[pick.path].append(pick)
    return list(groups.values())


def _entries_of(picks: list[Pick], options: ReadOptions) -> list[Entry | Skipped]:
    """The entries of one file that may hold these picks: of an archive, the members they name."""
    heads = {head for pick in picks for head in pick.heads}
    listed = discover(picks[0].path, options)
    return [e for e in listed if (e.name if isinstance(e, Entry) else e.id) in heads]


def _find_in_file(picks: list[Pick], options: ReadOptions) -> dict[Pick, list[Finding]]:
    wanted = {id for pick in picks for id in pick.ids}
    parents = {_parent(id) for id in wanted}
    exact: dict[str, list[Finding]] = {}
    parts, uncut = defaultdict(list), set()
    for finding in chain.from_iterable(_read(e, options) for e in _entries_of(picks, options)):
        *wholes, id = _heads(str(finding.found.id))
        for whole in wanted.intersection(wholes):
            parts[whole].append(finding)
        if id in parents:
            uncut.add(id)
        if id in wanted:
            exact[id] = [finding]
            if len(exact) >= len(picks) and all(exact.keys() & set(pick.ids) for pick in picks):
                break
    named = parts | exact
    found = {pick: named[id] for pick in picks for id in reversed(pick.ids) if id in named}
    # Where `a.png` is one shape, `a.png#2` can only be its second part.
    inside = [p for p in picks if p not in found and not uncut.isdisjoint(map(_parent, p.ids))]
    if inside and options.objects == "auto":
        found |= _find_in_file(inside, replace(options, objects="each"))
    return found


def _parent(id: str) -> str:
    return id.rpartition("#")[0]


def _read(entry: Entry | Skipped, options: ReadOptions) -> Iterator[Finding]:
    own = entry if isinstance(entry, Entry) else None
    return (Finding(own, found, options) for found in read_all([entry], options))


def _heads(id: str) -> list[str]:
    """`a.tif#0#5` is a part of `a.tif#0`, and of `a.tif`."""
    return [id[: mark.start()] for mark in re.finditer("#", id)] + [id]


def _absent(pick: Pick, options: ReadOptions) -> InputError:
    entries = _entries_of([pick], options) or discover(pick.path, options)
    first = next((f.found for entry in entries for f in _read(entry, options)), None)
    if isinstance(first, Skipped) and first.id in pick.heads:
        return InputError(f"{first.id}: {first.reason}")
    example = f"; its first is {first.id!r}" if first else ""
    return InputError(
        f"{pick.path} holds no shape called {pick.rest[1:]!r} with these reading options{example}"
    )
