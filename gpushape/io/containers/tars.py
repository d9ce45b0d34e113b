"""Tar archives. A compressed one is unpacked once, to a temporary file that all workers read."""

import io
import os
import posixpath
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from gpushape.errors import InputError
from gpushape.io.containers.container import Archive, Member, Status, sorted_members
from gpushape.io.containers.copies import Copy
from gpushape.io.containers.folders import Folder
from gpushape.io.containers.tar_headers import headers
from gpushape.io.items import Skipped
from gpushape.io.limits import MAX_MEMBER_BYTES, MAX_MEMBERS, check_limit

_BLOCK = 1 << 20


class _Span(NamedTuple):
    start: int | None  # None for a sparse file, whose bytes do not lie in a row
    size: int


class Tar(Archive):
    has_samples = True
    suits_forks = True

    def __init__(self, path: str, copy: Copy | None) -> None:
        # A tar keeps no checksums, and its dates are often all alike: any change may be anywhere.
        self._status = Folder(path).status(path)
        self._copy = copy if copy and copy.exists() else self.make_copy(path)
        self._path = self._copy.path if self._copy else path
        self._spans: dict[str, _Span] = {}
        self._is_whole = self._list()

    @staticmethod
    def make_copy(path: str) -> Copy | None:
        with _opened(path) as archive:
            if isinstance(packed := archive.fileobj, io.BufferedReader) or packed is None:
                return None
            packed.seek(0)
            return Copy.of(cast(IO[bytes], packed))

    def members(self) -> Iterator[Member | Skipped]:
        yield from sorted_members(self._spans)
        if not self._is_whole:
            yield Skipped("", f"it is cut off or damaged after {len(self._spans):,} files")

    def holds(self, location: str) -> bool:
        return location in self._spans

    def status(self, location: str) -> Status:
        return self._status._replace(size=self._span(location).size)

    def open(self, location: str) -> IO[bytes]:
        start, size = self._span(location)
        check_limit(size, MAX_MEMBER_BYTES, "bytes unpacked")
        if start is None:
            raise InputError("it is stored as a sparse file; unpack the archive first")
        if size <= _BLOCK:
            with io.FileIO(self._path) as file:
                file.seek(start)
                return io.BytesIO(file.read(size))
        return io.BufferedReader(_Window(self._path, start, size))

    def folder_stamp(self, location: str) -> str:
        return self._status.stamp

    def _span(self, location: str) -> _Span:
        self._expect(location)
        return self._spans[location]

    def _list(self) -> bool:
        """Finds the files, and returns whether the mark that ends an archive follows them."""
        links, length = {}, Path(self._path).stat().st_size
        with _opened(self._path) as archive:
            try:
                for given, start, size, link in headers(archive):
                    if archive.offset > length:
                        break
                    name = posixpath.normpath(given)
                    if size is not None:
                        self._spans[name] = _Span(start, size)
                    elif link:
                        folder = posixpath.dirname(name) if link.issym() else ""
                        links[name] = posixpath.normpath(posixpath.join(folder, link.linkname))
                    check_limit(len(self._spans) + len(links), MAX_MEMBERS, "files")
            except tarfile.ReadError:
                pass  # what follows is then no mark
            self._spans |= {name: self._spans[to] for name, to in links.items() if self.holds(to)}
            with _Window(self._path, archive.offset, _BLOCK) as rest:
                return set(rest.readall()) == {0}


def _opened(path: str) -> tarfile.TarFile:
    try:
        return tarfile.open(path)
    except tarfile.ReadError:
        raise InputError("it is not a tar archive") from None


class _Window(io.RawIOBase):
    """Some bytes of a file, as a file of their own. Unlike tarfile's, it shares no offset."""

    def __init__(self, path: str, start: int, size: int) -> None:
        self._file, self._start, self._size = io.FileIO(path), start, size
        self._file.seek(start)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = self._start + self._size - self._file.tell()
        return self._file.readinto(memoryview(buffer)[: max(left, 0)]) or 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = (0, self._file.tell() - self._start, self._size)[whence]
        return self._file.seek(self._start + max(origin + offset, 0)) - self._start

    def close(self) -> None:
        self._file.close()
        super().close()
