"""Ids, as callers give or type them."""

import operator
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from gpushape.errors import InputError
from gpushape.index.storage.records import Id

Ids = Id | Iterable[Id]


def as_id(value: Any) -> Id:
    if isinstance(value, str):
        if "\0" in value or value.encode(errors="replace").decode() != value:
            raise InputError(f"the id {value!r} is not plain text")
        return str(value)
    if isinstance(value.tolist() if hasattr(value, "tolist") else value, bool):
        raise InputError(
            "True and False are not ids; to choose by a mask, pass the ids that it selects, "
            "such as itertools.compress(index.ids(), mask)"
        )
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"an id is a string or an integer, not {value!r}") from None
    if abs(number) >= 2**63:
        raise InputError(f"the id {number} does not fit in 64 bits; give it as a string")
    return number


def as_ids(ids: Ids) -> list[Id]:
    """One id, or any collection of them."""
    plain = ids.tolist() if hasattr(ids, "tolist") else ids
    if isinstance(plain, str | bytes) or not isinstance(plain, Iterable):
        return [as_id(plain)]
    return list(map(as_id, plain))


def typed_ids(text: str) -> list[Id]:
    """What an id that was typed may stand for: that text, or else the integer that it spells."""
    plain = text.encode(errors="backslashreplace").decode()
    return (
        [plain, int(text)]
        if re.fullmatch(r"-?[0-9]{1,19}", text) and abs(int(text)) < 2**63
        else [plain]
    )


def distinct_ids(ids: Ids, count: int) -> list[Id]:
    given = as_ids(ids)
    if len(given) != count:
        raise InputError(f"got {len(given)} ids for {count} shapes")
    if len(set(given)) < count:
        raise InputError(f"the id {Counter(given).most_common(1)[0][0]!r} is given twice")
    return given
