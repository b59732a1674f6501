"""Says which layers are quantized, and how."""

from __future__ import annotations

from typing import Any, NamedTuple

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.values import described
from dygrad.nn import Conv2D, Layer, Linear
from dygrad.nn.quant.qat import QuantedConv2D, QuantedLinear
from dygrad.nn.quant.stub import QuanterStub, Stub
from dygrad.quantization.factory import QuanterFactory

__all__ = ["QuantConfig", "SingleLayerConfig"]

Factory = QuanterFactory | None
DEFAULT_QAT_LAYER_MAPPINGS: dict[type, type] = {
    Stub: QuanterStub,
    Linear: QuantedLinear,
    Conv2D: QuantedConv2D,
}


class SingleLayerConfig(NamedTuple):
    """The factories for a layer's input and weight."""

    activation: Factory
    weight: Factory

    def __str__(self) -> str:
        return f"activation: {self.activation}\nweight: {self.weight}"


def _config(activation: Factory, weight: Factory) -> SingleLayerConfig:
    for name, factory in ("activation", activation), ("weight", weight):
        if factory is not None and (isinstance(factory, type) or not hasattr(factory, "_instance")):
            raise InvalidTypeError(
                f"QuantConfig: {name} must be None or a factory, such as AbsmaxObserver(), not "
                f"{described(factory)}."
            )
    return SingleLayerConfig(activation, weight)


def _each(given: Any, name: str, kind: type) -> list[Any]:
    """`kind` is `type` for subclasses of Layer."""
    items = list(given) if isinstance(given, list | tuple) else [given]
    for item in items:
        if not isinstance(item, kind) or (isinstance(item, type) and not issubclass(item, Layer)):
            wanted = "a subclass of Layer" if kind is type else f"a {kind.__name__}"
            raise InvalidTypeError(f"QuantConfig: {name} must be {wanted}, not {described(item)}.")
    return items


@api
class QuantConfig:
    """Says which layers are quantized, and how.

    A layer follows the setting for itself or its name, else that for its type, else its parent's, else the
    global one. Prefer `add_type_config`, since a global `activation` also rounds the input of every other
    leaf layer.

    Args:
        activation: The global observer or quanter for inputs, such as `AbsmaxObserver()`, or None.
        weight: The same for weights.

    Examples:
        >>> observer = dygrad.quantization.observers.AbsmaxObserver()
        >>> config = dygrad.quantization.QuantConfig(activation=None, weight=None)
        >>> config.add_type_config(nn.Linear, activation=observer, weight=observer)
        >>> model = dygrad.quantization.PTQ(config).quantize(nn.Sequential(nn.Linear(4, 4), nn.ReLU()).eval())
        >>> [type(layer).__name__ for layer in model]
        ['QuantedLinear', 'ReLU']
    """

    def __init__(self, activation: Factory, weight: Factory) -> None:
        self.global_config = None if activation is None and weight is None else _config(activation, weight)
        self.default_qat_layer_mapping = DEFAULT_QAT_LAYER_MAPPINGS
        self.qat_layer_mappings = dict(DEFAULT_QAT_LAYER_MAPPINGS)
        self.customized_leaves: list[type] = []
        self._by_name: dict[str, SingleLayerConfig] = {}
        self._by_type: dict[type, SingleLayerConfig] = {}

    def add_layer_config(
        self, layer: Layer | list[Layer], activation: Factory = None, weight: Factory = None
    ) -> None:
        """Set the quanters for these layers, and for copies of them."""
        self.add_name_config([each.full_name() for each in _each(layer, "layer", Layer)], activation, weight)

    def add_name_config(
        self, layer_name: str | list[str], activation: Factory = None, weight: Factory = None
    ) -> None:
        """Set the quanters for the layers with these values of `full_name()`."""
        self._by_name |= dict.fromkeys(_each(layer_name, "layer_name", str), _config(activation, weight))

    def add_type_config(
        self, layer_type: type | list[type], activation: Factory = None, weight: Factory = None
    ) -> None:
        """Set the quanters for the layers of exactly these classes."""
        self._by_type |= dict.fromkeys(_each(layer_type, "layer_type", type), _config(activation, weight))

    def add_qat_layer_mapping(self, source: type, target: type) -> None:
        """A layer of the class `source` is replaced by `target(layer, config)`."""
        self.qat_layer_mappings[_each(source, "source", type)[0]] = _each(target, "target", type)[0]

    def add_customized_leaf(self, layer_type: type) -> None:
        """Treat layers of this class as one op, so that only their own input is quantized."""
        self.customized_leaves += _each(layer_type, "layer_type", type)

    def _for(self, layer: Layer, inherited: SingleLayerConfig | None) -> SingleLayerConfig | None:
        return self._by_name.get(layer.full_name(), self._by_type.get(type(layer), inherited))

    def details(self) -> str:
        """The settings, as text."""
        parts = {"Global": self.global_config, "Layer type": self._by_type, "Layer prefix": self._by_name}
        return "".join(f"{title} config:\n{part}\n" for title, part in parts.items() if part != {})

    def __str__(self) -> str:
        return self.details()
