"""What goes wrong with files, and how to say it."""

import lzma
import zlib
from tarfile import TarError
from zipfile import BadZipFile

from gpushape.errors import InputError

# zipfile raises the last two for a cut-off member and for a compression that it lacks.
FILE_FAULTS = (
    InputError,
    OSError,
    BadZipFile,
    TarError,
    zlib.error,
    lzma.LZMAError,
    UnicodeDecodeError,
    EOFError,
    NotImplementedError,
)


def explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8 text; save it as UTF-8"
    return f"it cannot be read: {getattr(error, 'strerror', None) or str(error) or 'it ends early'}"
