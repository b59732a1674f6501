"""Reading batches from a dataset, in the main process or in a worker."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from dygrad.io.dataloader.batch_sampler import in_groups


class Fetcher(NamedTuple):
    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    batch_size: int
    drop_last: bool

    def at(self, indices: Any) -> Any:
        dataset = self.dataset
        return self.collate([dataset[index] for index in indices] if self.batched else dataset[indices])

    def stream(self) -> Iterator[Any]:
        items = in_groups(self.dataset, self.batch_size, self.drop_last) if self.batched else self.dataset
        for item in items:
            yield self.collate(item)
