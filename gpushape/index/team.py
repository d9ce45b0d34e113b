"""Several processes under `torchrun`: rank 0 leads, and the others work on what it sends them.

Only the leader opens the catalogue. The others map segments, which never change.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from gpushape.compute.columns import Columns
from gpushape.compute.devices import choose_device
from gpushape.errors import GpushapeError
from gpushape.index.storage.gallery import Gallery
from gpushape.index.storage.records import SegmentRecord
from gpushape.index.storage.store import Store

T = TypeVar("T")

_PATIENCE = timedelta(days=7)  # a rank that dies is noticed at once; a slow one is no fault


class _Listed(NamedTuple):
    store: Store
    records: list[SegmentRecord]


def _packed(value: Any) -> Any:
    """As it travels: a gallery as its list of segments, and a batch on the CPU."""
    if isinstance(value, Gallery):
        return _Listed(value.store, value.records)
    return value.to("cpu") if isinstance(value, Columns) else value


@dataclass
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1
    _group: Any = None
    _gallery: Gallery | None = None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def shares(self, count: int) -> list[slice]:
        """Cuts `count` items into a run for each rank, or for as many as get any."""
        each = -(-count // self.size)
        return [slice(start, start + each) for start in range(0, count, each)]

    def map(self, job: Callable[..., T], shares: Sequence[tuple[Any, ...]]) -> list[T]:
        """Calls `job(team, *share)` with one share on each rank, and gathers the results."""
        if self.size == 1:
            return [job(self, *shares[0])]
        orders = [(job, tuple(map(_packed, share))) for share in shares[1:]]
        self._receive([None, *orders, *[(None, ())] * (self.size - len(shares))])
        results = self._answer(job, shares[0])[: len(shares)]
        for result in results:
            if isinstance(result, Exception):
                raise result
        return list(map(self._unpacked, results))

    def _unpacked(self, value: Any) -> Any:
        if isinstance(value, _Listed):
            if self._gallery is None or self._gallery.records != value.records:
                self._gallery = Gallery(*value, self.device, self._gallery)
            return self._gallery
        return value.to(self.device) if isinstance(value, Columns) else value

    def _serve(self) -> None:
        while order := self._receive(None):
            self._answer(*order)

    def _receive(self, orders: list[Any] | None) -> Any:
        inbox = [None]
        dist.scatter_object_list(inbox, orders, src=0, group=self._group)
        return inbox[0]

    def _answer(self, job: Callable[..., Any] | None, share: tuple[Any, ...]) -> list[Any]:
        try:
            result = job and _packed(job(self, *map(self._unpacked, share)))
        except GpushapeError as error:  # the leader reports it, once
            result = error
        results: list[Any] = [None] * self.size
        dist.gather_object(result, results if self.leads else None, dst=0, group=self._group)
        return results


@contextmanager
def join(device: str | torch.device | None = None) -> Iterator[Team]:
    """Joins the ranks of `torchrun`. Without it, the process is a team of one.

    The leader enters the block at once. The others work for it until it leaves the block, and
    only then enter, with `team.leads` false.

    >>> with join() as team:
    ...     team.leads
    True
    """
    chosen = choose_device(device)
    if not dist.is_initialized() and (
        int(os.environ.get("WORLD_SIZE", 1)) == 1 or "MASTER_ADDR" not in os.environ
    ):
        yield Team(chosen)
        return
    if chosen.type == "cuda" and chosen.index is None:
        place = int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
        chosen = torch.device("cuda", place)
    group = None  # the default one
    if dist.is_initialized():
        group = dist.new_group(backend="gloo", timeout=_PATIENCE)
    else:
        dist.init_process_group("gloo", timeout=_PATIENCE)
    team = Team(chosen, dist.get_rank(), dist.get_world_size(), group)
    if not team.leads:
        team._serve()
    try:
        yield team
    except GpushapeError:  # after any other failure the ranks may be out of step: just exit
        _disband(team)
        raise
    _disband(team)


def _disband(team: Team) -> None:
    if team.leads:
        team._receive([None] * team.size)
    dist.destroy_process_group(team._group)
