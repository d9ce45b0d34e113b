"""Writing a file: it appears whole or not at all, and never over an input or inside an index."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from gpushape.errors import InputError, StorageError

PathLike = str | os.PathLike[str]

CATALOGUE = "catalogue.sqlite"
LOCK = "writer.lock"


def check_output(path: PathLike, *suffixes: str, inputs: Iterable[PathLike] = ()) -> Path:
    """The file to write, with links followed. `inputs` is drawn on only if the file exists."""
    target = Path(path).expanduser().resolve()
    if suffixes and Path(path).suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}: the name must end in {' or '.join(suffixes)}")
    check_outside_indexes(path)
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is missing or read-only")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is a folder or a device")
    if target.exists() and any(same_file(target, source) for source in inputs):
        raise InputError(f"cannot write {path}: it is one of the inputs")
    return target


def is_index(path: PathLike) -> bool:
    folder = Path(path).expanduser()
    marks = chain(folder.glob(LOCK), folder.glob("*.safetensors"))
    return os.access(folder / CATALOGUE, os.F_OK) and any(marks)


def check_outside_indexes(path: PathLike) -> None:
    for folder in Path(path).expanduser().resolve().parents:
        if is_index(folder):
            raise InputError(f"cannot write {path}: it is inside the index {folder}")


def same_file(first: PathLike, second: PathLike) -> bool:
    with suppress(OSError):
        return first == second or Path(first).samefile(second)
    return False


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended and it is safe on disk."""
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            with suppress(FileNotFoundError):
                partial.chmod(path.stat().st_mode)  # a private file stays private
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        if os.name == "posix":  # the new name must survive a power cut too
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)
