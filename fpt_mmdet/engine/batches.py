"""A data loader that can start anywhere in a run, and gives the batches that it gave before.

Each sample is augmented under a seed of its own, so neither the number of workers nor what they
loaded earlier matters.
"""

import hashlib
import random
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

LOADER_SETTINGS = (
    *("num_workers", "collate_fn", "pin_memory", "timeout", "worker_init_fn"),
    *("multiprocessing_context", "prefetch_factor", "persistent_workers"),
)


def seed_from(*key: int) -> int:
    """Seed Python, numpy and torch's CPU generator from `key`, and return the seed."""
    seed = int.from_bytes(hashlib.sha256(str(tuple(map(int, key))).encode()).digest()[:4], "big")
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    return seed


class _SeededDataset(Dataset[Any]):
    def __init__(self, dataset: Any) -> None:
        vars(self)["wrapped"] = dataset

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.wrapped, name, value)  # RTMDet's recipe replaces the pipeline

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, _Draw):
            seed_from(*item.key)
            item = item.index
        return self.wrapped[item]

    def __len__(self) -> int:
        return len(self.wrapped)

    def __getattr__(self, name: str) -> Any:
        if name == "wrapped" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.wrapped, name)


class _Draw:
    def __init__(self, index: Any, key: tuple[int, ...]) -> None:
        self.index, self.key = index, key


class _SeededBatches:
    def __init__(self, batches: Any, key: tuple[int, ...]) -> None:
        self.batches, self.sampler, self.key = batches, batches.sampler, key
        self.first_iter = self.skip = 0

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[list[_Draw]]:
        numbered = enumerate(self.batches, self.first_iter)
        for iteration, batch in islice(numbered, self.skip, None):
            yield [_Draw(index, (*self.key, iteration, place)) for place, index in enumerate(batch)]


class ResumableLoader(DataLoader[Any]):
    """`loader`, with its randomness drawn from `key`: the run's seed and the rank."""

    def __init__(self, loader: DataLoader[Any], key: tuple[int, ...]) -> None:
        self.batches = _SeededBatches(loader.batch_sampler, key)
        settings = {name: getattr(loader, name) for name in LOADER_SETTINGS}
        super().__init__(_SeededDataset(loader.dataset), batch_sampler=self.batches, **settings)

    def __iter__(self) -> Any:
        # A generator: MMEngine asks for an iterator before it knows where the run resumes.
        yield from super().__iter__()

    def one_pass(self, first_iter: int, skip: int) -> Iterator[Any]:
        """The pass that begins at iteration `first_iter`. Skipped batches are not loaded."""
        self.batches.first_iter, self.batches.skip = first_iter, skip
        return iter(self)
