"""DataLoader."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.numbers import integer, real
from dygrad.io.dataloader._fetch import Fetcher, rows_reader
from dygrad.io.dataloader._placing import UploadsAhead, placed
from dygrad.io.dataloader._randomness import random_source
from dygrad.io.dataloader._stacking import stacked
from dygrad.io.dataloader.batch_sampler import BatchSampler
from dygrad.io.dataloader.collate import default_collate_fn, default_convert_fn
from dygrad.io.dataloader.dataset import IterableDataset, NotSizedError
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.kernels.core.place import Place

__all__ = ["DataLoader"]


@api
class DataLoader:
    """Iterates over batches of a dataset, with their arrays turned into tensors.

    Unlike in PyTorch, the second argument is not the batch size, so give options by keyword. An exception in
    a worker is raised here, and a worker's death is a RuntimeError.

    Args:
        dataset: A `Dataset` or an `IterableDataset`.
        feed_list: Must be None.
        places: The device for the batches, by default the current one.
        return_list: Has no effect.
        batch_sampler: Gives the indices of each batch, in place of `batch_size`, `shuffle` and `drop_last`.
        batch_size: The number of samples in a batch. None gives single samples, with no batch axis.
        shuffle: Whether each pass takes a new order. That follows `numpy.random.seed` if it was called, as in
            Paddle, and otherwise `dygrad.seed`.
        drop_last: Whether to leave out a last, smaller batch.
        collate_fn: A function from a list of samples to a batch. By default each field is stacked.
        num_workers: The number of processes that prepare batches. 0 loads them in this one.
        use_buffer_reader: Whether batches for a GPU are uploaded ahead, from pinned memory and beside the
            running step. That also needs workers or `pin_memory`.
        reader_buffer_size: How many batches are uploaded ahead.
        prefetch_factor: How many batches each worker prepares in advance.
        use_shared_memory: Has no effect, as batches always come through pipes.
        timeout: The seconds to wait for a worker before raising a RuntimeError. 0 means no limit.
        worker_init_fn: Called in each new worker, with its number.
        persistent_workers: Whether the workers stay for the next pass.
        pin_memory: Whether to upload ahead without workers too.

    Examples:
        >>> data = dygrad.io.TensorDataset([dygrad.ones([5, 3]), dygrad.arange(5)])
        >>> for x, label in dygrad.io.DataLoader(data, batch_size=3):
        ...     print(x.shape, label.tolist())
        [3, 3] [0, 1, 2]
        [2, 3] [3, 4]
    """

    use_buffer_reader, reader_buffer_size, pin_memory = True, 2, False  # for a pickle that lacks them

    def __init__(
        self,
        dataset: Any,
        feed_list: object = None,
        places: str | Place | Sequence[str | Place] | None = None,
        return_list: bool = True,
        batch_sampler: Iterable[Any] | None = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        persistent_workers: bool = False,
        pin_memory: bool = False,
    ) -> None:
        op = "DataLoader"
        if feed_list:  # return_list has no effect in Paddle's eager mode either.
            raise UnimplementedError(f"{op}: feed_list is for static graphs.")
        if not hasattr(dataset, "__getitem__"):
            raise InvalidTypeError(
                f"{op}: dataset must be a Dataset or IterableDataset, but is a {type(dataset).__name__}."
            )
        for name, function in (("collate_fn", collate_fn), ("worker_init_fn", worker_init_fn)):
            if function is not None and not callable(function):
                raise InvalidTypeError(f"{op}: {name} must be callable, but is {function!r}.")
        if isinstance(places, (list, tuple)):
            if len(places) != 1:
                raise InvalidArgumentError(f"{op}: places must name one device, but is {places}.")
            places = places[0]
        self._device = None if places is None else as_device(places)
        self._is_stream = isinstance(dataset, IterableDataset)
        if self._is_stream and (shuffle or batch_sampler is not None):
            raise InvalidArgumentError(f"{op}: an IterableDataset takes neither shuffle nor batch_sampler.")
        if batch_sampler is not None:
            if batch_size != 1 or shuffle or drop_last:
                raise InvalidArgumentError(f"{op}: batch_sampler replaces batch_size, shuffle and drop_last.")
            batch_size = None
        elif batch_size is not None:
            batch_size = integer(batch_size, op, "batch_size", 1)
            if not self._is_stream:
                batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        self.dataset = dataset
        self.batch_sampler: Any = batch_sampler
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.collate_fn = collate_fn
        self.num_workers = integer(num_workers, op, "num_workers", 0)
        self.prefetch_factor = integer(prefetch_factor, op, "prefetch_factor", 1)
        self.timeout = real(timeout, op, "timeout", 0)
        self.worker_init_fn = worker_init_fn
        self.persistent_workers = persistent_workers
        self.use_buffer_reader, self.pin_memory = use_buffer_reader, pin_memory
        self.reader_buffer_size = integer(reader_buffer_size, op, "reader_buffer_size", 0)
        self._shuffle = shuffle
        self._idle_pool: Any = None

    def __len__(self) -> int:
        if self._is_stream:
            raise NotSizedError("DataLoader: the length of an IterableDataset is not known.")
        return len(self.dataset if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> _Pass:
        return _Pass(self)

    def __call__(self) -> _Pass:
        return iter(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle_pool": None}

    def _indices(self) -> Iterator[Any] | None:
        if self._is_stream:
            return None
        if self.batch_sampler is not None:
            return iter(self.batch_sampler)
        count = len(self.dataset)
        return iter(random_source().permutation(count).tolist() if self._shuffle else range(count))

    def _batches(self) -> Iterator[Any]:
        batched = self.batch_sampler is not None or self.batch_size is not None
        collate = self.collate_fn or (default_collate_fn if batched else default_convert_fn)
        fetcher = Fetcher(self.dataset, collate, batched, self.batch_size or 1, self.drop_last)
        if self.num_workers:
            seed = int(random_source().randint(0, sys.maxsize))
            return self._from_workers(fetcher, self._indices(), seed)
        indices, read = self._indices(), None
        if batched and collate is default_collate_fn:
            fetcher, read = (
                fetcher._replace(collate=lambda batch: stacked(batch, collate)),
                rows_reader(self.dataset),
            )
        if indices is None:
            return fetcher.stream()
        # In a generator, a StopIteration from the dataset is an error, and not a silent end of the pass.
        return ((read and read(item)) or fetcher.at(item) for item in indices)

    def _from_workers(self, fetcher: Fetcher, indices: Iterator[Any] | None, seed: int) -> Iterator[Any]:
        from dygrad.io.dataloader._pool import Pool

        # A pass owns its pool, so passes may overlap.
        pool, self._idle_pool = self._idle_pool, None
        if pool is None or pool.owner != os.getpid():
            pool = Pool(self.num_workers, fetcher, self.worker_init_fn, seed)
        is_complete = is_abandoned = False
        try:
            yield from pool.run(indices, seed, self.prefetch_factor, self.timeout)
            is_complete = True
        except GeneratorExit:
            is_abandoned = True
            raise
        finally:
            if (is_complete or is_abandoned) and self.persistent_workers and self._idle_pool is None:
                self._idle_pool = pool
            else:
                pool.close(in_finalizer=is_abandoned)


class _Pass:
    """One pass over a loader."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        self._device = as_device(loader._device)
        self._batches = loader._batches()
        # Without workers, reading ahead changes when the dataset's code runs, and so its random numbers.
        is_wanted = loader.use_buffer_reader and (loader.num_workers or loader.pin_memory)
        self._ahead: UploadsAhead | None = None
        if is_wanted and hasattr(self._device.backend, "transfers"):
            self._ahead = UploadsAhead(self._batches, self._device, loader.reader_buffer_size)

    def __iter__(self) -> _Pass:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        return placed(next(self._batches), self._device) if self._ahead is None else self._ahead.next()
