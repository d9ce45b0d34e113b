"""From sources to entries, without opening any file but archives."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import astuple
from functools import lru_cache
from pathlib import Path

from gpushape.errors import InputError
from gpushape.io.containers import ARCHIVES, archive_at
from gpushape.io.containers.container import Container
from gpushape.io.containers.folders import Folder
from gpushape.io.entries import Entry
from gpushape.io.faults import FILE_FAULTS, explain
from gpushape.io.items import Skipped
from gpushape.io.names import printable, suffix_of
from gpushape.io.readers import BY_SUFFIX, COMPANION_SUFFIXES, UNSUPPORTED
from gpushape.io.samples import with_sidecars
from gpushape.options import DEFAULT_OPTIONS, ReadOptions
from gpushape.outputs import PathLike

Sources = PathLike | Iterable[PathLike]
Found = Iterator[Entry | Skipped]

_RULES = 3  # raise it when a file may read differently, so that indexes read theirs once more
_NOTICED = {*BY_SUFFIX, *ARCHIVES, *UNSUPPORTED} - {""}


def discover(
    sources: Sources,
    options: ReadOptions = DEFAULT_OPTIONS,
    passed_over: Counter[str] | None = None,
) -> Found:
    """Lists what there is to read, lazily, source by source and sorted by name.

    Args:
        passed_over: Counts the files that no reader takes, by suffix, as they are met.

    Raises:
        InputError: At once, if a source does not exist.
    """
    return expanded(files_in(sources), options, passed_over)


def as_paths(sources: Sources) -> list[Path]:
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    paths = [Path(source).expanduser() for source in listed]
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            raise InputError(f"{path}: no such file or folder")
    return paths


def files_in(sources: Sources) -> Found:
    """The files on disk, whatever they hold."""
    # Links to a source's folder are followed, so that every spelling gives the same paths.
    real = lru_cache(maxsize=64)(os.path.realpath)

    def files(path: Path) -> Found:
        if path.is_dir():
            return _members(Entry("", real(path), "", 0, real(path)), Folder(real(path)), "")
        folder, name = os.path.split(path)  # a Path's own methods are slow
        root = real(folder)
        size, stamp, changed = Folder(root).status(location := os.path.join(root, name))  # noqa: PTH118
        return iter([Entry(printable(name), location, stamp, size, root, changed, True)])

    return (found for path in as_paths(sources) for found in files(path))


def may_hold_shapes(sources: Sources, passed_over: Counter[str]) -> bool:
    """Whether `discover` might find anything. Archives are not opened, which may take long."""
    return any(
        isinstance(file, Skipped)
        or suffix_of(file.name) in ARCHIVES
        or any(expanded([file], DEFAULT_OPTIONS, passed_over))
        for file in files_in(sources)
    )


def expanded(
    files: Iterable[Entry | Skipped], options: ReadOptions, passed_over: Counter[str] | None = None
) -> Found:
    """The files that are worth reading, with each archive's members in its place."""
    settings = ":".join(map(str, (_RULES, *astuple(options))))
    for file in files:
        if isinstance(file, Skipped):
            yield file
            continue
        suffix = suffix_of(file.name)
        try:
            if suffix in UNSUPPORTED:
                raise InputError(f".{suffix} files are not supported")
            if suffix in ARCHIVES:
                yield from expanded(_archived(file), options, passed_over)
            elif suffix in _NOTICED or file.is_source:
                others = [r.companions(file) for r in BY_SUFFIX.get(suffix, ()) if r.companions]
                yield file._replace(stamp=":".join([file.stamp, *others, settings]))
            elif passed_over is not None and suffix not in COMPANION_SUFFIXES:
                passed_over[suffix and f".{suffix}"] += 1
        except FILE_FAULTS as error:
            yield Skipped(file.name, explain(error))


def _archived(file: Entry) -> Found:
    if file.member is not None:
        raise InputError("an archive inside an archive; unpack the outer one")
    copy = ARCHIVES[suffix_of(file.name)].make_copy(file.path)
    archive = archive_at(file.path, copy)
    root, prefix = (file.path, "") if file.is_source else (file.root, f"{file.name}/")
    members = _members(file._replace(root=root, copy=copy), archive, prefix)
    return with_sidecars(members) if archive.has_samples else members


def _members(holder: Entry, container: Container, prefix: str) -> Found:
    for member in container.members():
        if isinstance(member, Skipped):
            yield member._replace(id=member.id or holder.name)
            continue
        name, location = prefix + member.name, member.location
        path, inside = (
            (location, None) if isinstance(container, Folder) else (holder.path, location)
        )
        try:
            size, stamp, changed = container.status(location)
        except OSError as error:
            yield from [Skipped(name, explain(error))] * (suffix_of(name) in _NOTICED)
        else:
            yield Entry(name, path, stamp, size, holder.root, changed, False, inside, holder.copy)
