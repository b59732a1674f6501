"""Quanters and observers are layers. A configuration holds factories, which make one for each place."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from dygrad._binding.api import api
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.layer.layers import Layer

__all__ = ["BaseObserver", "BaseQuanter", "ObserverFactory", "QuanterFactory", "quanter"]

_Class = TypeVar("_Class", bound=type)


class BaseQuanter(Layer, ABC):
    """The base class of layers that watch a tensor and choose the scales to quantize it with."""

    def __init__(self) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, input: Tensor) -> Tensor: ...

    @abstractmethod
    def scales(self) -> Any:
        """The magnitudes that the largest integer stands for, or None before any data."""

    @abstractmethod
    def zero_points(self) -> Any:
        """The zero points, which must be None or zeros."""

    @abstractmethod
    def quant_axis(self) -> int:
        """The axis along which the scales vary, if there are several."""

    @abstractmethod
    def bit_length(self) -> int:
        """The number of bits of the quantized values."""

    def _has_seen_data(self) -> bool:
        return self.scales() is not None


class BaseObserver(BaseQuanter):
    """A quanter that returns its input, and only gathers statistics."""

    @abstractmethod
    def cal_thresholds(self) -> None:
        """Work out the scales from the statistics."""


class QuanterFactory(ABC):
    """The arguments of a quanter, other than the layer that it serves."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs

    @abstractmethod
    def _get_class(self) -> type[BaseQuanter]: ...

    def _instance(self, layer: Layer) -> BaseQuanter:
        make: Callable[..., BaseQuanter] = self._get_class()
        return make(layer, *self.args, **self.kwargs)

    def __repr__(self) -> str:
        given = [*map(str, self.args), *[f"{name}={value}" for name, value in self.kwargs.items()]]
        return f"{type(self).__name__}({','.join(given)})"


ObserverFactory = QuanterFactory


@api
def quanter(class_name: str) -> Callable[[_Class], _Class]:
    """A class decorator. It defines a factory for that quanter, named `class_name`, in the class's module."""

    def define(target: _Class) -> _Class:
        module = sys.modules[target.__module__]
        members = {"_get_class": lambda self: target, "__module__": module.__name__}
        setattr(module, class_name, type(class_name, (QuanterFactory,), members))
        vars(module).get("__all__", []).append(class_name)
        return target

    return define
