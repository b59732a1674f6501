"""Linear, Embedding, the dropouts, and the layers that only pass data on."""

from __future__ import annotations

from typing import Any

from dygrad._binding.arguments import Integers
from dygrad._binding.numbers import choice, integer, real
from dygrad.kernels.core.dtype import DTypeLike, default_dtype
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import overwrite
from dygrad.kernels.ops.view import subscript
from dygrad.nn.functional import (
    alpha_dropout,
    dropout,
    dropout2d,
    dropout3d,
    embedding,
    feature_alpha_dropout,
)
from dygrad.nn.functional._linear import affine, bilinear
from dygrad.nn.functional._windows import FORMATS
from dygrad.nn.layer._spatial import spatial
from dygrad.nn.layer.folding import Fold, Unfold
from dygrad.nn.layer.layers import Layer
from dygrad.nn.layer.padding import Pad1D, Pad2D, Pad3D, ZeroPad2D
from dygrad.nn.layer.vision import Upsample, UpsamplingBilinear2D, UpsamplingNearest2D
from dygrad.nn.param_attr import ParamAttrLike, require_weight
from dygrad.nn.parameter import Parameter
from dygrad.tensor.manipulation import flatten, unflatten

__all__ = [
    "AlphaDropout",
    "FeatureAlphaDropout",
    "Bilinear",
    "Dropout",
    "Dropout2D",
    "Dropout3D",
    "Embedding",
    "Flatten",
    "Identity",
    "Linear",
    "Unflatten",
]
# Paddle keeps these here too.
__all__ += ["Pad1D", "Pad2D", "Pad3D", "ZeroPad2D", "Upsample", "UpsamplingBilinear2D", "UpsamplingNearest2D"]
__all__ += ["Fold", "Unfold"]


def _name_repr(name: str | None) -> str:
    return f", name={name}" if name else ""


class Identity(Layer):
    """Returns its input, so that it can stand in for another layer.

    Args:
        *args: Ignored.
        **kwargs: Ignored.

    Examples:
        >>> x = dygrad.ones([2])
        >>> nn.Identity()(x) is x
        True
    """

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Layer):
    """Merges consecutive axes into one. By default it keeps the batch axis.

    Args:
        start_axis: The first axis to merge.
        stop_axis: The last axis to merge.

    Shape:
        By default, `[N, a, b, ...]` becomes `[N, a * b * ...]`.

    Examples:
        >>> nn.Flatten()(dygrad.ones([2, 3, 4])).shape
        [2, 12]
    """

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis = start_axis
        self.stop_axis = stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return flatten(input, self.start_axis, self.stop_axis)


class Unflatten(Layer):
    """Splits one axis into several. One of their sizes may be -1."""

    def __init__(self, axis: int, shape: Integers, name: str | None = None) -> None:
        super().__init__()
        self.axis, self.shape, self.name = axis, shape, name

    def forward(self, input: Tensor) -> Tensor:
        return unflatten(input, self.axis, self.shape)


class Linear(Layer):
    """Computes `input @ weight + bias`.

    The weight is `[in_features, out_features]`, which is the transpose of PyTorch's. It starts
    Xavier-uniform, and the bias starts at zero.

    Args:
        in_features: The size of the input's last axis.
        out_features: The size of the output's last axis.
        weight_attr: A `ParamAttr` or an initializer for the weight.
        bias_attr: The same for the bias. False leaves the bias out.
        name: Unused.

    Shape:
        `[..., in_features]` becomes `[..., out_features]`.

    Examples:
        >>> layer = nn.Linear(4, 3)
        >>> layer(dygrad.ones([8, 4])).shape, layer.weight.shape
        ([8, 3], [4, 3])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=default_dtype().name)
        shape = [
            integer(in_features, "Linear", "in_features", 0),
            integer(out_features, "Linear", "out_features", 0),
        ]
        require_weight(weight_attr, type(self).__name__)
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self.weight: Parameter = self.create_parameter(shape, weight_attr, self._dtype)
        self.bias: Parameter | None = self.create_parameter(shape[1:], bias_attr, self._dtype, is_bias=True)
        self.name = name

    def forward(self, input: Tensor) -> Tensor:
        return affine(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        n_in, n_out = self.weight.shape
        return (
            f"in_features={n_in}, out_features={n_out}, dtype={self.weight.dtype.name}{_name_repr(self.name)}"
        )


class Embedding(Layer):
    """Looks up a trainable vector for each id. Unlike PyTorch's, the table starts Xavier-uniform.

    Args:
        num_embeddings: The number of rows. Ids must be in `[0, num_embeddings)`.
        embedding_dim: The size of each row.
        padding_idx: An id that always gives zeros and gets no gradient. It may count from the end.
        max_norm: A row with a larger norm is scaled down, in the table, when it is read.
        norm_type: The order of that norm.
        scale_grad_by_freq: Whether a row's gradient is divided by how often its id occurs.
        sparse: Whether the gradient holds only the rows that were read.
        _weight: A tensor to use as the table.
        _freeze: Whether to keep the table from training.
        device: Where to create it, by default on the current device.
        dtype: The dtype, by default `get_default_dtype()`.
        weight_attr: A `ParamAttr` or an initializer for the weight.
        name: Unused.

    Shape:
        Ids of shape `[...]` become `[..., embedding_dim]`.

    Examples:
        >>> table = nn.Embedding(10, 2, padding_idx=0)
        >>> rows = table(dygrad.to_tensor([7, 0, 3]))
        >>> rows.shape, rows[1].tolist()
        ([3, 2], [0.0, 0.0])
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=default_dtype().name if dtype is None else dtype)
        rows = self._num_embeddings = integer(num_embeddings, "Embedding", "num_embeddings", 1)
        self._embedding_dim = integer(embedding_dim, "Embedding", "embedding_dim", 1)
        self._padding_idx = (
            None if padding_idx is None else parse_int(padding_idx, "Embedding", "padding_idx")
        )
        if self._padding_idx is not None and not -rows <= self._padding_idx < rows:
            raise InvalidArgumentError(
                f"Embedding: padding_idx must lie in [{-rows}, {rows}), but is {padding_idx}."
            )
        self._max_norm, self._norm_type = max_norm, norm_type
        self._scale_grad_by_freq, self._sparse = scale_grad_by_freq, sparse
        self._weight_attr, self._name = weight_attr, name
        shape = [rows, self._embedding_dim]
        if _weight is None:
            require_weight(weight_attr, type(self).__name__)
            self.weight: Parameter = self.create_parameter(shape, weight_attr, self._dtype, device=device)
            if self._padding_idx is not None:
                overwrite(subscript(self.weight.detach(), (self._padding_idx,)), 0)
        else:
            if require_tensor(_weight, "Embedding", "_weight").shape != shape:
                raise InvalidArgumentError(f"Embedding: _weight must be {shape}, but is {_weight.shape}.")
            if weight_attr is not None:
                raise InvalidArgumentError("Embedding: give _weight or weight_attr, not both.")
            self.weight = _weight if isinstance(_weight, Parameter) else Parameter(_weight)
            self.to(device, dtype)
        if _freeze:
            self.weight.stop_gradient = True

    def forward(self, x: Tensor) -> Tensor:
        return embedding(
            x,
            self.weight,
            self._padding_idx,
            self._max_norm,
            self._norm_type,
            self._sparse,
            self._scale_grad_by_freq,
        )

    def extra_repr(self) -> str:
        padding = "" if self._padding_idx is None else f", padding_idx={self._padding_idx}"
        return (
            f"{self._num_embeddings}, {self._embedding_dim}{padding}, sparse={self._sparse}, "
            f"scale_grad_by_freq={self._scale_grad_by_freq}{_name_repr(self._name)}"
        )


class Dropout(Layer):
    """In training mode, sets each element to zero with probability `p`.

    Args:
        p: The probability of dropping an element.
        inplace: Whether to write the result into the input.
        axis: The axes along which the mask varies, by default all.
        mode: "upscale_in_train" divides the kept elements by `1 - p`. "downscale_in_infer" multiplies by
            `1 - p` outside training instead.
        name: Unused.

    Shape:
        The output is shaped like the input.

    Examples:
        >>> layer, x = nn.Dropout(0.5), dygrad.ones([100])
        >>> layer(x).unique().tolist(), layer.eval()(x).unique().tolist()
        ([0.0, 2.0], [1.0])
    """

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: Integers | None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.p = real(p, "Dropout", "p", 0.0, 1.0)
        self.inplace, self.axis, self.mode, self.name = inplace, axis, mode, name

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.axis, self.training, self.inplace, self.mode)

    def extra_repr(self) -> str:
        return (
            f"p={self.p}, axis={self.axis}, mode={self.mode}, inplace={self.inplace}{_name_repr(self.name)}"
        )


class AlphaDropout(Layer):
    """`functional.alpha_dropout` as a layer."""

    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self.p, self.name = real(p, type(self).__name__, "p", 0.0, 1.0), name

    def forward(self, input: Tensor) -> Tensor:
        return alpha_dropout(input, self.p, self.training)

    def extra_repr(self) -> str:
        return f"p={self.p}{_name_repr(self.name)}"


class FeatureAlphaDropout(AlphaDropout):
    """`functional.feature_alpha_dropout` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return feature_alpha_dropout(input, self.p, self.training)


class _ChannelDropout(Layer):
    _rank: int

    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__()
        op = type(self).__name__
        self.p, self.name = real(p, op, "p", 0.0, 1.0), name
        self.data_format = choice(data_format, op, "data_format", *FORMATS[self._rank])

    def extra_repr(self) -> str:
        return f"p={self.p}, data_format={self.data_format}{_name_repr(self.name)}"


@spatial(2)
class Dropout2D(_ChannelDropout):
    """In training mode, zeroes whole channels of images with probability `p`."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout2d(input, self.p, self.training, self.data_format)


@spatial(3)
class Dropout3D(_ChannelDropout):
    """In training mode, zeroes whole channels of volumes with probability `p`."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout3d(input, self.p, self.training, self.data_format)


class Bilinear(Layer):
    """`out[n, k] = x1[n] @ weight[k] @ x2[n] + bias[0, k]`."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=default_dtype().name)
        sizes = {"out_features": out_features, "in1_features": in1_features, "in2_features": in2_features}
        shape = [integer(size, "Bilinear", arg, 0) for arg, size in sizes.items()]
        require_weight(weight_attr, type(self).__name__)
        self.weight: Parameter = self.create_parameter(shape, weight_attr, self._dtype)
        self.bias: Parameter | None = self.create_parameter([1, shape[0]], bias_attr, self._dtype, True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return bilinear(x1, x2, self.weight, self.bias)

    def extra_repr(self) -> str:
        out, in1, in2 = self.weight.shape
        return f"in1_features={in1}, in2_features={in2}, out_features={out}, dtype={self.weight.dtype.name}"
