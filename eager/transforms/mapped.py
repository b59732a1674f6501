"""Runs code that was written for one example, such as a user's backward, after its vmap has returned."""

from collections.abc import Callable, Sequence
from typing import Any

from dygrad.eager.transforms.batching import Batching
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.view import broadcast


def with_batch(level: Batching, tensor: Tensor) -> Tensor:
    """As the level below sees it, with the batch in front even if all examples share it."""
    value, is_batched = level.unwrap(tensor)
    return value if is_batched else clone(broadcast(value, (level.size, *tensor._shape)))


def mapped(
    like: Batching, function: Callable[..., Sequence[Any]], batched: Sequence[Any], kept: Sequence[Any]
) -> Callable[..., list[Any]]:
    """`batched` says which arguments have the batch in front. A result is summed over it unless `kept`.

    Any argument or result may be None. Each call is a new level, since others may be open by then.
    """
    size, randomness = like.size, like.randomness

    def on_batch(*args: Any) -> list[Any]:
        with Batching(size, randomness) as level:
            examples = [
                level.wrap(x._shape[1:], x, True) if is_batched and x is not None else x
                for x, is_batched in zip(args, batched, strict=True)
            ]
            results = [None if y is None else with_batch(level, y) for y in function(*examples)]
        return [
            y if keeps or y is None else reduction.sum(y, 0, False)
            for y, keeps in zip(results, kept, strict=True)
        ]

    return on_batch
