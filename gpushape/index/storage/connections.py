"""SQLite connections that threads can use side by side, and that a fork cannot spoil.

A child inherits SQLite's belief that it holds the parent's locks, but not the locks, and can then
undo the parent's commits. So a fork waits for the connections in use, and closes the idle ones.
"""

import concurrent.futures.thread  # noqa: F401 (its fork hook must take its lock after ours has run)
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote
from weakref import WeakSet

WAIT_SECONDS = 30.0


class Connection(sqlite3.Connection):
    def __init__(self, uri: str, timeout: float = WAIT_SECONDS) -> None:
        super().__init__(
            uri, timeout=timeout, isolation_level=None, check_same_thread=False, uri=True
        )
        self.turn = threading.RLock()  # threads that share it run one statement at a time


class Database:
    """A file. Each user gets a connection to itself, which is kept for the next."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._idle: list[Connection] | None = []

    @contextmanager
    def connection(self, write: bool) -> Iterator[Connection]:
        with _forks.held_back():
            with _forks.state:
                if self._idle is None:
                    raise sqlite3.ProgrammingError("it is closed")
                connection = self._idle.pop() if self._idle else None
            connection = connection or self._connect(write)
            try:
                yield connection
            finally:
                with _forks.state:
                    if self._idle is None:
                        connection.close()
                    else:
                        self._idle.append(connection)
                        _forks.databases.add(self)

    @contextmanager
    def writer_lock(self, file: Path) -> Iterator[None]:
        """An exclusive lock on another database, which dies with its process."""
        deadline = time.monotonic() + WAIT_SECONDS
        with _forks.held_back():
            lock = Connection(file_uri(file), timeout=0)
            _forks.locks.add(lock)
        try:
            while not _try_to_lock(lock):
                if time.monotonic() > deadline:
                    raise TimeoutError("another writer is using it; try again when that has ended")
                time.sleep(0.01)
            yield
        finally:
            with _forks.held_back(), closing(lock):
                _forks.locks.discard(lock)

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def close(self) -> None:
        with _forks.state:
            self.close_idle()
            self._idle = None

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Database, (self._file,)

    def _connect(self, write: bool) -> Connection:
        if _forks.spoiled:
            raise sqlite3.ProgrammingError("this process was forked inside a call on an index")
        # SQLite must create its log beside the file, which a read-only folder does not allow.
        frozen = not (os.access(self._file.parent, os.W_OK) or Path(f"{self._file}-wal").exists())
        mode = "immutable=1" if frozen else "mode=rwc" if write else "mode=rw"
        return Connection(f"{file_uri(self._file)}?{mode}")


class MemoryDatabase:
    """Readers share one connection. A writer that meets readers leaves it to them, and copies."""

    def __init__(self) -> None:
        self._current = Connection("file::memory:")
        self._readers: list[Connection] = []
        self._changing = threading.RLock()
        self._writers: dict[int, threading.Lock] = {}  # by process: a fork holds none

    @contextmanager
    def connection(self, write: bool) -> Iterator[Connection]:
        with _forks.held_back():
            with self._changing:
                if write:
                    yield self._unshared()
                    return
                self._readers.append(connection := self._current)
            try:
                yield connection
            finally:
                self._readers.remove(connection)

    def writer_lock(self) -> threading.Lock:
        return self._writers.setdefault(os.getpid(), threading.Lock())

    def close(self) -> None:
        self._current.close()

    def _unshared(self) -> Connection:
        if self._current in self._readers:
            with self._current.turn:
                self._current.backup(copy := Connection("file::memory:"))
            self._current = copy
        return self._current


def file_uri(file: Path) -> str:
    """With no host, which SQLite refuses: a Windows share becomes file:////server/share."""
    path = file.as_posix()
    return f"file://{'/' * (path[0] != '/')}{quote(os.fsencode(path), safe='/:')}"


def _try_to_lock(lock: Connection) -> bool:
    try:
        with _forks.held_back():
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


class _Forks:
    def __init__(self) -> None:
        self.state = threading.Condition()
        self.databases: WeakSet[Database] = WeakSet()
        self.locks: set[Connection] = set()
        self.spoiled = False
        self._users: list[int] = []  # the thread of each connection in use
        self._waiting = 0

    @contextmanager
    def held_back(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self.state:
            while self._waiting and thread not in self._users:
                self.state.wait()
            self._users.append(thread)
        try:
            yield
        finally:
            with self.state:
                self._users.remove(thread)
                if self._waiting:
                    self.state.notify_all()

    def before(self) -> None:
        self.state.acquire()
        self._waiting += 1
        try:
            self.state.wait_for(lambda: set(self._users) <= {threading.get_ident()})
        finally:
            self._waiting -= 1
        for database in self.databases:
            database.close_idle()

    def in_parent(self) -> None:
        self.state.notify_all()
        self.state.release()

    def in_child(self) -> None:
        self.spoiled |= bool(self._users)
        self.state, self._waiting = threading.Condition(), 0
        while self.locks:  # these hold no data, so closing them here only forgets them
            self.locks.pop().close()


_forks = _Forks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_forks.before, after_in_parent=_forks.in_parent, after_in_child=_forks.in_child
    )
