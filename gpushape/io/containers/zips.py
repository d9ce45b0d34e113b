"""Zip archives."""

import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import IO
from zipfile import ZipFile, ZipInfo

import xxhash

from gpushape.errors import InputError
from gpushape.io.containers.container import Archive, Member, Status, sorted_members
from gpushape.io.containers.copies import Copy
from gpushape.io.limits import MAX_ARCHIVE_BYTES, MAX_MEMBER_BYTES, check_limit


class Zip(Archive):
    def __init__(self, path: str, copy: Copy | None) -> None:
        try:  # macOS and Linux write UTF-8 names without the flag that says so
            self._file = ZipFile(path, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            self._file = ZipFile(path)

    def members(self) -> Iterator[Member]:
        files = [info for info in self._file.infolist() if not info.filename.endswith(("/", "\\"))]
        check_limit(sum(info.file_size for info in files), MAX_ARCHIVE_BYTES, "bytes unpacked")
        return sorted_members(dict.fromkeys(info.filename for info in files))

    def holds(self, location: str) -> bool:
        return location in self._file.NameToInfo

    def status(self, location: str) -> Status:
        info = self._info(location)
        return Status(info.file_size, f"{info.file_size}:{info.CRC}")

    def open(self, location: str) -> IO[bytes]:
        info = self._info(location)
        check_limit(info.file_size, MAX_MEMBER_BYTES, "bytes unpacked")
        if info.flag_bits & 1:
            raise InputError("it is encrypted; unpack the archive first")
        return self._file.open(info)

    def folder_stamp(self, location: str) -> str:
        return str(self._folder_checksums.get(location, 0))

    def digest(self, location: str) -> int:
        return xxhash.xxh3_64_intdigest(self.status(location).stamp.encode())

    @cached_property
    def _folder_checksums(self) -> dict[str, int]:
        checksums: dict[str, int] = {}
        for info in self._file.infolist():
            folder = info.filename.rpartition("/")[0]
            checksums[folder] = zlib.crc32(
                f"{info.filename}:{info.CRC}".encode(), checksums.get(folder, 0)
            )
        return checksums

    def _info(self, location: str) -> ZipInfo:
        self._expect(location)
        return self._file.getinfo(location)
