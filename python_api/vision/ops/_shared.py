"""Argument checks and small steps that the operators of detection share."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import dygrad
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops.checks import checked, reads_are_slow
from dygrad.kernels.ops.copy import on_device
from dygrad.kernels.ops.creation import arange
from dygrad.vision._images import numbers

Array = NDArray[Any]


def shaped(value: object, op: str, arg: str, *sizes: int | str, kind: str = "floats") -> Tensor:
    """A tensor of "floats", "integers" or any real "numbers". A size that is a name can be anything."""
    tensor = require_tensor(value, op, arg)
    found = "floats" if tensor.dtype.is_floating_point else "integers" if tensor.dtype.is_integer else None
    if found is None or kind not in (found, "numbers"):
        raise InvalidTypeError(f"{op}: {arg} must hold {kind}, but it is {tensor.dtype.name}.")
    fits = tensor.ndim == len(sizes)
    for size, own in zip(sizes, tensor._shape):
        fits = fits and (type(size) is str or size == own)
    if not fits:
        raise InvalidArgumentError(
            f"{op}: {arg} must be [{', '.join(map(str, sizes))}], but it is {tensor.shape}."
        )
    return tensor


def positives(value: object, op: str, arg: str) -> list[float]:
    values = numbers(value, op, arg)
    if not all(0 < number < math.inf for number in values):
        raise InvalidArgumentError(f"{op}: {arg} must be positive and finite, but it is {value!r}.")
    return values


def counting(count: int, like: Tensor) -> Tensor:
    return arange(count, like.dtype, like._device)


def on_host(x: Tensor) -> Tensor:
    """Its values, for a kernel that only the CPU has. That refuses a batched tensor."""
    while x._device.level:
        x = x._device.backend.values_of(x)
    return on_device(x.detach(), CPU)


def constant(values: object, like: Tensor) -> Tensor:
    return from_numpy(values, like.dtype, like._device)


def images_of(counts: Tensor, total: int, op: str, arg: str) -> Tensor:
    """For each of `total` boxes, its image. `counts` says how many each image has."""
    shaped(counts, op, arg, "images", kind="integers")
    can_read = current_tracer() is None and not (counts._device.level or reads_are_slow(counts))
    if can_read and sum(listed := counts.tolist()) == total and min(listed, default=-1) >= 0:
        return from_numpy(np.arange(len(listed)).repeat(listed), None, counts._device)
    counts = counts.astype("int64")
    faults = (counts.sum() != total) | ((counts < 0) | (counts > total)).any()
    counts = checked(counts, faults, f"{op}: {arg} must be counts that add up to the number of boxes.")
    return (counting(total, counts) >= counts.cumsum(0)[:, None]).sum(0)


def linear_taps(points: Tensor, is_inside: Tensor, size: int, step: int) -> tuple[Tensor, Tensor]:
    """The two pixels around each of `points` [A, S, M], which lie `step` apart, and their weights.

    Both are [A, 2 * S, M]. A pixel is negative if it is not among the `size`, or its point is not inside.
    """
    points = dygrad.where(is_inside, points, -2.0)
    floor = points.detach().floor()
    first, share = floor.astype("int64"), points - floor
    pixels = dygrad.concat([first, first + 1], 1)
    return dygrad.where(pixels < size, pixels * step, -1), dygrad.concat([1 - share, share], 1)


def by_pixel(x: Tensor) -> Tensor:
    """[images, channels, ...] as [pixels, channels]."""
    return x.moveaxis(1, -1).flatten(0, -2)
