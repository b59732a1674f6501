"""Layers as functions of their parameters and buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.values import described
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.view import subscript

if TYPE_CHECKING:
    from dygrad.nn.layer.layers import Layer

State = Mapping[str, Tensor | None]
# Where a tensor is kept: a table, and its key there.
Place = tuple[dict[str, Any], str]
_ABSENT: Any = object()


def _require_layer(value: object, op: str, what: str) -> None:
    if not hasattr(value, "_sub_layers"):
        raise InvalidTypeError(f"{op}: {what} must be a Layer, but it is {described(value)}.")


def _find_places(layer: Layer, prefix: str, places: dict[str, Place], hooked: list[Layer]) -> None:
    """Note each parameter and buffer under every name that it has, and the layers with pre-hooks."""
    for table in (layer._parameters, layer._buffers):
        for key in table:
            places[prefix + key] = table, key
    if layer._forward_pre_hooks:
        hooked.append(layer)
    for key, child in layer._sub_layers.items():
        if child is not None:
            _find_places(child, f"{prefix}{key}.", places, hooked)


def _merged(dicts: Sequence[State]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for state in dicts:
        if not isinstance(state, (dict, Mapping)):
            raise InvalidTypeError(
                "functional_call: parameter_and_buffer_dicts must be a dict or a sequence of dicts, but "
                f"there is {described(state)}."
            )
        for name, value in state.items():
            if not isinstance(name, str) or not (value is None or isinstance(value, Tensor)):
                raise InvalidTypeError(
                    f"functional_call: a dict must map names to tensors, but {name!r} is {described(value)}."
                )
            if name in given:
                raise InvalidArgumentError(f"functional_call: {name!r} is in more than one of the dicts.")
            given[name] = value
    return given


def _tie(given: dict[str, Any], places: dict[str, Place]) -> None:
    """Give the value for one name of a tensor to all its other names."""
    first_names: dict[Tensor, str] = {}
    for name in given:
        if (place := places.get(name)) and (old := place[0][place[1]]) is not None:
            first_names.setdefault(old, name)
    for name, (table, key) in places.items():
        first = first_names.get(table[key], name)
        if first != name and given.setdefault(name, given[first]) is not given[first]:
            raise InvalidArgumentError(
                f"functional_call: {first!r} and {name!r} are tied, but were given different tensors. Give "
                "just one of them, or pass tie_weights=False."
            )


def _require_all(given: dict[str, Any], places: dict[str, Place]) -> None:
    missing = [name for name, (table, key) in places.items() if table[key] is not None and name not in given]
    unexpected = [name for name in given if name not in places]
    if missing or unexpected:
        raise InvalidArgumentError(
            "functional_call: with strict=True, the names must be those of the layer's parameters and "
            f"buffers. Missing: {missing}. Unexpected: {unexpected}."
        )


def _attribute_place(module: Layer, name: str) -> Place:
    path, _, key = name.rpartition(".")
    try:
        layer = module.get_sublayer(path)
    except AttributeError:
        raise InvalidArgumentError(f"functional_call: {name!r} is in no sublayer of the layer.") from None
    if not isinstance(getattr(layer, key, None), Tensor | None) or hasattr(type(layer), key):
        raise InvalidArgumentError(f"functional_call: {name!r} is not a tensor that the layer holds.")
    if any(getattr(hook, "name", None) == key for hook in layer._forward_pre_hooks.values()):
        raise InvalidArgumentError(
            f"functional_call: {name!r} is computed from other parameters for each call. Give those."
        )
    return vars(layer), key


def _computed_weights(layer: Layer) -> dict[str, Tensor]:
    return {
        key: value
        for key, value in vars(layer).items()
        if isinstance(value, Tensor) and key not in layer._parameters and key not in layer._buffers
    }


@api(aliases=False)
def functional_call(
    module: Layer,
    parameter_and_buffer_dicts: State | Sequence[State],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call a layer with other tensors in place of its parameters and buffers.

    A tensor that the layer assigns to one of the given names goes into the dict.

    Args:
        module: The layer, which gets its own tensors back afterward.
        parameter_and_buffer_dicts: A dict of tensors by dotted path, or a sequence of such dicts.
        args: A tuple of arguments, or else the only argument.
        kwargs: A dict of keyword arguments.
        tie_weights: Whether a tensor with several names is replaced under all of them.
        strict: Whether missing and unknown names are an error.

    Returns:
        What the layer returns.

    Examples:
        >>> weights = {"weight": dygrad.ones([2, 1])}
        >>> dygrad.func.functional_call(nn.Linear(2, 1), weights, dygrad.to_tensor([3.0, 4.0])).tolist()
        [7.0]
    """
    _require_layer(module, "functional_call", "module")
    dicts: Any = parameter_and_buffer_dicts
    dicts = dicts if isinstance(dicts, (list, tuple)) else (dicts,)
    given = _merged(dicts)
    places: dict[str, Place] = {}
    hooked: list[Layer] = []
    _find_places(module, "", places, hooked)
    if tie_weights:
        _tie(given, places)
    if strict:
        _require_all(given, places)
    for name in given.keys() - places.keys():
        places[name] = _attribute_place(module, name)
    before = [(table, key, table.get(key, _ABSENT)) for table, key in map(places.__getitem__, given)]
    # A hook such as weight_norm's leaves a weight behind, which must not be one made from the given tensors.
    computed = [(below, _computed_weights(below)) for layer in hooked for below in layer.sublayers(True)]
    try:
        for (table, key, _), value in zip(before, given.values()):
            table[key] = value
        if not tie_weights:
            for (table, key, _), (name, value) in zip(before, given.items()):
                if table[key] is not value:
                    raise InvalidArgumentError(
                        f"functional_call: {name!r} is also reached by another name, as in a layer that is "
                        "used twice, so the two cannot be given different tensors."
                    )
        args = args if isinstance(args, tuple) else () if args is None else (args,)
        return module(*args, **({} if kwargs is None else kwargs))
    finally:
        assigned = {
            name: table[key]
            for (table, key, _), (name, value) in zip(before, given.items())
            if table.get(key, value) is not value
        }
        for layer, weights in computed:
            for key in _computed_weights(layer):
                del vars(layer)[key]
            vars(layer).update(weights)
        for table, key, old in before:
            if old is _ABSENT:
                table.pop(key, None)
            else:
                table[key] = old
        for state in dicts if assigned else ():
            if isinstance(state, dict):
                state.update({name: value for name, value in assigned.items() if name in state})


def _stacked(tables: list[dict[str, Any]]) -> dict[str, Tensor]:
    found = {}
    for name in {name: None for table in tables for name in table}:
        tensors: list[Any] = [table.get(name) for table in tables]
        kinds = {None if x is None else (x._shape, x.dtype, x._device, x.stop_gradient) for x in tensors}
        if len(kinds) > 1:
            raise InvalidArgumentError(
                f"stack_module_state: every model must have {name!r}, with the same shape, dtype, device and "
                "stop_gradient."
            )
        found[name] = concat(*[subscript(x.detach(), (None,)) for x in tensors], 0)
        found[name].stop_gradient = tensors[0].stop_gradient
    return found


@api(aliases=False)
def stack_module_state(models: Sequence[Layer]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like layers by name, each stacked into a new leaf, for `vmap`."""
    models = list(models)
    if not models:
        raise InvalidArgumentError("stack_module_state: models must hold at least one layer.")
    for model in models:
        _require_layer(model, "stack_module_state", "each of models")
    if len({(type(model), model.training) for model in models}) > 1:
        raise InvalidArgumentError(
            "stack_module_state: the models must be of one class, and all in training mode or all not."
        )
    return (
        _stacked([dict(model.named_parameters()) for model in models]),
        _stacked([dict(model.named_buffers()) for model in models]),
    )
