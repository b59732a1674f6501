"""Weights that a hook computes from other parameters before each forward pass."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from dygrad._binding.api import api
from dygrad._binding.numbers import integer
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.layout import parse_axis
from dygrad.kernels.core.modes import swap_autocast
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.write import overwrite
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Shape, widen
from dygrad.kernels.ops._normalization import channel_shape
from dygrad.kernels.ops.copy import cast, clone
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.norm import euclidean_norm
from dygrad.kernels.ops.random import draw_normal
from dygrad.kernels.ops.view import reshape, transpose
from dygrad.nn.functional._normalization import non_negative, require_floating
from dygrad.nn.functional.norm import normalize
from dygrad.nn.parameter import Parameter
from dygrad.utils import unique_name

if TYPE_CHECKING:
    from dygrad.nn.layer.layers import Layer

_Layer = TypeVar("_Layer", bound="Layer")


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    """`weight` with axis `dim` as the rows. Half types are widened."""
    others = [axis for axis in range(weight.ndim) if axis != dim]
    columns = math.prod(weight._shape[axis] for axis in others)
    return reshape(transpose(widen(weight), (dim, *others)), (weight._shape[dim], columns))


def _times(matrix: Tensor, vector: Tensor, transposed: bool) -> Tensor:
    with Swapped((swap_autocast, None)):  # a half type would round the singular value
        column = matmul(matrix, reshape(vector, (vector._numel, 1)), None, transposed, False, 1.0, 1.0)
    return reshape(column, (column._numel,))


def power_iteration(matrix: Tensor, u: Tensor, v: Tensor, steps: int, eps: float) -> tuple[Tensor, Tensor]:
    """Better estimates of the first singular vectors: new tensors, with no history."""
    matrix, u, v = matrix.detach(), clone(u.detach()), clone(v.detach())
    for _ in range(steps):
        v = normalize(_times(matrix, u, True), 2, 0, eps)
        u = normalize(_times(matrix, v, False), 2, 0, eps)
    return u, v


def spectrally_normalized(weight: Tensor, matrix: Tensor, u: Tensor, v: Tensor) -> Tensor:
    return in_dtype(widen(weight) / reduction.sum(u * _times(matrix, v, False), 0, False), weight.dtype)


class _Hook:
    """Keeps the attribute `name` up to date. It stays out of the layer's parameters and buffers."""

    def __init__(self, name: str) -> None:
        self.name = name

    def compute(self, layer: Layer) -> Tensor:
        raise NotImplementedError

    def __call__(self, layer: Layer, inputs: object) -> None:
        if self.name in layer._parameters:
            raise PreconditionNotMetError(
                f"{type(layer).__name__}: {self.name!r} is computed from other parameters for each call, so "
                "the parameter that was assigned to it would have no effect. Set those others."
            )
        vars(layer)[self.name] = self.compute(layer)


class _WeightNorm(_Hook):
    def __init__(self, name: str, dim: int | None, rank: int) -> None:
        super().__init__(name)
        self.dim = dim
        self.axes: Shape = tuple(axis for axis in range(rank) if axis != dim)

    def lengths(self, direction: Tensor) -> Tensor:
        return euclidean_norm(direction, self.axes, False) if self.axes else abs(direction)

    def compute(self, layer: Layer) -> Tensor:
        direction = getattr(layer, f"{self.name}_v")
        wide = widen(direction)
        lengths = self.lengths(wide)
        scale = getattr(layer, f"{self.name}_g") / (lengths + (lengths == 0))  # zeros stay zeros
        weight = wide * (scale if self.dim is None else reshape(scale, channel_shape(wide._shape, self.dim)))
        return in_dtype(weight, direction.dtype)


class _SpectralNorm(_Hook):
    def __init__(self, name: str, dim: int, steps: int, eps: float) -> None:
        super().__init__(name)
        self.dim, self.steps, self.eps = dim, steps, eps

    def compute(self, layer: Layer) -> Tensor:
        weight, *vectors = (getattr(layer, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        matrix = as_matrix(weight, self.dim)
        u, v = power_iteration(matrix, vectors[0], vectors[1], self.steps if layer.training else 0, self.eps)
        if layer.training:
            overwrite(vectors[0], u)
            overwrite(vectors[1], v)
        return spectrally_normalized(weight, matrix, u, v)


def _parameter(layer: Layer, name: str, op: str) -> Parameter:
    if not hasattr(layer, "_parameters"):
        raise InvalidTypeError(f"{op}: layer must be a Layer, but it is a {type(layer).__name__}.")
    weight: Parameter | None = layer._parameters.get(name)
    if weight is None:
        raise InvalidArgumentError(
            f"{op}: {type(layer).__name__} has no parameter {name!r}. It has {list(layer._parameters)}."
        )
    require_floating(weight, op, name)
    return weight


def _like(layer: Layer, model: Parameter, data: Tensor) -> Parameter:
    """A new parameter of the layer that trains as `model` does."""
    parameter = model._holding(cast(data.detach(), model.dtype))
    parameter.name = unique_name.generate(f"{layer.full_name()}.w")
    return parameter


@api
def weight_norm(layer: _Layer, name: str = "weight", dim: int | None = 0) -> _Layer:
    """Replace a parameter by a direction `<name>_v` and lengths `<name>_g`, one for each index of `dim`.

    With None, or as in Paddle with -1, the whole tensor has one length.
    """
    weight = _parameter(layer, name, "weight_norm")
    whole = dim is None or dim == -1 or weight.ndim == 0
    hook = _WeightNorm(name, None if whole else parse_axis(dim, weight.ndim, "weight_norm"), weight.ndim)
    delattr(layer, name)
    layer.add_parameter(f"{name}_v", _like(layer, weight, weight))
    layer.add_parameter(f"{name}_g", _like(layer, weight, hook.lengths(weight.detach())))
    hook(layer, ())
    layer.register_forward_pre_hook(hook)
    return layer


@api
def remove_weight_norm(layer: _Layer, name: str = "weight") -> _Layer:
    """Undo `weight_norm`: the parameter comes back, with its present value."""
    hooks: dict[int, Callable[..., Any]] = getattr(layer, "_forward_pre_hooks", {})
    for key, hook in hooks.items():
        if isinstance(hook, _WeightNorm) and hook.name == name:
            weight = _like(layer, getattr(layer, f"{name}_v"), hook.compute(layer))
            for attribute in (name, f"{name}_v", f"{name}_g"):
                delattr(layer, attribute)
            layer.add_parameter(name, weight)
            del hooks[key]
            return layer
    raise InvalidArgumentError(f"remove_weight_norm: {type(layer).__name__} has no weight norm on {name!r}.")


@api
def spectral_norm(
    layer: _Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _Layer:
    """Divide a parameter, kept as `<name>_orig`, by its largest singular value.

    Each forward pass in training mode improves the estimate. `dim` is the axis of the outputs: by default 1
    for Linear and the transposed convolutions, and otherwise 0.
    """
    op = "spectral_norm"
    weight = _parameter(layer, name, op)
    if weight.ndim == 0:
        raise InvalidArgumentError(f"{op}: {name} must have at least one axis, but it is 0-d.")
    if dim is None:
        kinds = {kind.__name__ for kind in type(layer).__mro__}
        outputs_second = kinds & {"Linear", "Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose"}
        dim = 1 if outputs_second and weight.ndim > 1 else 0
    steps = integer(n_power_iterations, op, "n_power_iterations", 1)
    hook = _SpectralNorm(name, parse_axis(dim, weight.ndim, op), steps, non_negative(eps, op, "eps"))
    delattr(layer, name)
    layer.add_parameter(f"{name}_orig", weight)
    for part, size in zip("uv", as_matrix(weight.detach(), hook.dim)._shape):
        start = draw_normal((size,), 0.0, 1.0, weight.dtype, weight._device)
        layer.register_buffer(f"{name}_{part}", normalize(start, 2, 0, hook.eps))
    vars(layer)[name] = clone(weight.detach())
    layer.register_forward_pre_hook(hook)
    return layer
