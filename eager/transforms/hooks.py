"""A hook on a tensor inside a transform must also run in a backward pass outside it."""

from collections.abc import Callable
from typing import Any, NoReturn

from dygrad.eager.transforms import wrapping
from dygrad.eager.transforms.batching import Batching
from dygrad.eager.transforms.level import level_of
from dygrad.eager.transforms.mapped import mapped
from dygrad.eager.transforms.payloads import is_whole
from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.view import reshape

Hook = Callable[[Tensor], Any]


def hook_below(tensor: Tensor, hook: Hook) -> tuple[Tensor, Hook]:
    """The tensor that stands for this one at the level below, and the hook for that."""
    level = level_of(tensor._device)
    payload, kind, shape = level.payload_of(tensor), level.kind, tensor._shape

    def refuse(gradient: Tensor) -> NoReturn:
        raise UnimplementedError(
            f"backward: inside {kind}, a hook was registered on an argument, a view or a tensor that was "
            "detached from, and outside it that has no gradient of its own. Register it on a clone()."
        )

    if wrapping.is_shared(tensor):
        with Swapped((set_grad_mode, True)):  # A view, so that nothing stays on the caller's tensor.
            payload.value = reshape(payload.value, payload.value._shape)
        return payload.value, refuse
    if not is_whole(tensor) or wrapping.base_of(tensor) is not tensor:
        return payload.value, refuse

    def of_example(gradient: Tensor) -> list[Tensor]:
        result = hook(gradient)
        return [gradient if result is None else result]

    is_batched = isinstance(level, Batching) and bool(payload.extra)
    run, stored = of_example, payload.value._shape
    if isinstance(level, Batching) and is_batched:
        run, shape = mapped(level, of_example, [True], [True]), (level.size, *shape)
    return payload.value, lambda gradient: reshape(run(reshape(gradient, shape))[0], stored)
