"""What the name of a file says about it."""

import os
import re
from functools import lru_cache

MASK_NAME = re.compile(
    r"mask(?!ed)|seg|label|annot|matte|silhouette|trimap|alpha|truth|(?<![a-z])gt(?![a-z])",
    re.IGNORECASE,
)

_SUFFIX = re.compile(r"\.([^./\\]+(\.(gz|bz2|xz|zst))?)$")
_CLUTTER = re.compile(
    r"\.|~\$|(__MACOSX|@eaDir|data\.yaml|metadata\.jsonl)$"
    r"|(readme|licen[cs]e|copying|changelog|classes)(\.\w+)?\.txt$",
    re.IGNORECASE,
)


@lru_cache(maxsize=16)  # a file's is asked for several times in a row
def suffix_of(name: str) -> str:
    """In lower case and without its dot: `png`, or `csv.gz` for a file that is compressed."""
    return found[1] if (found := _SUFFIX.search(name.rpartition("/")[2].lower())) else ""


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or is a note that comes with a data set."""
    return _CLUTTER.match(name) is not None


def printable(name: str) -> str:
    """Spells out the bytes of a file name that are not UTF-8, so that ids can be stored."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
