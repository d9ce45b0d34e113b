"""From sources to entries, without opening any file but archives."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from zipfile import ZipFile

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.items import Skipped
from gpushape.io.limits import MAX_ARCHIVE_BYTES, check_limit
from gpushape.io.readers import BY_SUFFIX
from gpushape.io.reading import FILE_FAULTS, explain, suffix_of
from gpushape.options import DEFAULT_OPTIONS, ReadOptions
from gpushape.outputs import PathLike

Sources = PathLike | Iterable[PathLike]

_CLUTTER = re.compile(
    r"\.|~\$|(__MACOSX|@eaDir)$|(readme|licen[cs]e|copying|changelog|classes)(\.\w+)?\.txt$",
    re.IGNORECASE,
)
# Files that hold shapes in a form that has no reader are worth a word; other files are not.
_UNSUPPORTED = {"avif", "dcm", "dxf", "eps", "gpkg", "heic", "jp2", "psd", "roi", "shp", "svg"}
_NOTICED = {*BY_SUFFIX, *_UNSUPPORTED, "zip"} - {""}


def discover(sources: Sources, options: ReadOptions = DEFAULT_OPTIONS) -> Iterator[Entry | Skipped]:
    """Lists what there is to read, lazily, source by source and sorted by name.

    Raises:
        InputError: At once, if a source does not exist.
    """
    settings = ":".join(map(str, astuple(options)))
    real = lru_cache(maxsize=64)(os.path.realpath)
    return (found for path in as_paths(sources) for found in _source(path, real, settings))


def as_paths(sources: Sources) -> list[Path]:
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    paths = [Path(source).expanduser() for source in listed]
    for path in paths:
        if not (path.is_dir() or path.is_file()):
            raise InputError(f"{path}: no such file or folder")
    return paths


def _source(path: Path, real: Callable[[Path], str], settings: str) -> Iterator[Entry | Skipped]:
    """Links to a source's folder are followed, so that every spelling gives the same paths."""
    if path.is_dir():
        return _folder(real(path), real(path), "", settings, frozenset())
    root = real(path.parent)
    entry = _entry(printable(path.name), str(Path(root, path.name)), root, path.stat(), settings)
    return _expand(entry._replace(is_source=True), settings, prefix="")


def _folder(
    root: str, path: str, prefix: str, settings: str, ancestors: frozenset[str]
) -> Iterator[Entry | Skipped]:
    if (real := os.path.realpath(path)) in ancestors:  # a link that leads back up
        return
    try:
        with os.scandir(path) as listing:
            children = sorted(listing, key=attrgetter("name"))
    except OSError as error:
        yield Skipped(prefix or path, explain(error))
        return
    for child in children:
        if _CLUTTER.match(child.name):
            continue
        name = prefix + printable(child.name)
        try:
            if child.is_dir():
                yield from _folder(root, child.path, f"{name}/", settings, ancestors | {real})
            elif suffix_of(name) in _NOTICED:
                entry = _entry(name, child.path, root, child.stat(), settings)
                if child.is_file():  # reading a pipe would never end
                    yield from _expand(entry, settings, prefix=f"{name}/")
        except OSError as error:
            yield Skipped(name, explain(error))


def _entry(name: str, path: str, root: str, status: os.stat_result, settings: str) -> Entry:
    # Programs can set the modification time back, but not the time of the last change.
    stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{settings}"
    return Entry(name, path, stamp, status.st_size, root, status.st_ctime)


def _expand(entry: Entry, settings: str, prefix: str) -> Iterator[Entry | Skipped]:
    """The entries of one file. An archive's members are named `prefix` + their path."""
    suffix = suffix_of(entry.name)
    try:
        if suffix in _UNSUPPORTED:
            raise InputError(f".{suffix} files are not supported")
        if suffix == "zip":
            yield from _archive(entry, settings, prefix)
        else:
            yield entry
    except FILE_FAULTS as error:
        yield Skipped(entry.name, explain(error))


def _archive(entry: Entry, settings: str, prefix: str) -> Iterator[Entry | Skipped]:
    if entry.member is not None:
        raise InputError("an archive inside an archive; unpack the outer one")
    with ZipFile(entry.path) as archive:
        members = sorted(archive.NameToInfo.values(), key=lambda info: info.filename.split("/"))
    check_limit(sum(info.file_size for info in members), MAX_ARCHIVE_BYTES, "bytes unpacked")
    for info in members:
        parts = [part for part in re.split(r"[/\\]", info.filename) if part not in ("", ".")]
        if suffix_of(info.filename) in _NOTICED and not any(map(_CLUTTER.match, parts)):
            stamp = f"{info.file_size}:{info.CRC}:{settings}"
            name = prefix + "/".join(parts)
            root = entry.path if entry.is_source else entry.root
            member = Entry(name, entry.path, stamp, info.file_size, root, member=info.filename)
            yield from _expand(member, settings, prefix)


def printable(name: str) -> str:
    """Spells out the bytes of a file name that are not UTF-8, so that ids can be stored."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
