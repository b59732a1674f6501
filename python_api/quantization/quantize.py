"""Puts quanters into a model, and later replaces them by integer layers."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from typing import Any

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.values import described
from dygrad.nn.layer.layers import Layer
from dygrad.nn.quant.format import ConvertibleQuantedLayer, LinearQuanterDequanter
from dygrad.nn.quant.stub import Stub
from dygrad.quantization.config import QuantConfig, SingleLayerConfig
from dygrad.quantization.factory import BaseQuanter
from dygrad.quantization.wrapper import ObserveWrapper

__all__ = ["PTQ", "QAT", "Quantization"]


def _children(layer: Layer) -> list[tuple[str, Layer]]:
    """Also one that is held under a second name."""
    return [(name, child) for name, child in layer._sub_layers.items() if child is not None]


def _convert(layer: Layer, remain_weight: bool) -> None:
    if isinstance(layer, ConvertibleQuantedLayer):
        weights = [getattr(layer, name, None) for _, name in layer.weights_to_quanters()]
        if not layer.converted and all(each is None or each._has_seen_data() for each in weights):
            layer._fix_scales(remain_weight)
        return
    for name, child in _children(layer):
        if not isinstance(child, BaseQuanter):
            _convert(child, remain_weight)
        elif child._has_seen_data():
            layer._sub_layers[name] = LinearQuanterDequanter.from_quanter(child)


@api
class Quantization(ABC):
    """The base class of `PTQ` and `QAT`."""

    def __init__(self, config: QuantConfig) -> None:
        if not isinstance(config, QuantConfig):
            raise InvalidTypeError(
                f"{type(self).__name__}: config must be a QuantConfig, not {described(config)}."
            )
        self._config = copy.deepcopy(config)

    @abstractmethod
    def quantize(self, model: Layer, inplace: bool = False) -> Layer:
        """The model with quanters in its sublayers."""

    def _prepared(self, model: Layer, inplace: bool, training: bool) -> Layer:
        if model.training != training:
            call = "train" if training else "eval"
            raise InvalidArgumentError(f"{type(self).__name__}.quantize: call model.{call}() first.")
        if type(model) in self._config.qat_layer_mappings:
            raise InvalidArgumentError(
                f"{type(self).__name__}.quantize: only sublayers are replaced, so put this "
                f"{type(model).__name__} in a Sequential."
            )
        model = model if inplace else copy.deepcopy(model)
        self._replace_children(model, self._config.global_config, {}, observes=True)
        return model

    def _replace_children(
        self, layer: Layer, inherited: SingleLayerConfig | None, made: dict[Layer, Layer], observes: bool
    ) -> None:
        for name, child in _children(layer):
            if child not in made:
                made[child] = self._replacement(child, self._config._for(child, inherited), made, observes)
            layer._sub_layers[name] = made[child]

    def _replacement(
        self, layer: Layer, config: SingleLayerConfig | None, made: dict[Layer, Layer], observes: bool
    ) -> Layer:
        mappings, is_leaf = self._config.qat_layer_mappings, type(layer) in self._config.customized_leaves
        if isinstance(layer, (ObserveWrapper, BaseQuanter, LinearQuanterDequanter, *mappings.values())):
            return layer
        new: Any = layer
        if type(layer) in mappings and (config is not None or type(layer) is Stub):
            new = mappings[type(layer)](layer, config or SingleLayerConfig(None, None))
            new._forward_pre_hooks = layer._forward_pre_hooks
            new._forward_post_hooks = layer._forward_post_hooks
        else:
            self._replace_children(layer, config, made, observes and not is_leaf)
            if observes and config and config.activation and (is_leaf or not layer._sub_layers):
                new = ObserveWrapper(config.activation._instance(layer), layer)
        for part in new.sublayers(include_self=True):
            if part is new or isinstance(part, BaseQuanter):
                part.training = layer.training
        return new

    def convert(self, model: Layer, inplace: bool = False, remain_weight: bool = False) -> Layer:
        """The model with fixed scales, on integer kernels. Weights become int8, unless `remain_weight`."""
        quanters = [layer for layer in model.sublayers() if isinstance(layer, BaseQuanter)]
        if quanters and not any(quanter._has_seen_data() for quanter in quanters):
            raise InvalidArgumentError(
                f"{type(self).__name__}.convert: no quanter has seen any data. Run the model that `quantize` "
                "gave on some inputs first, and for QAT in training mode."
            )
        model = model if inplace else copy.deepcopy(model)
        _convert(model, remain_weight)
        return model

    def __repr__(self) -> str:
        return self._config.details()


class PTQ(Quantization):
    """Post-training quantization: `quantize` a model, run it on typical inputs, and `convert` it.

    Args:
        config: A `QuantConfig` with observers. It is copied.

    Examples:
        >>> observer = dygrad.quantization.observers.AbsmaxObserver()
        >>> ptq = dygrad.quantization.PTQ(dygrad.quantization.QuantConfig(observer, observer))
        >>> model, x = nn.Sequential(nn.Linear(16, 4)).eval(), dygrad.randn([64, 16])
        >>> observed = ptq.quantize(model)
        >>> y = observed(x)
        >>> bool((ptq.convert(observed)(x) - y).norm() < 0.05 * y.norm())
        True
    """

    def quantize(self, model: Layer, inplace: bool = False) -> Layer:
        """The model, which must be in evaluation mode, with observers in its sublayers."""
        return self._prepared(model, inplace, training=False)


class QAT(Quantization):
    """Quantization-aware training: `quantize` a model, train it, and `convert` it.

    Gradients pass straight through the rounding.

    Args:
        config: A `QuantConfig` with quanters. It is copied.

    Examples:
        >>> quanter = dygrad.quantization.quanters.FakeQuanterWithAbsMaxObserver()
        >>> qat = dygrad.quantization.QAT(dygrad.quantization.QuantConfig(quanter, quanter))
        >>> model = qat.quantize(nn.Sequential(nn.Linear(16, 4)))
        >>> model(dygrad.randn([64, 16])).square().mean().backward()
        >>> dygrad.optimizer.SGD(0.1, model.parameters()).step()
        >>> qat.convert(model).state_dict()["0.weight"].dtype.name
        'int8'
    """

    def quantize(self, model: Layer, inplace: bool = False) -> Layer:
        """The model, which must be in training mode, with quanters in its sublayers."""
        return self._prepared(model, inplace, training=True)
