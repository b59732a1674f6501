"""Evenly spaced values."""

import math

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.arguments import Integer, dtype_or_default, leaf, real_number, whole_range
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import NUMBERS, DTypeLike, float32, float64, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import Symbol, larger, typical
from dygrad.kernels.ops import copy, creation

__all__ = ["arange", "linspace", "logspace"]


def _truncated(bound: float) -> float:
    return math.trunc(bound) if isinstance(typical(bound), float) and math.isfinite(typical(bound)) else bound


def _ends_early_in_float32(first: float, stop: float, stride: float, count: int) -> bool:
    """Whether the last value rounds to `stop`, and Paddle, which counts in float32, leaves it out."""
    if abs(first + (count - 1) * stride - stop) > abs(stop) * 2**-22 + 2**-148:
        return False
    with np.errstate(all="ignore"):
        start, end, step, last = np.array([first, stop, stride, first + (count - 1) * stride], np.float32)
        return bool(last == end and np.ceil((end - start) / step) == count - 1)


@api(owns_errors=True)
def arange(
    start: float | Tensor = 0,
    end: float | Tensor | None = None,
    step: float | Tensor = 1,
    dtype: DTypeLike | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    name: str | None = None,
) -> Tensor:
    """Create the values `start`, `start + step`, ... that come before `end`.

    Args:
        start: The first value. If `end` is None, this is the end, and the values start from 0.
        end: The bound, which is not included.
        step: The difference between neighbours. It may be negative.
        dtype: By default int64 if all three are integers, and else the default float dtype. For an integer
            dtype, all three are truncated first.
        device: Where to create it, by default on the current device.
        requires_grad: Whether it collects gradients.
        pin_memory: Has no effect.
        name: Unused.

    Returns:
        A vector.

    Examples:
        >>> dygrad.arange(3).tolist(), dygrad.arange(1, 2, 0.5).tolist()
        ([0, 1, 2], [1.0, 1.5])
    """
    if end is None:
        start, end = 0, start
    # Plain integers that float64 holds exactly need none of the checks below.
    if type(start) is int and type(end) is int and type(step) is int:  # noqa: SIM102
        if dtype is None and step and abs(start) + abs(end) + abs(step) < 2**53:
            rest = len(range(start, end, step)), int64, as_device(device)
            values = (
                creation.progression(start, step, *rest) if start or step != 1 else creation.arange(*rest)
            )
            return leaf(values, requires_grad)
    first, stop = real_number(start, "arange", "start"), real_number(end, "arange", "end")
    stride = real_number(step, "arange", "step")
    if dtype is not None and dtype_or_default(dtype).is_integer:
        if 0 < abs(stride) < 1:
            raise InvalidArgumentError(
                f"arange: for an integer dtype, step must be whole, but it is {stride}."
            )
        first, stop, stride = map(_truncated, (first, stop, stride))
    exact = type(stride) is not float and not any(
        isinstance(typical(bound), float) for bound in (first, stop, stride)
    )
    if stride == 0 or not (exact or (abs((stop - first) / stride) < math.inf and abs(stride) < math.inf)):
        raise InvalidArgumentError(
            f"arange: start, end and step must be finite and step not zero, but they are {first}, {stop} and "
            f"{stride}."
        )
    count = larger(math.ceil(-((first - stop) // stride) if exact else (stop - first) / stride), 0)
    target = int64 if dtype is None and exact else dtype_or_default(dtype)
    if target is float32 and not exact and {type(first), type(stop), type(stride)} <= {int, float}:
        count -= count > 1 and _ends_early_in_float32(first, stop, stride, count)
    if target.is_integer and (target is not int64 or type(count) is int) and count:
        (lowest, highest), last = whole_range(target), first + (count - 1) * stride
        if not (lowest <= math.trunc(first) <= highest and lowest <= math.trunc(last) <= highest):
            raise InvalidArgumentError(f"arange: the values from {first} to {last} do not fit {target.name}.")
    if not isinstance(first, Symbol) and first == 0 and stride == 1 and target in NUMBERS:
        return leaf(creation.arange(count, target, as_device(device)), requires_grad)
    if exact and target.is_integer:
        values = creation.arange(count, int64, as_device(device))
        values = in_dtype(values if type(count) is int and not count else values * stride + first, target)
    else:
        values = creation.progression(first * 1.0, stride * 1.0, count, target, as_device(device))
    return leaf(values, requires_grad)


@api
def linspace(
    start: float | Tensor,
    stop: float | Tensor,
    num: Integer,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Create evenly spaced values from `start` to `stop`, both included.

    Args:
        start: The first value.
        stop: The last value.
        num: The number of values.
        dtype: The dtype, by default `get_default_dtype()`.
        name: Unused.
        device: Where to create it, by default on the current device.
        requires_grad: Whether it collects gradients.

    Returns:
        A vector of `num` elements.

    Examples:
        >>> dygrad.linspace(0, 1, 3).tolist()
        [0.0, 0.5, 1.0]
    """
    first, last = real_number(start, "linspace", "start") * 1.0, real_number(stop, "linspace", "stop") * 1.0
    (count,), target = parse_shape((num,), "linspace", "num"), dtype_or_default(dtype)
    # The values are computed in float64, which holds every integer only below 2^53.
    lowest, highest = whole_range(target) if target.is_integer else (-math.inf, math.inf)
    if target is int64:
        lowest, highest = 1 - 2**53, 2**53 - 1
    if not (lowest - 1 < first < highest + 1 and lowest - 1 < last < highest + 1):
        raise InvalidArgumentError(
            f"linspace: for {target.name}, start and stop must be finite and in [{lowest}, {highest}], but "
            f"they are {first} and {last}."
        )
    if target.is_integer:
        first, last = _truncated(first) * 1.0, _truncated(last) * 1.0
    return leaf(creation.linspace(first, last, count, target, as_device(device)), requires_grad)


@api(owns_errors=True)
def logspace(
    start: float | Tensor,
    stop: float | Tensor,
    num: Integer,
    base: float | Tensor = 10.0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`base` to the power of each value of `linspace(start, stop, num)`."""
    if dtype_or_default(dtype).is_integer:
        start = _truncated(real_number(start, "logspace", "start"))
        stop = _truncated(real_number(stop, "logspace", "stop"))
    powers = float(real_number(base, "logspace", "base")) ** linspace(start, stop, num, float64, device="cpu")
    return copy.on_device(in_dtype(powers, dtype_or_default(dtype)), as_device(None))
