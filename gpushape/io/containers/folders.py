"""Folders, whose locations are ordinary paths."""

import os
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from typing import IO

import xxhash

from gpushape.io.containers.container import Container, Member, Status
from gpushape.io.faults import explain
from gpushape.io.items import Skipped
from gpushape.io.names import is_clutter, printable


class Folder(Container):
    def __init__(self, path: str) -> None:
        self._path = path

    def members(self) -> Iterator[Member | Skipped]:
        return _walk(self._path, "", frozenset())

    def holds(self, location: str) -> bool:
        return os.access(location, os.F_OK)

    def status(self, location: str) -> Status:
        status = os.stat(location)  # noqa: PTH116 (making a Path is slow)
        # Programs can set the modification time back, but not the time of the last change.
        stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        return Status(status.st_size, stamp, status.st_ctime)

    def open(self, location: str) -> IO[bytes]:
        return open(location, "rb")  # noqa: PTH123

    def folder_stamp(self, location: str) -> str:
        state = xxhash.xxh3_64()
        with suppress(OSError), os.scandir(location) as listing:
            for path in sorted(child.path for child in listing if child.is_file()):
                state.update(self.status(path).stamp.encode())
        return state.hexdigest()


def _walk(path: str, prefix: str, ancestors: frozenset[str]) -> Iterator[Member | Skipped]:
    if (real := os.path.realpath(path)) in ancestors:  # a link that leads back up
        return
    try:
        with os.scandir(path) as listing:
            children = sorted(listing, key=attrgetter("name"))
    except OSError as error:
        yield Skipped(prefix or path, explain(error))
        return
    for child in children:
        if is_clutter(child.name):
            continue
        name = prefix + printable(child.name)
        try:
            if child.is_dir():
                yield from _walk(child.path, f"{name}/", ancestors | {real})
            elif child.is_file() or not os.access(child, os.F_OK):  # a pipe would never end
                yield Member(name, child.path)
        except OSError as error:
            yield Skipped(name, explain(error))
