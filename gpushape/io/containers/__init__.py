"""What holds files: one module a kind, and one row for each archive's suffix in `ARCHIVES`."""

import os
from functools import lru_cache

from gpushape.io.containers.container import Archive
from gpushape.io.containers.copies import Copy
from gpushape.io.containers.tars import Tar
from gpushape.io.containers.zips import Zip
from gpushape.io.names import suffix_of

ARCHIVES: dict[str, type[Archive]] = {
    "zip": Zip,
    **dict.fromkeys(("tar", "tar.gz", "tgz", "tar.bz2", "tar.xz"), Tar),
}


def archive_at(path: str, copy: Copy | None) -> Archive:
    """Each process lists an archive once, unless it inherits the list."""
    status = os.stat(path)  # noqa: PTH116 (making a Path is slow)
    kind = ARCHIVES[suffix_of(path)]
    process = 0 if kind.suits_forks else os.getpid()
    return _listed(kind, path, copy, (process, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=2)
def _listed(kind: type[Archive], path: str, copy: Copy | None, version: tuple[int, ...]) -> Archive:
    return kind(path, copy)
