"""Preparing models and optimizers for auto_cast at level O2."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dygrad import _variant
from dygrad._binding.api import api
from dygrad._binding.numbers import choice
from dygrad._saved import load_saved
from dygrad.amp._autocast import half_dtype
from dygrad.autograd._engine import keep_wide_gradients
from dygrad.kernels.core.dtype import DType, DTypeLike, as_dtype
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.write import rebind
from dygrad.nn.layer.layers import Layer
from dygrad.nn.layer.norm import BatchNorm, LayerNorm, _BatchNormBase, _InstanceNormBase

_NORMS = (BatchNorm, _BatchNormBase, LayerNorm, _InstanceNormBase)


class _SaveAs:
    """A state_dict hook."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def __call__(self, state: dict[str, Tensor]) -> None:
        for key, tensor in state.items():
            if tensor.dtype.is_floating_point and tensor.dtype is not self.dtype:
                state[key] = load_saved(tensor, self.dtype, tensor._device)
                state[key].name = tensor.name


def _as_list(items: object) -> list[Any]:
    return [] if items is None else list(items) if isinstance(items, (list, tuple)) else [items]


def _require_all(items: list[Any], kind: type, arg: str) -> None:
    for item in items:
        if not isinstance(item, kind):
            raise InvalidTypeError(
                f"decorate: {arg} must be a {kind.__name__} or a list of them, but holds {item!r}."
            )


def _floats_of(layer: Layer) -> list[Tensor]:
    tensors = [*layer._parameters.values(), *layer._buffers.values()]
    return [tensor for tensor in tensors if tensor is not None and tensor.dtype.is_floating_point]


def _cast_layers(models: list[Layer], dtype: DType, excluded: list[Any]) -> None:
    kinds = (*_NORMS, *(item for item in excluded if isinstance(item, type) and issubclass(item, Layer)))
    instances = [item for item in excluded if item not in kinds]
    _require_all(instances, Layer, "excluded_layers")
    layers = [layer for model in models for layer in model.sublayers(include_self=True)]
    roots = instances + [layer for layer in layers if isinstance(layer, kinds)]
    kept = {id(layer): layer for root in roots for layer in root.sublayers(include_self=True)}
    shared = {id(tensor) for layer in kept.values() for tensor in _floats_of(layer)}
    for layer in layers:
        if id(layer) not in kept:
            for tensor in _floats_of(layer):
                if id(tensor) not in shared and tensor.dtype is not dtype:
                    rebind(tensor, load_saved(tensor, dtype, tensor._device))
            layer._dtype = dtype.name


@api
def decorate(
    models: Layer | Sequence[Layer],
    optimizers: Any = None,
    level: str = "O1",
    dtype: DTypeLike = "float16",
    master_weight: bool | None = None,
    save_dtype: DTypeLike | None = None,
    master_grad: bool = False,
    excluded_layers: Layer | type[Layer] | Sequence[Layer | type[Layer]] | None = None,
) -> Any:
    """At "O2", cast the models to `dtype` in place. Returns `models`, with `optimizers` if they are given.

    Batch, layer and instance norms stay as they are, and so do `excluded_layers`, which are layers or their
    classes. The optimizers keep float32 master weights unless `master_weight` is False. With `master_grad`,
    gradients are float32 too. `state_dict()` gives its floating-point tensors in `save_dtype`. At "O1"
    nothing changes.
    """
    result = models if optimizers is None else (models, optimizers)
    if choice(level, "decorate", "level", "O1", "O2") == "O1":
        return result
    half, layers, optimizers = half_dtype(dtype, "decorate"), _as_list(models), _as_list(optimizers)
    _require_all(layers, Layer, "models")
    if optimizers:
        from dygrad.optimizer import Optimizer  # The inference build has no optimizers.

        _require_all(optimizers, Optimizer, "optimizers")
    if master_grad and _variant.INFERENCE_ONLY:
        raise _variant.unavailable("decorate(master_grad=True)")
    saved_as = None if save_dtype is None else as_dtype(save_dtype)
    if saved_as is not None and not saved_as.is_floating_point:
        raise InvalidArgumentError(f"decorate: save_dtype must be floating-point, but is {saved_as.name}.")
    _cast_layers(layers, half, _as_list(excluded_layers))
    for optimizer in optimizers:
        optimizer._multi_precision = master_weight is not False
    for model in layers:
        if saved_as is not None:
            model.register_state_dict_hook(_SaveAs(saved_as))
        if master_grad:
            keep_wide_gradients(model.parameters())
    return result
