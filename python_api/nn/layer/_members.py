"""The part of Layer that registers parameters, buffers and sublayers."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.layer._hooks import HookedLayer
from dygrad.nn.layer._registry import LAYER_STATE, REGISTRIES, Registry
from dygrad.nn.parameter import Parameter

if TYPE_CHECKING:
    from dygrad.nn.layer.layers import Layer

_Sublayer = TypeVar("_Sublayer", bound="Layer | None")
_Parameter = TypeVar("_Parameter", bound="Parameter | None")


class LayerMembers(HookedLayer):
    _parameters: Registry
    _buffers: Registry
    _sub_layers: Registry
    _transient: set[str]  # the buffers that state_dict leaves out

    def __init__(self) -> None:
        if "_parameters" not in vars(self):  # with several bases, this may run twice
            vars(self).update({name: Registry(self) for name in REGISTRIES}, _transient=set())

    def __setattr__(self, name: str, value: object) -> None:
        attributes = vars(self)
        if "_parameters" not in attributes:
            if isinstance(value, (Parameter, LayerMembers)):
                self._require_init()
        elif name in REGISTRIES:
            attributes[name].replace(value)
            return
        elif name not in LAYER_STATE and not isinstance(getattr(type(self), name, None), property):
            registry = self._registry_for(name, value)
            if registry is not None:
                self._register(registry, name, value)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        for registry in REGISTRIES:
            if name in vars(self).get(registry, ()):
                del vars(self)[registry][name]
                self._transient.discard(name)
                return
        object.__delattr__(self, name)

    def _registry_for(self, name: str, value: object) -> Registry | None:
        if isinstance(value, Parameter):
            return self._parameters
        if name in self._parameters:
            self._require_kind(name, value, Parameter, "Parameter")
            return self._parameters
        if isinstance(value, LayerMembers) or name in self._sub_layers:
            self._require_kind(name, value, LayerMembers, "Layer")
            return self._sub_layers
        if name in self._buffers:
            self._require_kind(name, value, Tensor, "Tensor")
            return self._buffers
        if isinstance(value, Tensor):
            self._transient.add(name)
            return self._buffers
        return None

    def _register(self, registry: Registry, name: str, value: object) -> None:
        for other in (self._parameters, self._buffers, self._sub_layers):
            if other is not registry and name in other:
                del other[name]
        registry[name] = value

    def _require_init(self) -> None:
        if "_parameters" not in vars(self):
            raise InvalidArgumentError(
                f"{type(self).__name__}: call super().__init__() before adding parameters, buffers or layers."
            )

    def _require_kind(self, name: str, value: object, kind: type, kind_name: str) -> None:
        if value is not None and not isinstance(value, kind):
            hint = " Use set_value() to change a parameter's values." if kind is Parameter else ""
            raise InvalidTypeError(
                f"{type(self).__name__}: {name!r} must be a {kind_name} or None, "
                f"but is a {type(value).__name__}.{hint}"
            )

    def _check_name(self, op: str, name: str, registry: str) -> None:
        self._require_init()
        if not isinstance(name, str):
            raise InvalidTypeError(f"{op}: name must be a str, but is {name!r}.")
        if registry == "_sub_layers":
            return  # models put dots in these names, and a LayerDict takes any key
        if not name or "." in name:
            raise KeyError(f"{op}: name must not be empty or hold a dot, but is {name!r}.")
        if name in vars(self) and name not in vars(self)[registry] and vars(self)[name] is not None:
            raise KeyError(f"{op}: {type(self).__name__} already has an attribute {name!r}.")

    def add_sublayer(self, name: str, sublayer: _Sublayer) -> _Sublayer:
        """Register a layer inside this one, as assigning it to an attribute does.

        Args:
            name: Its name, which starts its keys in `state_dict`.
            sublayer: A Layer, or None.

        Returns:
            `sublayer`.

        Examples:
            >>> model = nn.Layer()
            >>> head = model.add_sublayer("head", nn.Linear(2, 1))
            >>> list(model.state_dict())
            ['head.weight', 'head.bias']
        """
        self._check_name("add_sublayer", name, "_sub_layers")
        self._require_kind(name, sublayer, LayerMembers, "Layer")
        self._register(self._sub_layers, name, sublayer)
        return sublayer

    def add_parameter(self, name: str, parameter: _Parameter) -> _Parameter:
        """Register a parameter, as assigning it to an attribute does.

        Args:
            name: The attribute's name, with no dot.
            parameter: A Parameter, or None.

        Returns:
            `parameter`.

        Examples:
            >>> layer = nn.Layer()
            >>> gain = layer.add_parameter("gain", layer.create_parameter([3]))
            >>> layer.gain is gain
            True
        """
        self._check_name("add_parameter", name, "_parameters")
        self._require_kind(name, parameter, Parameter, "Parameter")
        self._register(self._parameters, name, parameter)
        return parameter

    def register_buffer(
        self, name: str, tensor: Tensor | None, persistable: bool = True, *, persistent: bool | None = None
    ) -> None:
        """Register a tensor that is not trained, but moves with the layer.

        Args:
            name: The attribute's name, with no dot.
            tensor: The tensor, or None.
            persistable: Whether `state_dict` holds it.
            persistent: PyTorch's name for `persistable`.

        Examples:
            >>> layer = nn.Layer()
            >>> layer.register_buffer("count", dygrad.zeros([1]))
            >>> list(layer.state_dict()), layer.parameters()
            (['count'], [])
        """
        self._check_name("register_buffer", name, "_buffers")
        self._require_kind(name, tensor, Tensor, "Tensor")
        self._register(self._buffers, name, tensor)
        if persistable if persistent is None else persistent:
            self._transient.discard(name)
        else:
            self._transient.add(name)

    def add_module(self, name: str, module: Layer | None) -> None:
        """PyTorch's name for `add_sublayer`."""
        self.add_sublayer(name, module)

    register_module = add_module

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """PyTorch's name for `add_parameter`."""
        self.add_parameter(name, param)
