"""Any source as a PyTorch dataset."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from gpushape.io.cutting import in_pieces
from gpushape.io.discovery import Sources, expanded, files_in
from gpushape.io.entries import Entry
from gpushape.io.items import Item, Skipped
from gpushape.io.reading import read_all
from gpushape.options import DEFAULT_OPTIONS, ReadOptions


class ShapeDataset(IterableDataset[Item | Skipped]):
    """Streams a source's shapes, and shares its files among a DataLoader's workers.

    How many shapes a file holds is known only once it is read, so there is no length. With
    `collate_fn=gpushape.io.collate` the workers also trace, and each batch lists what was skipped.

    Args:
        transform: Applied to each mask, as a `tv_tensors.Mask`. Outlines pass unchanged.

    >>> from torch.utils.data import DataLoader
    >>> loader = DataLoader(ShapeDataset("scans"), 4, collate_fn=gpushape.io.collate)
    >>> [batch.ids for batch in loader]
    [['a.png']]
    """

    def __init__(
        self,
        sources: Sources,
        options: ReadOptions = DEFAULT_OPTIONS,
        transform: Callable[[Any], torch.Tensor] | None = None,
    ) -> None:
        self.files = list(files_in(sources))
        self.options = options
        self.transform = transform

    def __iter__(self) -> Iterator[Item | Skipped]:
        for found in read_all(self._share(), self.options):
            if self.transform and isinstance(found, Item) and found.is_mask:
                from torchvision.tv_tensors import Mask

                mask = self.transform(Mask(torch.from_numpy(found.shape).to(torch.uint8)))
                found = found._replace(shape=(mask > 0.5).cpu().numpy())
            yield found

    def _share(self) -> Iterator[Entry | Skipped]:
        """Whole files, such as shards, if there are enough to go round, and else their pieces."""
        worker = get_worker_info()
        first, step = (worker.id, worker.num_workers) if worker else (0, 1)
        sizes = [file.size for file in self.files if isinstance(file, Entry)]
        if max(sizes, default=0) * step <= 1.5 * sum(sizes):
            return expanded(self.files[first::step], self.options)
        pieces = in_pieces(expanded(self.files, self.options), self.options)
        return islice(pieces, first, None, step)
