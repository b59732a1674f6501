"""Layers that hold other layers, or parameters, by position or by key."""

from __future__ import annotations

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, SupportsIndex, TypeVar

from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, OutOfRangeError
from dygrad.nn.layer.layers import Layer
from dygrad.nn.parameter import Parameter

__all__ = [
    "LayerDict",
    "LayerList",
    "ModuleDict",
    "ModuleList",
    "ParameterDict",
    "ParameterList",
    "Sequential",
]

_List = TypeVar("_List", bound="_LayerSequence")


def _position(container: Layer, index: SupportsIndex, count: int) -> int:
    name = type(container).__name__
    try:
        position = operator.index(index)
    except TypeError:
        raise InvalidTypeError(f"{name}: an index must be an int, but is {index!r}.") from None
    if not -count <= position < count:
        raise OutOfRangeError(f"{name}: index {position} is out of range for {count} items.")
    return position % count


def _pairs(container: Layer, source: object) -> list[tuple[str, Any]]:
    """The items of a mapping, or of a sequence of (key, value) pairs."""
    name = type(container).__name__
    if not isinstance(source, Iterable):
        raise InvalidTypeError(f"{name}: expected a dict or (key, value) pairs, but got {source!r}.")
    pairs = list(source.items() if hasattr(source, "items") else source)
    for pair in pairs:
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise InvalidArgumentError(f"{name}: each item must be a (key, value) pair, but one is {pair!r}.")
    return pairs


class _LayerSequence(Layer):
    """Sublayers in order. Those without a name of their own are named by position."""

    def _key(self, index: int | str) -> str:
        if isinstance(index, str):
            return index
        return self._sub_layers.names()[_position(self, index, len(self._sub_layers))]

    def _rearrange(self, members: list[tuple[str, Any]]) -> None:
        self._sub_layers.replace((str(i) if k.isdigit() else k, v) for i, (k, v) in enumerate(members))

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sub_layers.values())

    def __setitem__(self, index: int | str, sublayer: Layer) -> None:
        self.add_sublayer(self._key(index), sublayer)

    def append(self: _List, sublayer: Layer) -> _List:
        """Add a layer at the end, and return this container."""
        position = len(self._sub_layers)
        while str(position) in self._sub_layers:
            position += 1
        self.add_sublayer(str(position), sublayer)
        return self

    def extend(self: _List, sublayers: Iterable[Layer]) -> _List:
        """Add layers at the end, and return this container."""
        for sublayer in list(sublayers):
            self.append(sublayer)
        return self

    def insert(self: _List, index: int, sublayer: Layer) -> _List:
        """Put `sublayer` before the one at `index`, or last if `index` is the length."""
        self._require_kind(str(index), sublayer, Layer, "Layer")
        members = list(self._sub_layers.items())
        position = index if index == len(members) else _position(self, index, len(members))
        members.insert(position, (str(position), sublayer))
        self._rearrange(members)
        return self

    def __iadd__(self: _List, sublayers: Iterable[Layer]) -> _List:
        return self.extend(sublayers)


class Sequential(_LayerSequence):
    """Calls its layers in turn, each on the output of the one before.

    Args:
        *layers: Layers, (name, layer) pairs, or one dict of them. A layer with no name is named by its
            position.

    Examples:
        >>> model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), ("head", nn.Linear(8, 2)))
        >>> model(dygrad.ones([3, 4])).shape, model[-1] is model.head
        ([3, 2], True)
    """

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            layers = tuple(layers[0].items())
        for layer in layers:
            if isinstance(layer, Layer):
                self.append(layer)
            elif isinstance(layer, (tuple, list)) and len(layer) == 2 and isinstance(layer[0], str):
                self.add_sublayer(*layer)
            else:
                raise InvalidTypeError(
                    "Sequential: each argument must be a Layer or a (name, Layer) pair, but one is a "
                    f"{type(layer).__name__}. Unpack a list of layers with *."
                )

    def __getitem__(self, name: int | str | slice) -> Any:
        if isinstance(name, slice):
            return Sequential(*list(self)[name])
        return self._sub_layers[self._key(name)]

    def __delitem__(self, name: int | str | slice) -> None:
        # The others keep their names, and so their state_dict keys.
        for key in list(self._sub_layers)[name] if isinstance(name, slice) else [self._key(name)]:
            del self._sub_layers[key]

    # In Paddle, these parameters have other names than LayerList's.
    def append(self, module: Layer) -> Sequential:
        return super().append(module)

    def extend(self, sequential: Iterable[Layer]) -> Sequential:
        return super().extend(sequential)

    def insert(self, index: int, module: Layer) -> Sequential:
        return super().insert(index, module)

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input


class LayerList(_LayerSequence):
    """A list that registers its layers, like PyTorch's `ModuleList`. A plain list hides their parameters.

    Args:
        sublayers: The layers to start with.

    Examples:
        >>> blocks = nn.LayerList([nn.Linear(2, 2)])
        >>> list(blocks.append(nn.Linear(2, 1)).state_dict())
        ['0.weight', '0.bias', '1.weight', '1.bias']
    """

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        if sublayers is not None:
            self.extend(sublayers)

    def __getitem__(self, idx: int | slice) -> Any:
        if type(idx) is int and (key := str(idx)) in self._sub_layers:
            return self._sub_layers[key]
        if isinstance(idx, slice):
            return LayerList(list(self)[idx])
        return self._sub_layers[self._key(idx)]

    def __delitem__(self, idx: int | slice) -> None:
        members = list(self._sub_layers.items())
        del members[idx if isinstance(idx, slice) else _position(self, idx, len(members))]
        self._rearrange(members)

    def __add__(self, other: Iterable[Layer]) -> LayerList:
        return LayerList([*self, *LayerList(other)])

    def pop(self, key: int | slice = -1) -> Any:
        """Remove the layer at an index, and return it."""
        sublayer = self[key]
        del self[key]
        return sublayer


class _Keyed(Layer):
    """A dict's methods that read and remove, over the layer's parameters or its sublayers."""

    def _table(self) -> dict[str, Any]:
        raise NotImplementedError

    def __getitem__(self, key: str) -> Any:
        return self._table()[key]

    def __delitem__(self, key: str) -> None:
        del self._table()[key]

    def __len__(self) -> int:
        return len(self._table())

    def __iter__(self) -> Iterator[str]:
        return iter(self._table())

    def __contains__(self, key: object) -> bool:
        return key in self._table()

    def clear(self) -> None:
        """Remove all entries."""
        self._table().clear()

    def pop(self, key: str) -> Any:
        """Remove the entry with this key, and return it."""
        return self._table().pop(key)

    def keys(self) -> KeysView[str]:
        """The keys, in the order of insertion."""
        return self._table().keys()

    def values(self) -> ValuesView[Any]:
        """The entries, in the order of insertion."""
        return self._table().values()

    def items(self) -> ItemsView[str, Any]:
        """The (key, entry) pairs, in the order of insertion."""
        return self._table().items()


class LayerDict(_Keyed):
    """A dict whose layers are registered, in the order of insertion."""

    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        if sublayers is not None:
            self.update(sublayers)

    def _table(self) -> dict[str, Any]:
        return self._sub_layers

    def __setitem__(self, key: str, sublayer: Layer) -> None:
        self.add_sublayer(key, sublayer)

    def update(self, sublayers: Any) -> None:
        """Add the layers of a dict, or of (key, layer) pairs."""
        for key, sublayer in _pairs(self, sublayers):
            self[key] = sublayer


class ParameterDict(_Keyed):
    """A dict whose parameters are registered, in the order of insertion."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        if parameters is not None:
            self.update(parameters)

    def _table(self) -> dict[str, Any]:
        return self._parameters

    def __setitem__(self, key: str, param: Parameter) -> None:
        self.add_parameter(key, param)

    def update(self, parameters: Any) -> None:
        """Add the parameters of a dict, or of (key, parameter) pairs."""
        for key, parameter in _pairs(self, parameters):
            self[key] = parameter


class ParameterList(Layer):
    """A list whose parameters are registered."""

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        if parameters is not None:
            self.extend(parameters)

    def __getitem__(self, idx: int | slice) -> Any:
        if isinstance(idx, slice):
            return ParameterList(list(self)[idx])
        return self._parameters[str(_position(self, idx, len(self)))]

    def __setitem__(self, idx: int, param: Parameter) -> None:
        self.add_parameter(str(_position(self, idx, len(self))), param)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._parameters.values())

    def append(self, parameter: Parameter) -> ParameterList:
        """Add a parameter at the end, and return this list."""
        self.add_parameter(str(len(self)), parameter)
        return self

    def extend(self, parameters: Iterable[Parameter]) -> ParameterList:
        """Add parameters at the end, and return this list."""
        for parameter in list(parameters):
            self.append(parameter)
        return self


ModuleList = LayerList
ModuleDict = LayerDict
