"""SyncBatchNorm."""

from __future__ import annotations

from functools import cache
from typing import Any

from dygrad.kernels.core.errors import InvalidTypeError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import batch_norm as ops
from dygrad.nn.functional._normalization import as_operand, channel_axis, check_running, update_running
from dygrad.nn.functional.activation import relu as rectified
from dygrad.nn.initializer import Constant
from dygrad.nn.layer._batch_norm import BatchNorm1D, BatchNorm2D, BatchNorm3D, _BatchNormBase, _WithStatistics
from dygrad.nn.layer.layers import Layer
from dygrad.nn.param_attr import ParamAttr, ParamAttrLike


def _has_other_ranks() -> bool:
    from dygrad._mpi.job import placement  # Most users of nn never need it.

    return placement().size > 1


class SyncBatchNorm(_BatchNormBase):
    """Batch normalization that trains with the statistics of all ranks' batches together.

    Those batches may differ in size, or be empty. In training mode every rank must call the layer. As in
    Paddle, an attribute of False gives a weight of ones or a bias of zeros that is not trained.
    """

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, None, name)
        for member, value in (("weight", 1.0), ("bias", 0.0)):
            if getattr(self, member) is None:
                attr = ParamAttr(initializer=Constant(value), trainable=False)
                setattr(self, member, self.create_parameter([num_features], attr, self._dtype, not value))

    def _normalize(self, x: Tensor, uses_batch: bool, data_format: str, relu: bool = False) -> Tensor:
        if not (uses_batch and _has_other_ranks()):
            return super()._normalize(x, uses_batch, data_format, relu)
        from dygrad._mpi.batch_statistics import over_all_ranks

        op = type(self).__name__
        axis = channel_axis(x, data_format, op)
        check_running(op, x, axis, self._mean, self._variance)
        weight, bias = as_operand(x, self.weight, op, "weight"), as_operand(x, self.bias, op, "bias")
        _, mean, variance = ops.batch_norm(x, None, None, None, axis, self._epsilon)
        joint = over_all_ranks(mean, variance, x._numel // max(x._shape[axis], 1))
        if joint is None:  # A batch of one value passes through.
            return super()._normalize(x, uses_batch, data_format, relu)
        mean, variance = joint
        update_running(self._mean, mean, self._momentum)
        update_running(self._variance, variance, self._momentum)
        out: Tensor = ops.fixed_batch_norm(x, mean, variance, weight, bias, None, axis, self._epsilon)
        return rectified(out) if relu else out

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """Replace each batch norm by a SyncBatchNorm with the same tensors, mode and hooks.

        A BatchNorm, or a layer of a subclass, also keeps its methods, and so its activation.
        """
        if not isinstance(layer, Layer):
            raise InvalidTypeError(f"convert_sync_batchnorm: layer must be a Layer, but it is {layer!r}.")
        converted: dict[Layer, Layer] = {}
        everything = layer.sublayers(include_self=True)
        for old in everything:
            if isinstance(old, SyncBatchNorm) or not isinstance(old, _WithStatistics):
                continue
            is_plain = type(old) in (BatchNorm1D, BatchNorm2D, BatchNorm3D)
            converted[old] = cls.__new__(cls) if is_plain else _blank(type(old))
            converted[old].__setstate__(old.__getstate__())
        for parent in everything:
            table = converted.get(parent, parent)._sub_layers
            table.update({name: converted[old] for name, old in table.items() if old in converted})
        return converted.get(layer, layer)


@cache
def _synchronized(base: Any) -> type[Layer]:
    """The subclass of a batch norm that is a SyncBatchNorm too."""

    class Synchronized(base, SyncBatchNorm):
        extra_repr = base.extra_repr
        _has_normalized = False

        def _normalize(self, *args: Any, **keywords: Any) -> Tensor:
            self._has_normalized = True
            out: Tensor = super()._normalize(*args, **keywords)
            return out

        def forward(self, *args: Any, **keywords: Any) -> Any:
            self._has_normalized, version = False, self._mean._version
            out = super().forward(*args, **keywords)
            if self._mean._version != version and not self._has_normalized and _has_other_ranks():
                raise UnimplementedError(
                    f"convert_sync_batchnorm: {base.__name__}.forward computes the batch's statistics "
                    "itself, so they are those of one rank. Let it call super().forward()."
                )
            return out

        def __reduce__(self) -> tuple[Any, ...]:
            return _blank, (base,), self.__getstate__()

    Synchronized.__name__ = Synchronized.__qualname__ = f"Sync{base.__name__}"
    return Synchronized


def _blank(base: Any) -> Any:
    """Pickles name this function, since they cannot name the class."""
    return base.__new__(_synchronized(base))
