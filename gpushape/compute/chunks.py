"""Cutting a stream into lists."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import TypeVar

T = TypeVar("T")


def chunks(
    items: Iterable[T],
    longest: float | Iterator[int],
    weigh: Callable[[T], int] | None = None,
    heaviest: float = math.inf,
) -> Iterator[list[T]]:
    """A list ends at the `longest` length, which may differ for each, or once it is that heavy."""
    rest = iter(items)
    for length in longest if isinstance(longest, Iterator) else repeat(longest):
        chunk, weight = [], 0
        for item in rest:
            chunk.append(item)
            weight += weigh(item) if weigh else 0
            if len(chunk) >= length or weight >= heaviest:
                break
        if not chunk:
            return
        yield chunk
