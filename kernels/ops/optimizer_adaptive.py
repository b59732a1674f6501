"""The steps of all optimizers but SGD, Momentum and Adam. optimizer.py has the arguments."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import elementwise, procedure
from dygrad.kernels.dispatch.procedure import Procedure
from dygrad.kernels.dispatch.write import overwrite
from dygrad.kernels.ops._axes import Shape, widen
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import maximum, minimum, sign, sqrt
from dygrad.kernels.ops.norm import euclidean_norm
from dygrad.kernels.ops.optimizer import COMMON, Step, adam_step, root_of, smallest_normal
from dygrad.kernels.ops.view import broadcast, reshape

# A moving average that drops to zero below `least`, and a step along it with decoupled weight decay.
moving_average = elementwise(
    "moving_average",
    "mean, x, beta, fresh, least",
    FLOATS,
    body="m = mean * beta + x * fresh; 0 if abs(m) < least else m",
    training=True,
)
descend = elementwise(
    "descend",
    "weight, mean, scale, decay",
    FLOATS,
    body="weight - (mean * scale + weight * decay)",
    training=True,
)


def _adagrad(*args: Any) -> None:
    *common, sums, epsilon = args
    step = Step("adagrad", *common, sums)
    for i, rate in enumerate(step.rates):
        weight, grad = step.read(i)
        total = widen(sums[i]) + grad * grad
        step.store(sums[i], total)
        step.write(i, weight - grad / (sqrt(total) + epsilon) * rate)


def _adadelta(*args: Any) -> None:
    *common, squares, changes, rho, epsilon = args
    step = Step("adadelta", *common, squares, changes)
    for i, rate in enumerate(step.rates):
        weight, grad = step.read(i)
        square, earlier = widen(squares[i]) * rho + grad * (1 - rho) * grad, widen(changes[i])
        change = sqrt((earlier + epsilon) / (square + epsilon)) * grad
        step.store(squares[i], square)
        step.store(changes[i], earlier * rho + change * (1 - rho) * change)
        step.write(i, weight - change * rate)


def _rmsprop(*args: Any) -> None:
    *common, velocities, squares, means, rho, epsilon, momentum = args
    step = Step("rmsprop", *common, velocities, squares, *([means] if means else []))
    for i, rate in enumerate(step.rates):
        weight, grad = step.read(i)
        square = widen(squares[i]) * rho + grad * (1 - rho) * grad
        step.store(squares[i], square)
        if means:
            mean = widen(means[i]) * rho + grad * (1 - rho)
            step.store(means[i], mean)
            square = maximum(square - mean * mean, 0.0)
        velocity = widen(velocities[i]) * momentum + grad / sqrt(square + epsilon) * rate
        step.store(velocities[i], velocity)
        step.write(i, weight - velocity)


def _adamax(*args: Any) -> None:
    *common, means, peaks, steps, beta1, beta2, epsilon = args
    step, _ = adam_step(common, (means, peaks), steps, (), beta1, beta2, "adamax")
    steps = step.counts(steps)
    for i, rate in enumerate(step.rates):
        weight, grad = step.read(i)
        mean = widen(means[i]) * beta1 + grad * (1 - beta1)
        peak = maximum(abs(grad), widen(peaks[i]) * beta2 + epsilon)
        step.store(means[i], mean)
        step.store(peaks[i], peak)
        step.write(i, weight - mean / peak * (rate / (1 - beta1 ** steps[i])))


def _blended_adam(*args: Any) -> None:
    *common, means, squares, blends, beta1, beta2 = args
    step = Step("blended_adam", *common, means, squares)
    step.require(len(blends) == 4 * len(means), "each parameter needs four blends")
    for i, rate in enumerate(step.rates):
        weight, grad = step.read(i)
        of_mean, of_grad, of_root, epsilon = blends[4 * i : 4 * i + 4]
        mean = widen(means[i]) * beta1 + grad * (1 - beta1)
        square = widen(squares[i]) * beta2 + grad * (1 - beta2) * grad
        step.store(means[i], mean)
        step.store(squares[i], square)
        step.write(i, weight - (mean * of_mean + grad * of_grad) * rate / (sqrt(square) * of_root + epsilon))


def _asgd(*args: Any) -> None:
    *common, sums, oldest = args
    step = Step("asgd", *common, sums, oldest)
    for i, rate in enumerate(step.rates):
        weight, grad = step.read(i)
        total = widen(sums[i]) - widen(oldest[i]) + grad
        step.store(sums[i], total)
        step.store(oldest[i], grad)
        step.write(i, weight - total * rate)


def _rprop(*args: Any) -> None:
    *common, earlier, sizes, least, most, shrink, grow = args
    step = Step("rprop", *common, earlier, sizes)
    for i in range(len(sizes)):
        weight, grad = step.read(i)
        agreement, size = sign(grad) * widen(earlier[i]), widen(sizes[i])
        size = where(agreement > 0, size * grow, where(agreement < 0, size * shrink, size))
        size, grad = minimum(maximum(size, least), most), where(agreement < 0, 0.0, grad)
        step.put(sizes[i], size)
        step.store(earlier[i], grad)
        step.write(i, weight - sign(grad) * size)


def _lamb(*args: Any) -> None:
    *common, means, squares, steps, decays, beta1, beta2, epsilon, always_adapt = args
    step, decays = adam_step(common, (means, squares), steps, decays, beta1, beta2, "lamb")
    steps = step.counts(steps)
    for i, rate in enumerate(step.rates):
        weight, grad = step.read(i)
        mean = widen(means[i]) * beta1 + grad * (1 - beta1)
        square = widen(squares[i]) * beta2 + grad * (1 - beta2) * grad
        step.store(means[i], mean)
        step.store(squares[i], square)
        root = sqrt(square / (1 - beta2 ** steps[i])) + epsilon
        update = mean / (1 - beta1 ** steps[i]) / root + weight * decays[i]
        if decays[i] or always_adapt:
            own, proposed = (euclidean_norm(tensor, None, False) for tensor in (weight, update))
            both = (own > 0) & (proposed > 0)
            update = update * (where(both, own, 1.0) / where(both, proposed, 1.0))
        step.write(i, weight - update * rate)


def _divides(blocks: Tensor | None, shape: Shape) -> bool:
    if blocks is None or blocks.ndim != len(shape) or not blocks.dtype.is_floating_point:
        return False
    pairs = list(zip(blocks._shape, shape, strict=True))
    divides = all(count == size or (count and size % count == 0) for count, size in pairs)
    return divides and sum(count not in (1, size) for count, size in pairs) <= (len(shape) == 2)


def _block_means(grad: Tensor, blocks: Shape) -> Tensor:
    """The mean square of each block."""
    if grad.ndim == 2:
        rows, columns = grad._shape
        grad = reshape(grad, (blocks[0], rows // blocks[0], blocks[1], columns // blocks[1]))
        axes: Sequence[int] = (1, 3)
    else:
        axes = [axis for axis, count in enumerate(blocks) if count == 1]
    root = euclidean_norm(grad, axes, True) if axes else grad
    root = reshape(root, blocks) * math.sqrt(root._numel / grad._numel)
    return root * root


def _spread(blocks: Tensor, shape: Shape) -> Tensor:
    """A tensor that broadcasts to `shape`, with each block's value in all its places."""
    if blocks.ndim != 2:
        return blocks
    (rows, columns), counts = shape, blocks._shape
    height, width = (1 if count == 1 else size // count for size, count in zip(shape, counts, strict=True))
    tiled = broadcast(reshape(blocks, (counts[0], 1, counts[1], 1)), (counts[0], height, counts[1], width))
    return reshape(tiled, (rows if counts[0] > 1 else 1, columns if counts[1] > 1 else 1))


def _adam_mini(*args: Any) -> None:
    *common, means, squares, peaks, steps, decays, beta1, beta2, epsilon = args
    step, decays = adam_step(common, (means,), steps, decays, beta1, beta2, "adam_mini")
    steps = step.counts(steps)
    step.require_lengths(squares, peaks or squares)
    for param, square, peak in zip(step.params, squares, peaks or squares, strict=True):
        step.require(
            _divides(square, param._shape) and _divides(peak, param._shape) and peak._shape == square._shape,
            "each second moment must have one element for each block of its parameter",
        )
    for i, rate in enumerate(step.rates):
        if not step.params[i]._numel:
            continue
        weight, grad = step.read(i)
        square = widen(squares[i]) * beta2 + _block_means(grad, squares[i]._shape) * (1 - beta2)
        step.store(squares[i], square)
        if peaks:
            square = maximum(square, widen(peaks[i]))
            step.store(peaks[i], square)
        mean_bias, root_bias = 1 - beta1 ** steps[i], root_of(1 - beta2 ** steps[i])
        scale = _spread((rate * root_bias / mean_bias) / (sqrt(square) + epsilon * root_bias), weight._shape)
        if step.skip is not None:
            mean = moving_average(widen(means[i]), grad, beta1, 1 - beta1, smallest_normal(grad))
            step.put(means[i], mean)
            step.write(i, descend(weight, mean, cast(scale, weight.dtype), rate * decays[i]))
            continue
        # In place, so that each pass over a large parameter reads two tensors and writes one of them.
        mean, least = widen(means[i]), smallest_normal(grad)
        moving_average.inplace(mean, grad, beta1, 1 - beta1, least)
        descend.inplace(weight, mean, scale, rate * decays[i])
        if mean is not means[i]:
            overwrite(means[i], mean)
        if weight is not step.params[i]:
            step.write(i, weight)


def _optimizer(name: str, moments: str, settings: str, composite: Callable[..., None]) -> Procedure:
    writes = f"params, masters, {moments}"
    arguments = f"{COMMON}, {moments}, {settings}".rstrip(", ")
    return procedure(name, arguments, FLOATS, writes=writes, composite=composite, training=True)


adagrad = _optimizer("adagrad", "sums", "epsilon", _adagrad)
adadelta = _optimizer("adadelta", "squares, changes", "rho, epsilon", _adadelta)
# `means` is empty except for the centered form.
rmsprop = _optimizer("rmsprop", "velocities, squares, means", "rho, epsilon, momentum", _rmsprop)
adamax = _optimizer("adamax", "means, peaks", "steps, beta1, beta2, epsilon", _adamax)
# Adam's moments, and a step along `(a * mean + b * gradient) / (c * sqrt(square) + d)`. `blends` holds a, b,
# c and d for each parameter in turn.
blended_adam = _optimizer("blended_adam", "means, squares", "blends, beta1, beta2", _blended_adam)
# The gradient takes the place of `oldest`, also in `sums`, and the step is along the sum.
asgd = _optimizer("asgd", "sums, oldest", "", _asgd)
# Steps of `sizes`, whatever the rate.
rprop = _optimizer("rprop", "earlier, sizes", "least, most, shrink, grow", _rprop)
lamb = _optimizer("lamb", "means, squares", "steps, decays, beta1, beta2, epsilon, always_adapt", _lamb)
# Adam, but an element of `squares` and `peaks` stands for a block of the parameter. Their size on an axis is
# the parameter's or 1; on one axis of a matrix, any divisor.
adam_mini = _optimizer(
    "adam_mini", "means, squares, peaks", "steps, decays, beta1, beta2, epsilon", _adam_mini
)
