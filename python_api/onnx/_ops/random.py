"""Random numbers, from dygrad's generator. A node's own `seed` is refused: it could not be kept."""

from typing import Any

from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.dtype import DType, bool_, float32, float64
from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.random import draw_normal, draw_uniform
from dygrad.onnx._ops.common import filled
from dygrad.onnx._ops.table import Metadata, Number, maps


@maps("RandomNormal", is_random=True)
def normal(*, dtype: DType = float32, mean: float = 0.0, scale: float = 1.0, shape: list[int]) -> Tensor:
    return draw_normal(tuple(shape), mean, scale, dtype, current_device())


@maps("RandomNormalLike", is_random=True)
def normal_like(x: Metadata, *, dtype: DType | None = None, mean: float = 0.0, scale: float = 1.0) -> Tensor:
    return normal(dtype=dtype or x.dtype, mean=mean, scale=scale, shape=x.shape)


@maps("RandomUniform", is_random=True)
def uniform(*, dtype: DType = float32, high: float = 1.0, low: float = 0.0, shape: list[int]) -> Tensor:
    return draw_uniform(tuple(shape), low, high, dtype, current_device())


@maps("RandomUniformLike", is_random=True)
def uniform_like(x: Metadata, *, dtype: DType | None = None, high: float = 1.0, low: float = 0.0) -> Tensor:
    return uniform(dtype=dtype or x.dtype, high=high, low=low, shape=x.shape)


@maps("Bernoulli", is_random=True)
def bernoulli(chances: Tensor, *, dtype: DType | None = None) -> Tensor:
    draws = uniform(dtype=float64, shape=chances.shape)
    return in_dtype(draws < chances, dtype or chances.dtype)


@maps("Dropout")
def dropout(
    x: Tensor,
    ratio: Number = 0.5,
    training_mode: Number = False,
    *,
    seed: int = 0,
    outputs: int,
    version: int,
) -> tuple[Any, ...]:
    """Nothing is drawn, so `seed` changes nothing."""
    if training_mode and ratio != 0:
        raise UnimplementedError("training_mode is set. Export the model in eval mode.")
    return (x,) if outputs == 1 else (x, filled(x.shape, True, bool_ if version >= 10 else x.dtype))
