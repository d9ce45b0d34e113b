"""Knows a picture by its first bytes, where no suffix tells."""

import re

_SIGNATURES = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|II[*+]\0|MM\0[*+]|BM....\0{4}|RIFF....WEBP|P[1-6][\s#]", re.DOTALL
)


def is_picture(content: bytes) -> bool:
    return _SIGNATURES.match(content) is not None
