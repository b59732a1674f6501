"""The part of Layer that walks the tree of sublayers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.layer._members import LayerMembers
from dygrad.nn.parameter import Parameter

if TYPE_CHECKING:
    from dygrad.nn.layer.layers import Layer


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class LayerTree(LayerMembers):
    def named_children(self) -> Iterator[tuple[str, Layer]]:
        """The direct sublayers with their names, each layer once."""
        seen = set()
        for name, layer in list(self._sub_layers.items()):
            if layer is not None and id(layer) not in seen:
                seen.add(id(layer))
                yield name, layer

    def children(self) -> Iterator[Layer]:
        """The direct sublayers, each once."""
        return (layer for _, layer in self.named_children())

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Any] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Layer]]:
        """Every layer below this one with its dotted name, parents first, except those in `layers_set`."""
        seen = set() if layers_set is None else layers_set
        if include_self and self in seen:
            return
        if remove_duplicate:
            seen.add(self)
        if include_self:
            yield prefix, cast("Layer", self)
        for name, layer in list(self._sub_layers.items()):
            if layer is not None:
                yield from layer.named_sublayers(_join(prefix, name), True, seen, remove_duplicate)

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        """Every layer below this one, at any depth, with parents before their children.

        Args:
            include_self: Whether this layer comes first, as in PyTorch's `modules()`.

        Returns:
            A list in which each layer occurs once.

        Examples:
            >>> nn.Sequential(nn.ReLU(), nn.Tanh()).sublayers()
            [ReLU(), Tanh()]
        """
        if (layers := self._walk()) is not None:
            return layers if include_self else layers[1:]
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def _walk(self) -> list[Any] | None:
        """This layer and all below it, with no names to build. None if one overrides `named_sublayers`."""
        found: dict[int, Any] = {}
        waiting: list[Any] = [self]
        usual = LayerTree.named_sublayers
        while waiting:
            layer = waiting.pop()
            if layer is not None and id(layer) not in found:
                if type(layer).named_sublayers is not usual:
                    return None
                found[id(layer)] = layer
                if layer._sub_layers:
                    waiting += reversed(layer._sub_layers.values())
        return list(found.values())

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Layer]]:
        """This layer and every layer below it, with their dotted paths."""
        return self.named_sublayers(prefix, True, memo, remove_duplicate)

    def modules(self) -> Iterator[Layer]:
        """This layer and every layer below it."""
        return (layer for _, layer in self.named_modules())

    def _named_tensors(
        self, registry: str, prefix: str, include_sublayers: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        layers = self.named_sublayers(prefix, True, None, remove_duplicate)
        seen = set()
        for path, layer in layers if include_sublayers else [(prefix, self)]:
            members = getattr(layer, registry)
            for name, tensor in list(members.items()) if members else ():
                if tensor is not None and not (remove_duplicate and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield _join(path, name), tensor

    def named_parameters(
        self,
        prefix: str = "",
        include_sublayers: bool = True,
        remove_duplicate: bool = True,
        *,
        recurse: bool = True,
    ) -> Iterator[tuple[str, Parameter]]:
        """Every parameter, with its dotted path from this layer.

        Args:
            prefix: Put before each path, with a dot.
            include_sublayers: False gives only this layer's own.
            remove_duplicate: Whether a shared parameter comes only under its first path.
            recurse: PyTorch's name for `include_sublayers`.

        Returns:
            An iterator of (path, parameter) pairs.

        Examples:
            >>> [path for path, _ in nn.Sequential(nn.Linear(4, 3)).named_parameters()]
            ['0.weight', '0.bias']
        """
        return self._named_tensors("_parameters", prefix, include_sublayers and recurse, remove_duplicate)

    def parameters(self, include_sublayers: bool = True, *, recurse: bool = True) -> list[Parameter]:
        """Every parameter, trainable or not. A shared one is listed once.

        Args:
            include_sublayers: False gives only this layer's own.
            recurse: PyTorch's name for `include_sublayers`.

        Returns:
            A list of parameters.

        Examples:
            >>> [p.shape for p in nn.Linear(4, 3).parameters()]
            [[4, 3], [3]]
        """
        is_usual = include_sublayers and recurse and type(self).named_parameters is LayerTree.named_parameters
        if is_usual and (layers := self._walk()) is not None:
            return list({p: None for layer in layers for p in layer._parameters.values() if p is not None})
        return [p for _, p in self.named_parameters(include_sublayers=include_sublayers and recurse)]

    def named_buffers(
        self,
        prefix: str = "",
        include_sublayers: bool = True,
        remove_duplicate: bool = True,
        *,
        recurse: bool = True,
    ) -> Iterator[tuple[str, Tensor]]:
        """Every buffer, with its dotted path."""
        return self._named_tensors("_buffers", prefix, include_sublayers and recurse, remove_duplicate)

    def buffers(self, include_sublayers: bool = True, *, recurse: bool = True) -> list[Tensor]:
        """Every buffer, as a list."""
        return [b for _, b in self.named_buffers(include_sublayers=include_sublayers and recurse)]

    def _find(self, registry: str, kind: str, target: str) -> Any:
        # A sublayer's own name may hold dots, so the path cannot simply be split.
        members = getattr(self, registry)
        if members.get(target) is not None:
            return members[target]
        for end in (i for i, letter in enumerate(target) if letter == "."):
            if (layer := self._sub_layers.get(target[:end])) is not None:
                try:
                    return layer._find(registry, kind, target[end + 1 :])
                except AttributeError:
                    continue
        raise AttributeError(f"{type(self).__name__} has no {kind} {target!r}.")

    def get_sublayer(self, target: str) -> Layer:
        """The layer with a dotted name, such as "blocks.0.norm". The empty name is this layer."""
        return cast("Layer", self._find("_sub_layers", "sublayer", target) if target else self)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return cast(Parameter, self._find("_parameters", "parameter", target))

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return cast(Tensor, self._find("_buffers", "buffer", target))

    def set_sublayer(self, target: str, layer: Layer, strict: bool = False) -> None:
        """Put `layer` at a dotted name. With `strict`, it must replace a layer that is there."""
        if not target:
            raise InvalidArgumentError("set_sublayer: target must not be empty.")
        if strict:
            self.get_sublayer(target)
        path, _, name = target.rpartition(".")
        self.get_sublayer(path).add_sublayer(name, layer)

    get_submodule = get_sublayer
    set_submodule = set_sublayer
