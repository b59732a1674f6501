"""The normalization layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from dygrad._binding.arguments import dtype_or_default
from dygrad._binding.numbers import choice, integer
from dygrad.kernels.core.dtype import DTypeLike
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_axis, parse_shape
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.functional import norm
from dygrad.nn.functional._normalization import non_negative, require_floating
from dygrad.nn.functional._windows import CHANNELS_FIRST, CHANNELS_LAST
from dygrad.nn.initializer import Constant, Normal
from dygrad.nn.layer._batch_norm import (
    BatchNorm,
    BatchNorm1D,
    BatchNorm2D,
    BatchNorm3D,
    _BatchNormBase as _BatchNormBase,
    check_ndim,
)
from dygrad.nn.layer._spatial import spatial
from dygrad.nn.layer._sync_batch_norm import SyncBatchNorm
from dygrad.nn.layer.layers import Layer
from dygrad.nn.param_attr import ParamAttr, ParamAttrLike
from dygrad.nn.parameter import Parameter
from dygrad.nn.utils._reparametrize import as_matrix, power_iteration, spectrally_normalized

__all__ = [
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "BatchNorm3D",
    "CosineSimilarity",
    "GroupNorm",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "LayerNorm",
    "LocalResponseNorm",
    "RMSNorm",
    "SpectralNorm",
    "SyncBatchNorm",
]


class _Affine(Layer):
    """A norm with a scale that starts at 1 and a shift that starts at 0."""

    def __init__(self, epsilon: float, eps: float | None = None, dtype: DTypeLike | None = None) -> None:
        super().__init__(dtype=dtype_or_default(dtype).name)
        self._epsilon = non_negative(epsilon if eps is None else eps, type(self).__name__, "epsilon")

    def _scale(self, size: int, attr: ParamAttrLike, device: PlaceLike | None = None) -> Any:
        return self.create_parameter([size], attr, self._dtype, False, Constant(1.0), device)

    def _shift(self, size: int, attr: ParamAttrLike, device: PlaceLike | None = None) -> Any:
        return self.create_parameter([size], attr, self._dtype, True, None, device)


class _OverLastAxes(_Affine):
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float,
        eps: float | None,
        dtype: DTypeLike | None,
    ) -> None:
        super().__init__(epsilon, eps, dtype)
        self._normalized_shape = list(parse_shape(normalized_shape, type(self).__name__, "normalized_shape"))

    def extra_repr(self) -> str:
        return f"normalized_shape={self._normalized_shape}, epsilon={self._epsilon}"


class LayerNorm(_OverLastAxes):
    """Normalizes the last axes of each sample to mean 0 and variance 1, then scales and shifts them.

    Unlike in PyTorch, the weight and the bias are flat vectors, even for several axes.

    Args:
        normalized_shape: The size of the last axis, or the sizes of the last few.
        epsilon: Added to the variance.
        elementwise_affine: False leaves out the weight and the bias.
        bias: False leaves out the bias.
        device: Where to create it, by default on the current device.
        dtype: The dtype, by default `get_default_dtype()`.
        weight_attr: A `ParamAttr` or an initializer for the weight, which starts at 1. False leaves it out.
        bias_attr: The same for the bias, which starts at 0.
        name: Unused.
        eps: Another name for `epsilon`.

    Shape:
        The input and the output are `[..., *normalized_shape]`.

    Examples:
        >>> nn.LayerNorm(2)(dygrad.to_tensor([[3.0, 5.0]])).round().tolist()
        [[-1.0, 1.0]]
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        name: str | None = None,
        eps: float | None = None,
    ) -> None:
        super().__init__(normalized_shape, epsilon, eps, dtype)
        self._weight_attr = weight_attr if elementwise_affine else False
        self._bias_attr = bias_attr if elementwise_affine and bias else False
        size = math.prod(self._normalized_shape)
        self.weight: Parameter | None = self._scale(size, self._weight_attr, device)
        self.bias: Parameter | None = self._shift(size, self._bias_attr, device)

    def forward(self, input: Tensor) -> Tensor:
        return norm.layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)


class RMSNorm(_OverLastAxes):
    """Divides the last axes by their root mean square, and scales them. `eps` is `epsilon`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        *,
        elementwise_affine: bool = True,
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike = None,
        name: str | None = None,
        eps: float | None = None,
    ) -> None:
        super().__init__(normalized_shape, epsilon, eps, dtype)
        size, attr = math.prod(self._normalized_shape), weight_attr if elementwise_affine else False
        self.weight: Parameter | None = self._scale(size, attr, device)

    def forward(self, input: Tensor) -> Tensor:
        return norm.rms_norm(input, self._normalized_shape, self.weight, self._epsilon)[0]


class GroupNorm(_Affine):
    """Normalizes each group of channels in each sample, then scales and shifts each channel.

    Args:
        num_groups: The number of groups, which must divide `num_channels`.
        num_channels: The number of channels.
        epsilon: Added to the variance.
        affine: False leaves out the weight and the bias.
        device: Where to create it, by default on the current device.
        dtype: The dtype, by default `get_default_dtype()`.
        weight_attr: A `ParamAttr` or an initializer for the weight, which starts at 1. False leaves it out.
        bias_attr: The same for the bias, which starts at 0.
        data_format: A format such as "NCHW" or "NHWC", which says where the channels are.
        name: Unused.
        eps: Another name for `epsilon`.

    Shape:
        The input and the output are `[N, C, ...]`, or channels last.

    Examples:
        >>> nn.GroupNorm(2, 4)(dygrad.to_tensor([[1.0, 3.0, 50.0, 10.0]])).round().tolist()
        [[-1.0, 1.0, 1.0, -1.0]]
    """

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        *,
        affine: bool = True,
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
        eps: float | None = None,
    ) -> None:
        super().__init__(epsilon, eps, dtype)
        self._num_groups = integer(num_groups, "GroupNorm", "num_groups", 1)
        self._num_channels = integer(num_channels, "GroupNorm", "num_channels", 0)
        if self._num_channels % self._num_groups:
            raise InvalidArgumentError(
                f"GroupNorm: num_groups must divide num_channels, {num_channels}, but it is {num_groups}."
            )
        self._data_format = choice(data_format, "GroupNorm", "data_format", *CHANNELS_FIRST, *CHANNELS_LAST)
        self._weight_attr, self._bias_attr = (weight_attr, bias_attr) if affine else (False, False)
        self.weight: Parameter | None = self._scale(self._num_channels, self._weight_attr, device)
        self.bias: Parameter | None = self._shift(self._num_channels, self._bias_attr, device)

    def forward(self, input: Tensor) -> Tensor:
        return norm.group_norm(
            input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format
        )

    def extra_repr(self) -> str:
        return f"num_groups={self._num_groups}, num_channels={self._num_channels}, epsilon={self._epsilon}"


class _InstanceNormBase(_Affine):
    """There are no running statistics, so `momentum` changes no result."""

    _ndims: tuple[int, ...] = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(epsilon)
        op = type(self).__name__
        self._num_features = integer(num_features, op, "num_features", 0)
        self._data_format = choice(data_format, op, "data_format", *CHANNELS_FIRST, *CHANNELS_LAST)
        self._momentum, self._weight_attr, self._bias_attr = momentum, weight_attr, bias_attr
        self.scale: Parameter | None = self._scale(self._num_features, weight_attr)
        self.bias: Parameter | None = self._shift(self._num_features, bias_attr)

    def forward(self, input: Tensor) -> Tensor:
        check_ndim(self, input, self._ndims)
        return norm.instance_norm(
            input, weight=self.scale, bias=self.bias, eps=self._epsilon, data_format=self._data_format
        )

    def extra_repr(self) -> str:
        return f"num_features={self._num_features}, epsilon={self._epsilon}"


@spatial(1)
class InstanceNorm1D(_InstanceNormBase):
    """Normalizes each channel of each sequence by itself."""

    _ndims = (2, 3)


@spatial(2)
class InstanceNorm2D(_InstanceNormBase):
    """Normalizes each channel of each image by itself."""

    _ndims = (4,)


@spatial(3)
class InstanceNorm3D(_InstanceNormBase):
    """Normalizes each channel of each volume by itself."""

    _ndims = (5,)


class LocalResponseNorm(Layer):
    """Damps each channel by the mean square of its neighbours."""

    def __init__(
        self,
        size: int,
        alpha: float = 1e-4,
        beta: float = 0.75,
        k: float = 1.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k
        self.data_format, self.name = data_format, name

    def forward(self, input: Tensor) -> Tensor:
        return norm.local_response_norm(input, self.size, self.alpha, self.beta, self.k, self.data_format)

    def extra_repr(self) -> str:
        text = f"size={self.size}, alpha={self.alpha}, beta={self.beta}, k={self.k}"
        return text if self.data_format == "NCHW" else f"{text}, data_format={self.data_format}"


class SpectralNorm(Layer):
    """Divides a weight by an estimate of its largest singular value, with axis `dim` as the rows.

    As in Paddle, every call starts its `power_iters` steps from the same vectors. `nn.utils.spectral_norm`
    carries them on from call to call.
    """

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        shape = self._weight_shape = list(parse_shape(weight_shape, "SpectralNorm", "weight_shape"))
        if not shape or 0 in shape:
            raise InvalidArgumentError(f"SpectralNorm: weight_shape must not be empty, but it is {shape}.")
        self._dim = parse_axis(dim, len(shape), "SpectralNorm")
        self._power_iters = integer(power_iters, "SpectralNorm", "power_iters", 0)
        self._epsilon = non_negative(eps, "SpectralNorm", "eps")
        rows, fixed = shape[self._dim], ParamAttr(initializer=Normal(0.0, 1.0), trainable=False)
        self.weight_u: Parameter = self.create_parameter([rows], fixed, dtype)
        self.weight_v: Parameter = self.create_parameter([math.prod(shape) // rows], fixed, dtype)

    def forward(self, x: Tensor) -> Tensor:
        if require_floating(x, "SpectralNorm").shape != self._weight_shape:
            raise InvalidArgumentError(f"SpectralNorm: x must be {self._weight_shape}, but it is {x.shape}.")
        matrix = as_matrix(x, self._dim)
        u, v = power_iteration(matrix, self.weight_u, self.weight_v, self._power_iters, self._epsilon)
        return spectrally_normalized(x, matrix, u, v)


class CosineSimilarity(Layer):
    """The cosine of the angle between two inputs along `axis`."""

    def __init__(self, axis: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self._axis, self._eps = axis, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return norm.cosine_similarity(x1, x2, self._axis, self._eps)

    def extra_repr(self) -> str:
        return f"axis={self._axis}, eps={self._eps}"
