"""Random choices: permutations, crops, coin flips and draws from weighted categories."""

import math

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers, leaf, probability, whole_range
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import DTypeLike, as_dtype, float64, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.generator import parse_seed
from dygrad.kernels.core.layout import parse_int, parse_shape
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops import copy, reduction, scan, view
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.math import log
from dygrad.kernels.ops.random import draw_integers, draw_uniform
from dygrad.kernels.ops.sort import argsort, insertion_points, top_positions
from dygrad.tensor._algorithms.positions import flat

__all__ = ["bernoulli", "bernoulli_", "multinomial", "random_crop", "randperm"]


@api
def randperm(
    n: int,
    dtype: DTypeLike = "int64",
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """The integers from 0 to `n - 1`, in random order.

    Args:
        n: How many there are.
        dtype: A dtype that can hold them all.
        name: Unused.
        device: Where to create it, by default on the current device.
        requires_grad: Whether it collects gradients.
        pin_memory: Has no effect.

    Returns:
        A vector of `n` elements.

    Examples:
        >>> sorted(dygrad.randperm(4).tolist())
        [0, 1, 2, 3]
    """
    shape, target = parse_shape((n,), "randperm", "n"), as_dtype(dtype)
    if shape[0] - 1 > whole_range(target)[1]:
        raise InvalidArgumentError(
            f"randperm: {target.name} cannot hold every integer below n, which is {n}."
        )
    order = argsort(draw_integers(shape, -(2**63), 2**63 - 1, as_device(device)), False)
    return leaf(in_dtype(order, target), requires_grad)


def _flips(op: str, x: Tensor, p: float | Tensor, arg: str) -> Tensor:
    if not isinstance(p, Tensor):
        p = probability(p, op)
    else:
        problem = f"{op}: {arg} must hold probabilities in [0, 1], but it has other values."
        p = checked(p, ~((p >= 0) & (p <= 1)), problem)
    # 52 random bits, so that a tiny probability is not rounded up to 2^-24.
    chances = view.broadcast(p, x._shape) if isinstance(p, Tensor) else p
    return copy.cast(draw_uniform(x._shape, 0.0, 1.0, float64, x._device) < chances, x.dtype)


@api(owns_errors=True)
def bernoulli(x: Tensor, p: float | Tensor | None = None, name: str | None = None) -> Tensor:
    """Ones with the probabilities in x, or with probability p, and otherwise zeros.

    It has x's shape and dtype.
    """
    require_tensor(x, "bernoulli", "x")
    return _flips("bernoulli", x, x, "x") if p is None else _flips("bernoulli", x, p, "p")


@api(method=True, owns_errors=True)
def bernoulli_(x: Tensor, p: float | Tensor = 0.5, name: str | None = None) -> Tensor:
    """Fill x with ones at probability p, and otherwise zeros."""
    assign(x, _flips("bernoulli_", require_tensor(x, "bernoulli_", "x"), p, "p"))
    return x


def _with_replacement(weights: Tensor, count: int) -> Tensor:
    """A binary search in each row for the first category whose running total exceeds a uniform target."""
    totals = scan.cumsum(weights, 1)
    # The factor is at most 1 - 2^-52, so the last total exceeds every target even after rounding.
    targets = draw_uniform((weights._shape[0], count), 0.0, 1.0, float64, weights._device) * along(
        totals, 1, -1
    )
    return insertion_points(totals, targets, True)


def _without_replacement(weights: Tensor, count: int) -> Tensor:
    """Each category waits an exponential time at the rate of its weight, and the earliest are drawn."""
    waits = -log(draw_uniform(weights._shape, 2.0**-53, 1.0, float64, weights._device))
    log_times = log(waits) - log(weights)
    return top_positions(log_times, count, False)


@api(method=True)
def multinomial(
    x: Tensor, num_samples: int = 1, replacement: bool = False, name: str | None = None
) -> Tensor:
    """int64 indices drawn in proportion to the weights in a vector, or in each row of a matrix."""
    if require_tensor(x, "multinomial", "x").ndim not in (1, 2) or x._shape[-1] == 0:
        raise InvalidArgumentError(
            f"multinomial: x must be a vector or a matrix of weights, but it is {x.shape}."
        )
    if not x.dtype.is_floating_point:
        raise InvalidTypeError(f"multinomial: x must have a float dtype, but it is {x.dtype.name}.")
    count = parse_int(num_samples, "multinomial", "num_samples")
    if count < 1:
        raise InvalidArgumentError(f"multinomial: num_samples must be positive, but it is {count}.")
    weights = copy.cast(view.reshape(x.detach(), (-1, x._shape[-1])), float64)
    is_valid = (weights >= 0) & (weights < float("inf"))
    weights = checked(weights, ~is_valid, "multinomial: x must hold finite weights that are not negative.")
    needed = 1 if replacement else count
    weights = checked(
        weights,
        reduction.sum(weights > 0, 1, False) < needed,
        f"multinomial: each row of x needs at least {needed} positive weights for num_samples={count} "
        f"and replacement={replacement}.",
    )
    if replacement or count == 1:
        drawn = _with_replacement(weights / reduction.max(weights, 1, True), count)
    else:
        drawn = _without_replacement(weights, count)
    return view.reshape(drawn, (*x._shape[:-1], count))


@api(owns_errors=True)
def random_crop(x: Tensor, shape: Integers, seed: int | None = None) -> Tensor:
    """A window of `shape` from the last axes. Each instance along the other axes gets an offset of its own.

    With a `seed`, the offsets are the same in every call and on every device, and the generator is not used.
    """
    sizes, device = require_tensor(x, "random_crop", "x")._shape, x._device
    window = parse_shape(shape, "random_crop")
    first = len(sizes) - len(window)
    if first < 0 or any(wanted > size for wanted, size in zip(window, sizes[first:])):
        raise InvalidArgumentError(
            f"random_crop: shape must fit into the last axes of x, but it is {list(window)} and x is "
            f"{x.shape}."
        )
    key = None if seed is None else (parse_seed(seed, "random_crop"), 0)
    instances, stride = (*sizes[:first], *(1,) * len(window)), math.prod(sizes[first:])
    choices = [size - wanted + 1 for wanted, size in zip(window, sizes[first:])]
    # One number picks among all the windows. Its digits are the offsets.
    pick = draw_integers(instances, 0, math.prod(choices) - 1, device, key)
    positions = view.reshape(arange(math.prod(instances), int64, device), instances) * stride
    for k, wanted in enumerate(window):
        steps = view.reshape(arange(wanted, int64, device), (wanted, *(1,) * (len(window) - k - 1)))
        positions = positions + (pick % choices[k] + steps) * math.prod(sizes[first + k + 1 :])
        pick = pick // choices[k]
    return take(flat(x), positions, 0)
