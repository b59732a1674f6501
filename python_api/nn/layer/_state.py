"""The part of Layer that saves and restores its tensors."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

from dygrad._saved import NAME_TABLE, check_saved, load_saved
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.write import overwrite, prepare_writes
from dygrad.nn.layer._hooks import Hook, HookRemoveHelper, add_hook
from dygrad.nn.layer._tree import LayerTree
from dygrad.nn.parameter import Parameter


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class LayerState(LayerTree):
    _state_dict_hooks: dict[int, Hook]

    def __init__(self) -> None:
        super().__init__()
        vars(self).setdefault("_state_dict_hooks", {})

    def register_state_dict_hook(self, hook: Hook) -> HookRemoveHelper:
        """Call `hook(state_dict)` once this layer's entries are in. A result other than None replaces it."""
        return add_hook("register_state_dict_hook", self._state_dict_hooks, hook)

    def state_dict(
        self,
        destination: dict[str, Tensor] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
        *,
        prefix: str = "",
    ) -> dict[str, Tensor]:
        """The parameters and persistable buffers, by dotted path. They are the layer's own, not copies.

        Args:
            destination: A dict to add them to.
            include_sublayers: False gives only this layer's own.
            structured_name_prefix: Put before each key, as it is.
            use_hook: Whether to run the hooks from `register_state_dict_hook`.
            keep_vars: False gives detached tensors, which still share memory.
            prefix: PyTorch's name for `structured_name_prefix`.

        Returns:
            An ordered dict of tensors.

        Examples:
            >>> list(nn.Linear(4, 3).state_dict(prefix="fc."))
            ['fc.weight', 'fc.bias']
        """
        state = OrderedDict() if destination is None else destination
        return self._collect(state, structured_name_prefix or prefix, include_sublayers, use_hook, keep_vars)

    def _collect(
        self, state: dict[str, Tensor], prefix: str, include_sublayers: bool, use_hook: bool, keep_vars: bool
    ) -> dict[str, Tensor]:
        buffers = [(name, tensor) for name, tensor in self._buffers.items() if name not in self._transient]
        for name, tensor in [*self._parameters.items(), *buffers]:
            if tensor is not None:
                state[prefix + name] = tensor if keep_vars else tensor.detach()
        if include_sublayers:
            for name, layer in self._sub_layers.items():
                if layer is not None:
                    state = layer._collect(state, f"{prefix}{name}.", True, use_hook, keep_vars)
        if use_hook:
            for hook in list(self._state_dict_hooks.values()):
                result = hook(state)
                state = state if result is None else result
        return state

    def _match(
        self, op: str, saved: Mapping[str, Any], use_structured_name: bool
    ) -> tuple[list[tuple[str, Tensor, Any]], IncompatibleKeys]:
        """Pair the layer's tensors with saved values, and check every pair."""
        if not isinstance(saved, Mapping):
            raise InvalidTypeError(f"{op}: state_dict must be a dict, but is a {type(saved).__name__}.")
        pairs, missing, used = [], [], {NAME_TABLE}
        for path, tensor in self._collect({}, "", True, False, True).items():
            key = path if use_structured_name else tensor.name
            if key in saved:
                pairs.append((path, tensor, check_saved(saved[key], tensor._shape, tensor.dtype, op, key)))
                used.add(key)
            else:
                missing.append(key)
        return pairs, IncompatibleKeys(missing, [key for key in saved if key not in used])

    def _no_match(self, op: str, keys: IncompatibleKeys) -> InvalidArgumentError:
        own, given = keys
        return InvalidArgumentError(
            f"{op}: no key matches. {type(self).__name__} has {len(own)}, starting with {own[:3]}, and "
            f"state_dict has {len(given)}, starting with {given[:3]}. Pass the model's own entry of a "
            "checkpoint, or add or strip a prefix."
        )

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> IncompatibleKeys:
        """Copy saved values into the parameters and buffers.

        Unlike PyTorch's `load_state_dict`, it only warns about missing keys, and allows extra ones. It raises
        if no key matches or a value has the wrong shape, and then nothing changes.

        Args:
            state_dict: Tensors or arrays, by key.
            use_structured_name: False matches by each tensor's `name`, and not by its dotted path.

        Returns:
            A named tuple of `missing_keys` and `unexpected_keys`.

        Examples:
            >>> nn.Linear(4, 3).set_state_dict(nn.Linear(4, 3).state_dict())
            IncompatibleKeys(missing_keys=[], unexpected_keys=[])
        """
        pairs, keys = self._match("set_state_dict", state_dict, use_structured_name)
        if keys.missing_keys:
            if not pairs:
                raise self._no_match("set_state_dict", keys)
            warnings.warn(f"set_state_dict: these keep their values: {keys.missing_keys}.", stacklevel=2)
        _copy_in(pairs)
        return keys

    set_dict = load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Like `set_state_dict`. With `strict` the keys must agree; with `assign` tensors are not copied."""
        pairs, keys = self._match("load_state_dict", state_dict, True)
        if strict and any(keys):
            raise PreconditionNotMetError(
                f"load_state_dict: the keys differ from {type(self).__name__}'s. Missing: "
                f"{keys.missing_keys}. Unexpected: {keys.unexpected_keys}. strict=False loads the rest."
            )
        if not pairs and _is_misplaced(keys, state_dict):  # A shard may hold only other layers' keys.
            raise self._no_match("load_state_dict", keys)
        if assign:
            self._assign(pairs)
        else:
            _copy_in(pairs)
        return keys

    def _assign(self, pairs: list[tuple[str, Tensor, Any]]) -> None:
        replacements: dict[int, Tensor] = {}  # by identity, so that tied tensors stay tied
        for _, old, value in pairs:
            new = value.detach() if isinstance(value, Tensor) else load_saved(value, None, old._device)
            replacements[id(old)] = old._holding(new) if isinstance(old, Parameter) else new
        for layer in self.sublayers(include_self=True):
            for registry in (layer._parameters, layer._buffers):
                registry.update(
                    {k: replacements[id(t)] for k, t in registry.items() if id(t) in replacements}
                )


def _is_misplaced(keys: IncompatibleKeys, saved: Mapping[str, Any]) -> bool:
    """Whether the layer's keys are there, but nested or with another prefix."""

    def tails(names: list[str]) -> set[str]:
        return {name.split(".", i)[-1] for name in map(str, names) for i in range(name.count(".") + 1)}

    own, given = keys
    is_nested = any(
        isinstance(value, Mapping) and not value.keys().isdisjoint(own) for value in saved.values()
    )
    return is_nested or not tails(own).isdisjoint(given) or not tails(given).isdisjoint(own)


def _copy_in(pairs: list[tuple[str, Tensor, Any]]) -> None:
    # A value may be another of the layer's tensors, which an earlier copy would change.
    targets = {id(target._storage) for _, target, _ in pairs}
    staged = []
    for _, target, value in pairs:
        if value is target:
            continue
        if isinstance(value, Tensor) and id(value._storage) in targets:
            value = load_saved(value, target.dtype, target._device, copy=True)
        staged.append((target, value))
    prepare_writes([target for target, _ in staged], "set_state_dict")
    for target, value in staged:
        overwrite(target, load_saved(value, target.dtype, target._device))
