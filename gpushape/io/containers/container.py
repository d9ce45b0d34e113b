"""What folders and archives have in common. A location is a file's path within either."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import xxhash

from gpushape.errors import InputError
from gpushape.io.containers.copies import Copy
from gpushape.io.items import Skipped
from gpushape.io.names import is_clutter, printable


class Member(NamedTuple):
    name: str  # as it shows in ids
    location: str


class Status(NamedTuple):
    size: int
    stamp: str  # changes when the content does
    changed: float = 0  # when, by the file system's clock


class Container(ABC):
    has_samples = False  # whether files that share a stem are one sample, as in WebDataset

    @abstractmethod
    def members(self) -> Iterator[Member | Skipped]:
        """Its files but for clutter, sorted by name. A fault without an id is its own."""

    @abstractmethod
    def holds(self, location: str) -> bool: ...

    @abstractmethod
    def status(self, location: str) -> Status: ...

    @abstractmethod
    def open(self, location: str) -> IO[bytes]: ...

    @abstractmethod
    def folder_stamp(self, location: str) -> str:
        """Changes when any file directly in this folder does, if there is such a folder."""

    def digest(self, location: str) -> int:
        """A hash of a file's bytes."""
        state = xxhash.xxh3_64()
        with self.open(location) as file:
            while block := file.read(1 << 16):
                state.update(block)
        return state.intdigest()


class Archive(Container):
    suits_forks = False  # one that keeps its file open would share its offset with them

    @abstractmethod
    def __init__(self, path: str, copy: Copy | None) -> None: ...

    @staticmethod
    def make_copy(path: str) -> Copy | None:
        """A temporary file to read instead, if the archive cannot be read from any place."""
        return None

    def _expect(self, location: str) -> None:
        if not self.holds(location):
            raise InputError("its archive changed while it was being read")


def sorted_members(locations: Iterable[str]) -> Iterator[Member]:
    """An archive's files, in the order and under the names that its folder would give."""
    for location in sorted(locations, key=lambda location: location.split("/")):
        parts = [part for part in re.split(r"[/\\]", location) if part not in ("", ".")]
        if parts and not any(map(is_clutter, parts)):
            yield Member(printable("/".join(parts)), location)
