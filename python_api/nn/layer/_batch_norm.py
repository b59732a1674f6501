"""The batch normalization layers."""

from __future__ import annotations

from dygrad._binding.numbers import choice, integer, real
from dygrad.kernels.core.dtype import DTypeLike, as_dtype, default_dtype
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops._normalization import computed_in
from dygrad.nn.functional._normalization import non_negative, normalize_channels
from dygrad.nn.functional._windows import CHANNELS_FIRST, CHANNELS_LAST
from dygrad.nn.initializer import Constant
from dygrad.nn.layer._spatial import spatial
from dygrad.nn.layer.activation import named_activation
from dygrad.nn.layer.layers import Layer
from dygrad.nn.param_attr import ParamAttr, ParamAttrLike
from dygrad.nn.parameter import Parameter


def check_ndim(layer: Layer, x: Tensor, ndims: tuple[int, ...]) -> None:
    if not isinstance(x, Tensor) or x.ndim not in ndims:
        op = type(layer).__name__
        shape, allowed = require_tensor(x, op, "input").shape, " or ".join(map(str, ndims))
        raise InvalidArgumentError(f"{op}: input must have {allowed} axes, but it is {shape}.")


class _WithStatistics(Layer):
    """A weight, a bias and running statistics. As in Paddle, those are parameters that are not trained."""

    _holds_statistics = False  # while a layer that learns in eval mode is saved, as programs have no state

    def __init__(
        self,
        channels: int,
        momentum: float,
        epsilon: float,
        attrs: tuple[ParamAttrLike, ParamAttrLike],
        names: tuple[str | None, str | None],
        dtype: DTypeLike,
    ) -> None:
        super().__init__(dtype=computed_in(as_dtype(dtype)).name)
        op = type(self).__name__
        self._momentum = real(momentum, op, "momentum", 0, 1)
        self._epsilon = non_negative(epsilon, op, "epsilon")
        shape = [channels]
        self.weight: Parameter | None = self.create_parameter(
            shape, attrs[0], self._dtype, default_initializer=Constant(1.0)
        )
        self.bias: Parameter | None = self.create_parameter(shape, attrs[1], self._dtype, is_bias=True)
        self._mean: Parameter = self.create_parameter(
            shape, ParamAttr(names[0], Constant(0.0), trainable=False), self._dtype
        )
        self._variance: Parameter = self.create_parameter(
            shape, ParamAttr(names[1], Constant(1.0), trainable=False), self._dtype
        )

    def _normalize(self, x: Tensor, uses_batch: bool, data_format: str, relu: bool = False) -> Tensor:
        running: list[Tensor] = [self._mean, self._variance]
        if self._holds_statistics:  # the result does not depend on them
            running = [statistic.clone() for statistic in running]
        return normalize_channels(
            type(self).__name__,
            x,
            running[0],
            running[1],
            self.weight,
            self.bias,
            uses_batch,
            self._momentum,
            self._epsilon,
            data_format,
            None,
            relu,
        )


class BatchNorm(_WithStatistics):
    """Batch normalization for any rank, with an optional activation. `BatchNorm2D` describes it.

    Args:
        num_channels: The number of channels.
        act: The name of an activation to apply afterward, such as "relu".
        is_test: Whether the layer starts in evaluation mode.
        momentum: The share of the running statistics that an update keeps. 0.9 here is 0.1 in PyTorch.
        epsilon: Added to the variance.
        param_attr: A `ParamAttr` or an initializer for the scale. False leaves it out.
        bias_attr: The same for the shift.
        dtype: The parameters' dtype. A half type gives float32.
        data_layout: A format such as "NCHW" or "NHWC", which says where the channels are.
        in_place: Has no effect.
        moving_mean_name: A name for the running mean.
        moving_variance_name: A name for the running variance.
        do_model_average_for_mean_and_var: Has no effect.
        use_global_stats: Whether to use the running statistics in both modes.
        trainable_statistics: Whether to use the batch's statistics, and learn from them, in evaluation mode
            too.

    Shape:
        The input and the output are `[N, C, ...]`, or channels last.

    Examples:
        >>> nn.BatchNorm(1, act="relu")(dygrad.to_tensor([[3.0], [5.0]])).round().tolist()
        [[0.0], [1.0]]
    """

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        dtype: DTypeLike = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        channels = integer(num_channels, "BatchNorm", "num_channels", 0)
        names = moving_mean_name, moving_variance_name
        super().__init__(channels, momentum, epsilon, (param_attr, bias_attr), names, dtype)
        self._mean.do_model_average = self._variance.do_model_average = do_model_average_for_mean_and_var
        if act is not None:
            named_activation(act, "BatchNorm", "act")
        self._param_attr, self._bias_attr, self._act, self._in_place = param_attr, bias_attr, act, in_place
        self._data_layout = choice(data_layout, "BatchNorm", "data_layout", *CHANNELS_FIRST, *CHANNELS_LAST)
        self.training = not is_test
        self._use_global_stats = use_global_stats
        self._trainable_statistics = trainable_statistics

    def forward(self, input: Tensor) -> Tensor:
        learns = self._trainable_statistics or self.training
        out = self._normalize(
            input, learns and not self._use_global_stats, self._data_layout, self._act == "relu"
        )
        if self._act is not None and self._act != "relu":
            out = named_activation(self._act, "BatchNorm", "act")(out)
        return out


class _BatchNormBase(_WithStatistics):
    """`use_global_stats`, unless None, chooses the running statistics or the batch's in either mode."""

    _ndims: tuple[int, ...] = (2, 3, 4, 5)
    _formats: tuple[str, ...] = CHANNELS_FIRST + CHANNELS_LAST

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        op = type(self).__name__
        channels = integer(num_features, op, "num_features", 0)
        names = (f"{name}_mean", f"{name}_variance") if name else (None, None)
        super().__init__(channels, momentum, epsilon, (weight_attr, bias_attr), names, default_dtype())
        self._num_features, self._weight_attr, self._bias_attr = channels, weight_attr, bias_attr
        self._data_format = choice(data_format, op, "data_format", *self._formats)
        self._use_global_stats = use_global_stats
        self._name = name

    def forward(self, input: Tensor) -> Tensor:
        check_ndim(self, input, self._ndims)
        fixed = self._use_global_stats
        return self._normalize(input, self.training if fixed is None else not fixed, self._data_format)

    def extra_repr(self) -> str:
        text = f"num_features={self._num_features}, momentum={self._momentum}, epsilon={self._epsilon}"
        if self._data_format != "NCHW":
            text += f", data_format={self._data_format}"
        return f"{text}, name={self._name}" if self._name else text


@spatial(1)
class BatchNorm1D(_BatchNormBase):
    """Normalizes each channel of a batch of vectors or signals, as `BatchNorm2D` does for images.

    Args:
        num_features: The number of channels.
        momentum: The share of the running statistics that an update keeps. 0.9 here is 0.1 in PyTorch.
        epsilon: Added to the variance.
        weight_attr: A `ParamAttr` or an initializer for the scale, which starts at 1. False leaves it out.
        bias_attr: The same for the shift, which starts at 0.
        data_format: "NCL" or "NLC". `[N, C]` input suits both.
        use_global_stats: True always uses the running statistics, and False always the batch's.
        name: A prefix for the names of the running statistics.

    Shape:
        The input and the output are `[N, C]`, `[N, C, L]` or `[N, L, C]`.

    Examples:
        >>> nn.BatchNorm1D(1)(dygrad.to_tensor([[3.0], [5.0]])).round().tolist()
        [[-1.0], [1.0]]
    """

    _ndims = (2, 3)
    _formats = ("NC", "NCL", "NLC", "NCHW", "NHWC")


@spatial(2)
class BatchNorm2D(_BatchNormBase):
    """Normalizes each channel of a batch of images, then scales and shifts it.

    In training mode it uses the batch's mean and variance, and updates the running ones, `_mean` and
    `_variance`. In evaluation mode it uses those. Unlike in PyTorch, they are frozen parameters, the running
    variance is the biased one, and `momentum` comes before `epsilon`.

    Args:
        num_features: The number of channels.
        momentum: The share of the running statistics that an update keeps. 0.9 here is 0.1 in PyTorch.
        epsilon: Added to the variance.
        weight_attr: A `ParamAttr` or an initializer for the scale, which starts at 1. False leaves it out.
        bias_attr: The same for the shift, which starts at 0.
        data_format: "NCHW" or "NHWC".
        use_global_stats: True always uses the running statistics, and False always the batch's.
        name: A prefix for the names of the running statistics.

    Shape:
        The input and the output are `[N, C, H, W]`, or channels last.

    Examples:
        >>> layer = nn.BatchNorm2D(1, momentum=0.75)
        >>> layer(dygrad.to_tensor([[[[3.0, 5.0]]]])).round().tolist(), layer._mean.tolist()
        ([[[[-1.0, 1.0]]]], [1.0])
    """

    _ndims = (4,)
    _formats = ("NCHW", "NHWC")


@spatial(3)
class BatchNorm3D(_BatchNormBase):
    """Batch normalization of volumes."""

    _ndims = (5,)
    _formats = ("NCDHW", "NDHWC", "NCHW", "NHWC")
