"""Where an index lives: in a folder, or in memory. Both offer the same few operations."""

import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, safe_open

from gpushape.errors import StorageError
from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.connections import Database, MemoryDatabase
from gpushape.index.storage.segment import Segment
from gpushape.index.storage.stored import Stored, damaged
from gpushape.outputs import CATALOGUE, LOCK, atomic_write, check_outside_indexes

if TYPE_CHECKING:
    from gpushape.methods import Model

_SEGMENT = re.compile(r"([0-9a-f]{32})\.safetensors|\.?[0-9a-f]+\.partial")


class Store(ABC):
    label: str
    database: Database | MemoryDatabase
    _model: tuple[object, "Model"] | None = None

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turns a failure of SQLite or of the file system into an error that names the index."""
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            raise StorageError(f"cannot use the index {self.label}: {error}") from error

    @contextmanager
    def connected(self, write: bool = False) -> Iterator[Catalogue]:
        with self.errors(), self.database.connection(write) as connection:
            yield Catalogue(connection)

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[Catalogue]:
        with self.connected(write) as catalogue, catalogue.transaction(write):
            yield catalogue

    def model(self, catalogue: Catalogue) -> "Model":
        """Loaded again only after an upgrade."""
        from gpushape.methods import Model

        known = self._model
        if known is None or known[0] != (catalogue.format(), catalogue.model_checksum()):
            model = Model.from_bytes(catalogue.model(self.label))
            known = self._model = (catalogue.format(), catalogue.model_checksum()), model
        return known[1]

    def exists(self) -> bool:
        with self.connected() as catalogue:
            return not catalogue.is_blank()

    def require(self) -> None:
        if not self.exists():
            raise StorageError(f"there is no index at {self.label}")

    @contextmanager
    def closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.database.close()
            raise

    def create(self, model: bytes) -> None:
        with self.lock(), self.connected(write=True) as catalogue:
            if catalogue.is_blank():  # unless another process was quicker
                catalogue.create(model)

    @abstractmethod
    def lock(self) -> AbstractContextManager[object]:
        """Admits one writer."""

    @abstractmethod
    def read(self, name: str) -> Segment:
        """A segment, which stays readable after its deletion."""

    @abstractmethod
    def write(self, name: str, stored: Stored) -> None: ...

    @abstractmethod
    def sweep(self, keep: Collection[str]) -> None:
        """Deletes the segments that were replaced, or never committed."""

    @abstractmethod
    def size(self) -> int: ...


class Folder(Store):
    """Segments that are `mapped` are read without a copy, but that takes torch."""

    database: Database

    def __init__(self, path: Path, mapped: bool = True) -> None:
        self._mapped = mapped
        self.path = path.absolute()
        self.label = str(path)
        self.database = Database(self.path / CATALOGUE)

    def exists(self) -> bool:
        """False for nothing, an empty folder, or what an interrupted creation left behind."""
        with self.errors():
            if not self.path.exists():
                return False
            if not self.path.is_dir():
                raise StorageError(f"{self.label} is a file, and an index is a folder")
            names = {file.name for file in self.path.iterdir()}
        if CATALOGUE in names and super().exists():
            return True
        if any(map(_SEGMENT.fullmatch, names)):
            raise damaged(f"the catalogue of {self.label}", "is missing or empty")
        if any(not name.startswith((CATALOGUE, LOCK, ".DS_Store")) for name in names):
            raise StorageError(
                f"{self.label} holds other files and is not a gpushape index; "
                "an index needs a new or empty folder"
            )
        return False

    def create(self, model: bytes) -> None:
        check_outside_indexes(self.path)
        with self.errors():
            self.path.mkdir(parents=True, exist_ok=True)
        super().create(model)

    @contextmanager
    def lock(self) -> Iterator[None]:
        with ExitStack() as stack:
            with self.errors():
                stack.enter_context(self.database.writer_lock(self.path / LOCK))
            yield

    def read(self, name: str) -> Segment:
        try:
            arrays = _OnDisk(self.path / f"{name}.safetensors", "pt" if self._mapped else "np")
            return Segment(name, Stored(dict(arrays) if self._mapped else arrays))
        except (OSError, RuntimeError, SafetensorError, TypeError, KeyError) as error:
            raise damaged(f"segment {name}", f"cannot be read ({error})") from error

    def write(self, name: str, stored: Stored) -> None:
        with atomic_write(self.path / f"{name}.safetensors") as file:
            file.writelines(stored.as_safetensors())

    def sweep(self, keep: Collection[str]) -> None:
        for file in self.path.iterdir():
            if (match := _SEGMENT.fullmatch(file.name)) and match[1] not in keep:
                with suppress(OSError):  # Windows keeps a mapped file; a later sweep gets it
                    file.unlink()

    def size(self) -> int:
        total = 0
        with self.errors():
            for file in self.path.iterdir():
                with suppress(FileNotFoundError):  # a writer has just swept it
                    total += file.stat().st_size
        return total


class _OnDisk(Mapping[str, np.ndarray]):
    """A file's arrays, each read when it is asked for. Unlike NumPy's maps, it holds no handle."""

    def __init__(self, path: Path, framework: str) -> None:
        self._file = safe_open(path, framework)
        self._names = self._file.keys()

    def __getitem__(self, name: str) -> np.ndarray:
        return np.asarray(self._file.get_tensor(name))

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Memory(Store):
    label = "in memory"
    database: MemoryDatabase

    def __init__(self) -> None:
        self.database = MemoryDatabase()
        self._segments: dict[str, Stored] = {}

    def transaction(self, write: bool = False) -> Any:
        return super().transaction(write) if write else self.connected()  # a view never changes

    def lock(self) -> AbstractContextManager[object]:
        return self.database.writer_lock()

    def read(self, name: str) -> Segment:
        if (stored := self._segments.get(name)) is None:
            raise damaged(f"segment {name}", "is gone")
        return Segment(name, stored)

    def write(self, name: str, stored: Stored) -> None:
        self._segments = self._segments | {name: stored}

    def sweep(self, keep: Collection[str]) -> None:
        self._segments = {name: self._segments[name] for name in keep}

    def size(self) -> int:
        return sum(a.nbytes for stored in self._segments.values() for a in stored.arrays.values())
