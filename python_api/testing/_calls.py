"""Calling a function under test: nested arguments and results, and gradients as plain arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

import dygrad
from dygrad import Tensor
from dygrad.kernels.core.nesting import leaves_with_paths
from dygrad.kernels.core.state import set_grad_mode

Array = NDArray[Any]


class GradcheckError(AssertionError):
    """A gradient disagrees with its reference."""

    __module__ = "dygrad.testing"


def named_leaves(value: object, name: str) -> list[tuple[str, Any]]:
    """What nested containers hold, each item with a name such as `xs[1]`."""
    return [(name + "".join(f"[{key!r}]" for key in path), leaf) for path, leaf in leaves_with_paths(value)]


def is_float_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype.is_floating_point


def as_float64(tensor: Tensor) -> Array:
    return np.asarray(tensor.numpy()).astype(np.float64)


def index_of(position: int, shape: Sequence[int]) -> list[int]:
    return [int(coordinate) for coordinate in np.unravel_index(position, tuple(shape))]


@contextmanager
def repeatable_recording() -> Iterator[None]:
    """Record a graph whatever the caller's mode, and rewind the generator so that dropout repeats."""
    was_enabled, generator_state = set_grad_mode(True), dygrad.get_rng_state()
    try:
        yield
    finally:
        set_grad_mode(was_enabled)
        dygrad.set_rng_state(generator_state)


def backward(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Tensor], create_graph: bool = False
) -> list[Tensor | None]:
    """Return a dense gradient for each input, or None where no recorded path leads to it."""
    recorded = [position for position, output in enumerate(outputs) if not output.stop_gradient]
    if not recorded:
        return [None] * len(inputs)
    gradients = dygrad.grad(
        [outputs[position] for position in recorded],
        list(inputs),
        [seeds[position] for position in recorded],
        retain_graph=True,
        create_graph=create_graph,
        allow_unused=True,
    )
    return [g if g is None or isinstance(g, Tensor) else g.to_dense() for g in gradients]
