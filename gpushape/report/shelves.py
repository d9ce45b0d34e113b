"""The pictures of one data set, in a folder or an archive. No name leads out of either."""

import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO

from gpushape.io.containers import archive_at
from gpushape.io.containers.container import Member
from gpushape.io.names import is_clutter, suffix_of
from gpushape.io.pictures.decoding import SUFFIXES

Place = PurePosixPath  # relative to the shelf


class Shelf(ABC):
    def __init__(self) -> None:
        self._listed: dict[Place, dict[str, list[Place]]] = {}

    def pictures(self, folder: Place, stem: str) -> list[Place]:
        """The pictures in a folder that have this name before their suffix."""
        if folder not in self._listed:
            self._listed[folder] = {}
            for name in sorted(self._names(folder)):
                if suffix_of(name) in SUFFIXES and not is_clutter(name):
                    self._listed[folder].setdefault(name.rpartition(".")[0], []).append(
                        folder / name
                    )
        return self._listed[folder].get(stem, [])

    @abstractmethod
    def open(self, place: Place) -> IO[bytes]: ...

    @abstractmethod
    def _names(self, folder: Place) -> Iterable[str]: ...


class FolderShelf(Shelf):
    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = root.resolve()

    def open(self, place: Place) -> IO[bytes]:
        return self._inside(place).open("rb")

    def _names(self, folder: Place) -> Iterable[str]:
        with suppress(OSError, ValueError), os.scandir(self._inside(folder)) as listing:
            return [child.name for child in listing if child.is_file()]
        return []

    def _inside(self, place: Place) -> Path:
        """A link that comes with a data set could lead to any of the user's files."""
        if not (real := Path(os.path.realpath(self._root / place))).is_relative_to(self._root):
            raise FileNotFoundError(place)
        return real


class ArchiveShelf(Shelf):
    def __init__(self, path: str) -> None:
        super().__init__()
        self._archive = archive_at(path, None)
        self._locations: dict[Place, dict[str, str]] = defaultdict(dict)
        for member in self._archive.members():
            if isinstance(member, Member):
                place = Place(member.name)
                self._locations[place.parent][place.name] = member.location

    def open(self, place: Place) -> IO[bytes]:
        return self._archive.open(self._locations[place.parent].get(place.name, ""))

    def _names(self, folder: Place) -> Iterable[str]:
        return self._locations.get(folder, ())
