"""Where an index lives: in a folder, or in memory. Both offer the same few operations."""

import os
import re
import sqlite3
import threading
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import save
from safetensors.torch import load_file

from gpushape.errors import StorageError
from gpushape.index.catalogue import WAIT_SECONDS, Catalogue, storage_errors
from gpushape.index.segment import Columns, Segment, damaged

CATALOGUE = "catalogue.sqlite"
LOCK = "writer.lock"
SEGMENT = re.compile(r"([0-9a-f]{32})\.(safetensors|partial)")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.label = str(path)

    def connect(self) -> Catalogue:
        file = self.path / CATALOGUE
        # SQLite must create its log beside the file, which a read-only folder does not allow.
        frozen = not os.access(self.path, os.W_OK) and not Path(f"{file}-wal").exists()
        return Catalogue(file.as_uri() + ("?immutable=1" if frozen else ""), self.label)

    @contextmanager
    def connected(self) -> Iterator[Catalogue]:
        with closing(self.connect()) as catalogue:
            catalogue.run("PRAGMA synchronous = FULL")
            yield catalogue

    def exists(self) -> bool:
        """False for nothing, an empty folder, or what an interrupted creation left behind."""
        with storage_errors(self.label):
            if not self.path.exists():
                return False
            if not self.path.is_dir():
                raise StorageError(f"{self.label} is a file, and an index is a folder")
            names = {file.name for file in self.path.iterdir()}
        if CATALOGUE in names:
            with closing(self.connect()) as catalogue:
                if not catalogue.is_blank():
                    return True
        if any(map(SEGMENT.fullmatch, names)):
            raise damaged(f"the catalogue of {self.label}", "is missing or empty")
        if any(not name.startswith((CATALOGUE, LOCK, ".DS_Store")) for name in names):
            raise StorageError(
                f"{self.label} holds other files and is not a gpushape index; "
                "an index needs a new or empty folder"
            )
        return False

    def create(self, model: bytes) -> None:
        with storage_errors(self.label):
            self.path.mkdir(parents=True, exist_ok=True)
        with self.lock(), self.connected() as catalogue:
            if catalogue.is_blank():  # unless another process was quicker
                catalogue.create(model)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Admits one writer. SQLite's lock dies with its process, and forks do not inherit it."""
        with storage_errors(self.label):
            connection = sqlite3.connect(self.path / LOCK, WAIT_SECONDS, isolation_level=None)
        with closing(connection):
            try:
                connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
                why = "another writer is using it; try again when that has finished"
                raise StorageError(
                    f"cannot write to the index {self.label}: {why if busy else error}"
                ) from error
            yield

    def read(self, name: str) -> Segment:
        """Maps the file, which keeps no handle open and stays readable after its deletion."""
        try:
            tensors = load_file(self.path / f"{name}.safetensors")
            return Segment(name, Columns(**{key: t.numpy() for key, t in tensors.items()}))
        except (OSError, RuntimeError, SafetensorError, TypeError) as error:
            raise damaged(f"segment {name}", f"cannot be read ({error})") from error

    def write(self, name: str, columns: Columns) -> None:
        """Returns once the segment would survive a power cut."""
        partial = self.path / f"{name}.partial"
        with storage_errors(self.label):
            try:
                with partial.open("wb") as file:
                    file.write(save(vars(columns)))
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(partial.with_suffix(".safetensors"))
            finally:
                partial.unlink(missing_ok=True)
            if os.name == "posix":
                folder = os.open(self.path, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)

    def sweep(self, keep: Collection[str]) -> None:
        """Deletes the segments that were replaced, or never committed."""
        for file in self.path.iterdir():
            match = SEGMENT.fullmatch(file.name)
            if match and (match[1] not in keep or match[2] == "partial"):
                with suppress(OSError):  # Windows keeps a mapped file; a later sweep gets it
                    file.unlink()

    def size(self) -> int:
        with storage_errors(self.label):
            return sum(file.stat().st_size for file in self.path.iterdir())


class Memory:
    label = "in memory"

    def __init__(self) -> None:
        self._catalogue = Catalogue("file::memory:", self.label)
        self._segments: dict[str, Columns] = {}
        self._lock = threading.Lock()

    def connect(self) -> Catalogue:
        return self._catalogue

    def connected(self) -> AbstractContextManager[Catalogue]:
        return nullcontext(self._catalogue)

    def exists(self) -> bool:
        return not self._catalogue.is_blank()

    def create(self, model: bytes) -> None:
        self._catalogue.create(model)

    def lock(self) -> AbstractContextManager[object]:
        return self._lock

    def read(self, name: str) -> Segment:
        return Segment(name, self._segments[name])

    def write(self, name: str, columns: Columns) -> None:
        self._segments[name] = columns

    def sweep(self, keep: Collection[str]) -> None:
        self._segments = {name: self._segments[name] for name in keep}

    def size(self) -> int:
        return sum(c.nbytes for columns in self._segments.values() for c in vars(columns).values())


Store = Folder | Memory
