"""Comparing vmap with a loop."""

from collections.abc import Callable, Sequence

import numpy as np

import dygrad
from dygrad import Tensor
from dygrad.testing._calls import GradcheckError, as_float64, index_of, repeatable_recording

BATCH_SIZE = 3


def compare_with_a_loop(
    function: Callable[..., dict[str, Tensor]],
    examples: Sequence[Sequence[Tensor]],
    caller: str,
    rtol: float,
    atol: float,
) -> None:
    """Each example is the arguments of one call, which returns real tensors by name."""
    with repeatable_recording():
        found = dygrad.func.vmap(function, randomness="same")(*map(dygrad.stack, zip(*examples)))
    for i, example in enumerate(examples):
        with repeatable_recording():
            results = function(*example)
        for name, result in results.items():
            batched, looped = as_float64(found[name])[i], as_float64(result)
            if batched.shape != looped.shape:
                raise GradcheckError(
                    f"{caller}: {name} is {list(batched.shape)} under vmap, but {result.shape} in a loop."
                )
            for position in np.flatnonzero(~np.isclose(batched, looped, rtol, atol, equal_nan=True))[:1]:
                raise GradcheckError(
                    f"{caller}: {name} at index {index_of(position, looped.shape)} of example {i} is "
                    f"{batched.flat[position]:.9g} under vmap, but {looped.flat[position]:.9g} in a loop "
                    f"(rtol={rtol:g}, atol={atol:g})."
                )
