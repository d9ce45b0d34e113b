"""Lists a tar archive. No worker can start until it is listed, and tarfile takes long over it."""

import os
import re
import tarfile
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

_BLOCK = tarfile.BLOCKSIZE
# A short name without a prefix, the size, the checksum, and the kind: a file, or a pax extension.
_USUAL = re.compile(
    rb"(?=([^\0]{1,99})\0).{124}([0-7]{11})[\0 ].{12}([0-7]{6})\0 ([0x]).{100}ustar.{83}\0",
    re.DOTALL,
)
_ONLY_TIMES = re.compile(rb"(\d+ [acm]time=[\d.]+\n)+")


class Header(NamedTuple):
    name: str
    start: int | None = None  # of a file's bytes; None if it is sparse, as they are not in a row
    size: int | None = None  # None for anything but a file
    link: tarfile.TarInfo | None = None


def headers(archive: tarfile.TarFile) -> Iterator[Header]:
    """Leaves `archive.offset` past each one's content. Only unusual ones go through tarfile."""
    if (info := archive.next()) is None:  # it was read on opening
        return
    yield _of(info)
    while True:
        found = None if archive.pax_headers else _usual(archive.fileobj, archive.offset)  # type: ignore[arg-type]
        if found:
            name, start, size = found
            archive.offset = start + size + -size % _BLOCK
            yield Header(name, start, size)
        elif info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            yield _of(info)
        else:
            return


def _usual(file: IO[bytes], offset: int, may_extend: bool = True) -> tuple[str, int, int] | None:
    file.seek(offset)
    if not (fields := _USUAL.match(block := file.read(_BLOCK))) or len(block) < _BLOCK:
        return None
    name, size, checksum, kind = fields[1], int(fields[2], 8), fields[3], fields[4]
    total = zlib.adler32(block, 0) & 0xFFFF  # the bytes' sum, quickly; tarfile gets any that wraps
    if total - sum(checksum) + 7 * ord(" ") != int(checksum, 8):
        return None
    if kind == b"0":
        return os.fsdecode(name), offset + _BLOCK, size
    is_idle = may_extend and size <= _BLOCK and _ONLY_TIMES.fullmatch(file.read(size))
    return _usual(file, offset + 2 * _BLOCK, may_extend=False) if is_idle else None


def _of(info: tarfile.TarInfo) -> Header:
    if info.isfile():
        return Header(info.name, None if info.sparse else info.offset_data, info.size)
    return Header(info.name, link=info if info.islnk() or info.issym() else None)
