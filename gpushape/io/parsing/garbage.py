"""Less garbage collection, where it would take much of the time and find nothing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_RARELY = 100  # collections of the middle generation for each full one; Python's own is 10


@contextmanager
def collection_paused() -> Iterator[None]:
    """For steps that make very many lists and no cycles, whose time collecting would double."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def few_full_collections() -> Iterator[None]:
    """For a stream of objects that live for a while, as files do until they are committed.

    They pass for lasting ones, so Python would keep going through all that torch has imported.
    """
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, max(old, _RARELY))
    try:
        yield
    finally:
        if old < _RARELY:  # else it is the caller's setting, or another thread's to restore
            gc.set_threshold(young, middle, old)
