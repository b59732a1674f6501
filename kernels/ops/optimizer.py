"""Optimizer steps. One call updates a list of parameters that share a dtype and a device.

Parameter i moves at `rate * rate_scales[i]`, and `l1[i] * sign(p) + l2[i] * p` is added to its gradient. An
empty list of numbers stands for scales of one, or coefficients of zero. The moments of a half-precision
parameter are float32 or bfloat16. It may have a float32 master weight, which is updated in its place and then
rounded into it; an element whose master does not round to it was set by the user, and replaces the master.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from dygrad.kernels.core.dtype import FLOATS, bfloat16, float32, float64, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import procedure
from dygrad.kernels.dispatch.write import overwrite
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.index import index_add, index_put, take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import add, maximum, sign, sqrt

Tensors = Sequence[Tensor]
Numbers = Sequence[float]
Count = Any  # of steps: an int, or a 0-d float64 tensor


class GatedRate(float):
    """The rate of a step that writes nothing if the 0-d tensor `skip` is true. Only a GPU takes one.

    The step counts that come with it include `skipped` earlier steps, which is a 0-d float64 tensor.
    """

    skip: Tensor
    skipped: Tensor

    def __new__(cls, rate: float, skip: Tensor, skipped: Tensor) -> GatedRate:
        self = super().__new__(cls, rate)
        self.skip, self.skipped = skip, skipped
        return self


def true_count(steps: int, rate: float) -> Count:
    return steps - rate.skipped if isinstance(rate, GatedRate) else steps


def root_of(value: Any) -> Any:
    return sqrt(value) if isinstance(value, Tensor) else math.sqrt(value)


def current_master(param: Tensor, master: Tensor) -> Tensor:
    """The master weight, with the elements that the user has since set in the parameter."""
    return where(cast(master, param.dtype) == param, master, cast(param, float32))


def smallest_normal(x: Tensor) -> float:
    return 2.0**-1022 if x.dtype is float64 else 2.0**-126


def check_lengths(op: str, params: Tensors, *lists: Sequence[object]) -> None:
    for items in lists:
        if len(items) != len(params):
            raise InvalidArgumentError(f"{op}: each list must have one item for each parameter")


class Step:
    """The arguments that the optimizers share, checked before anything is written."""

    def __init__(
        self,
        op: str,
        params: Tensors,
        grads: Tensors,
        masters: Tensors,
        rate: float,
        rate_scales: Numbers,
        l1: Numbers,
        l2: Numbers,
        *moments: Tensors,
    ) -> None:
        self.op, self.params, self.grads = op, params, grads
        self.masters: Sequence[Tensor | None] = masters or [None] * len(params)
        self.rates = [rate * scale for scale in self.for_each(rate_scales, 1.0)]
        self.rate = rate
        self.l1, self.l2 = self.for_each(l1, 0.0), self.for_each(l2, 0.0)
        self.require_lengths(grads, self.masters, *moments)
        for i, param in enumerate(params):
            self._check(param, grads[i], self.masters[i], [moment[i] for moment in moments])

    def require(self, holds: bool, message: str) -> None:
        if not holds:
            raise InvalidArgumentError(f"{self.op}: {message}")

    def require_lengths(self, *lists: Sequence[object]) -> None:
        check_lengths(self.op, self.params, *lists)

    def for_each(self, numbers: Numbers, absent: float) -> Numbers:
        numbers = numbers or [absent] * len(self.params)
        self.require_lengths(numbers)
        return numbers

    def _check(self, param: Tensor, grad: Tensor, master: Tensor | None, moments: Tensors) -> None:
        def fits(tensor: Tensor | None, *dtypes: object) -> bool:
            return tensor is not None and tensor._shape == param._shape and tensor.dtype in dtypes

        self.require(
            param is not None and fits(param, self.params[0].dtype), "params must be tensors of one dtype"
        )
        half = param.dtype.itemsize == 2
        self.require(
            fits(grad, param.dtype) or (half and fits(grad, float32)),
            "each gradient must have its parameter's shape and dtype, or float32 for a half type",
        )
        self.require(
            master is None or (half and fits(master, float32)),
            "each master weight must be float32, in the shape of its half-precision parameter",
        )
        self.require(
            all(fits(moment, float32, bfloat16) if half else fits(moment, param.dtype) for moment in moments),
            "each moment must have its parameter's shape and dtype, or float32 or bfloat16 for a half type",
        )

    def read(self, i: int, rescale: float = 1.0) -> tuple[Tensor, Tensor]:
        """The weight and the regularized gradient, in the dtype of the arithmetic."""
        param, master, grad = self.params[i], self.masters[i], widen(self.grads[i])
        weight = widen(param) if master is None else current_master(param, master)
        if rescale != 1:
            grad = grad * rescale
        if self.l2[i]:
            grad = grad + weight * self.l2[i]
        if self.l1[i]:
            grad = grad + sign(weight) * self.l1[i]
        return weight, grad

    @functools.cached_property
    def skip(self) -> Tensor | None:
        """A GPU also skips steps while an error waits to be reported, since the gradients are wrong."""
        faulted = getattr(self.params[0]._device.backend, "has_faulted", lambda: None)()
        if not isinstance(self.rate, GatedRate):
            return faulted
        return self.rate.skip if faulted is None else self.rate.skip | faulted

    def counts(self, steps: Sequence[int]) -> list[Count]:
        known = {count: true_count(count, self.rate) for count in set(steps)}
        return [known[count] for count in steps]

    def put(self, target: Tensor, value: Tensor) -> None:
        overwrite(target, value if self.skip is None else where(self.skip, target.detach(), value))

    def store(self, moment: Tensor, value: Tensor) -> None:
        self.put(moment, where(abs(value) < smallest_normal(value), 0.0, value))

    def write(self, i: int, weight: Tensor) -> None:
        for target in (self.params[i], self.masters[i]):
            if target is not None:
                self.put(target, weight)


def _sgd(
    params: Tensors, grads: Tensors, masters: Tensors, rate: float, scales: Numbers, l1: Numbers, l2: Numbers
) -> None:
    step = Step("sgd", params, grads, masters, rate, scales, l1, l2)
    for i in range(len(params)):
        weight, grad = step.read(i)
        step.write(i, weight - grad * step.rates[i])


def _momentum(
    params: Tensors,
    grads: Tensors,
    masters: Tensors,
    rate: float,
    scales: Numbers,
    l1: Numbers,
    l2: Numbers,
    velocities: Tensors,
    momentum: float,
    nesterov: bool,
    rescale: float,
) -> None:
    step = Step("momentum", params, grads, masters, rate, scales, l1, l2, velocities)
    for i in range(len(params)):
        weight, grad = step.read(i, rescale)
        velocity = widen(velocities[i]) * momentum + grad
        step.store(velocities[i], velocity)
        step.write(i, weight - (velocity * momentum + grad if nesterov else velocity) * step.rates[i])


def check_adam_numbers(op: str, steps: Sequence[int], beta1: float, beta2: float) -> None:
    if steps and not min(steps) >= 1:
        raise InvalidArgumentError(f"{op}: steps count from 1")
    if not (0 <= beta1 < 1 and 0 <= beta2 < 1):
        raise InvalidArgumentError(f"{op}: beta1 and beta2 must lie in [0, 1)")


def adam_step(
    common: Sequence[Any],
    moments: Sequence[Tensors],
    steps: Sequence[int],
    decays: Numbers,
    beta1: float,
    beta2: float,
    op: str = "adam",
) -> tuple[Step, Numbers]:
    """Adam's checked arguments, and a decay for each parameter."""
    step = Step(op, *common, *moments)
    step.require_lengths(steps)
    check_adam_numbers(op, steps, beta1, beta2)
    return step, step.for_each(decays, 0.0)


def _adam(
    params: Tensors,
    grads: Tensors,
    masters: Tensors,
    rate: float,
    scales: Numbers,
    l1: Numbers,
    l2: Numbers,
    means: Tensors,
    squares: Tensors,
    peaks: Tensors,
    steps: Sequence[int],
    decays: Numbers,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> None:
    moments = (means, squares, peaks) if peaks else (means, squares)
    step, decays = adam_step(
        (params, grads, masters, rate, scales, l1, l2), moments, steps, decays, beta1, beta2
    )
    steps = step.counts(steps)
    for i in range(len(params)):
        weight, grad = step.read(i)
        mean = widen(means[i]) * beta1 + grad * (1 - beta1)
        square = widen(squares[i]) * beta2 + grad * (1 - beta2) * grad
        step.store(means[i], mean)
        step.store(squares[i], square)
        if peaks:
            square = maximum(square, widen(peaks[i]))
            step.store(peaks[i], square)
        mean_bias, root_bias = 1 - beta1 ** steps[i], root_of(1 - beta2 ** steps[i])
        change = mean / (sqrt(square) + epsilon * root_bias) * (step.rates[i] * root_bias / mean_bias)
        if decays[i]:
            change = change + weight * (step.rates[i] * decays[i])
        step.write(i, weight - change)


def check_rows(op: str, table: Tensor, rows: Tensor, values: Tensor) -> None:
    if rows.dtype is not int64 or rows.ndim != 1:
        raise InvalidArgumentError(f"{op}: rows must be a 1-D int64 tensor")
    if not table.ndim or values.dtype is not table.dtype or values._shape != rows._shape + table._shape[1:]:
        raise InvalidArgumentError(
            f"{op}: values must have the table's dtype, and one of its rows for each index"
        )


def _add_rows(table: Tensor, rows: Tensor, values: Tensor, scale: float) -> None:
    check_rows("add_rows", table, rows, values)
    take(table, rows, 0)  # a bad index must raise before anything is written
    index_add.inplace(table.detach(), rows, values * scale, 0)


def _put_rows(table: Tensor, rows: Tensor, values: Tensor) -> None:
    check_rows("put_rows", table, rows, values)
    take(table, rows, 0)
    index_put.inplace(table.detach(), rows, values, 0)


def check_norm(tensors: Tensors, out: Tensor) -> None:
    if (
        not tensors
        or out._shape != ()
        or any(tensor is None or tensor.dtype is not tensors[0].dtype for tensor in tensors)
    ):
        raise InvalidArgumentError("l2_norm: tensors must have one dtype, and out must be 0-d")
    if out.dtype is not (float64 if tensors[0].dtype is float64 else float32):
        raise InvalidArgumentError("l2_norm: out must be float32, or float64 for float64 tensors")


def _l2_norm(tensors: Tensors, out: Tensor) -> None:
    check_norm(tensors, out)
    sizes = [abs(widen(tensor)) for tensor in tensors if tensor._numel]
    if not sizes:
        overwrite(out, 0.0)
        return
    # Exploding gradients are what clipping is for, so their squares must not overflow.
    largest = functools.reduce(maximum, [reduction.max(size, None, False) for size in sizes])
    unit = where((largest > 0) & (largest < math.inf), largest, 1.0)
    sums = [reduction.sum((size / unit) ** 2, None, False) for size in sizes]
    overwrite(out, sqrt(functools.reduce(add, sums)) * unit)


COMMON = "params, grads, masters, rate, rate_scales, l1, l2"

sgd = procedure("sgd", COMMON, FLOATS, writes="params, masters", composite=_sgd, training=True)
momentum = procedure(
    "momentum",
    f"{COMMON}, velocities, momentum, nesterov, rescale",
    FLOATS,
    writes="params, masters, velocities",
    composite=_momentum,
    training=True,
)
# `peaks` is empty except for AMSGrad. `steps` counts this one. `decays` are AdamW's, outside the moments.
adam = procedure(
    "adam",
    f"{COMMON}, means, squares, peaks, steps, decays, beta1, beta2, epsilon",
    FLOATS,
    writes="params, masters, means, squares, peaks",
    composite=_adam,
    training=True,
)

# table[rows] += scale * values, where rows may repeat; and table[rows] = values, where the last wins.
add_rows = procedure(
    "add_rows", "table, rows, values, scale", FLOATS, writes="table", composite=_add_rows, training=True
)
put_rows = procedure(
    "put_rows", "table, rows, values", FLOATS, writes="table", composite=_put_rows, training=True
)

# out = the 2-norm of all the elements of all the tensors.
l2_norm = procedure("l2_norm", "tensors, out", FLOATS, writes="out", composite=_l2_norm, training=True)
