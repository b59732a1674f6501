"""Layer, the base class of every model. Its private bases hold one job each."""

from __future__ import annotations

import copyreg
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dygrad._binding.arguments import dtype_or_default
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import DTypeLike, default_dtype
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.nn.layer._convert import ConvertibleLayer
from dygrad.nn.layer._hooks import HookRemoveHelper as HookRemoveHelper
from dygrad.nn.layer._members import LayerMembers
from dygrad.nn.layer._registry import REGISTRIES
from dygrad.nn.param_attr import ParamAttrLike
from dygrad.nn.parameter import build_parameter
from dygrad.utils import unique_name

__all__ = ["Layer", "Module"]

_Self = TypeVar("_Self", bound="Layer")
_FORWARD_HOOKS = ("_forward_pre_hooks", "_forward_post_hooks")


def _scope_of(class_name: str) -> str:
    """`LSTMCell` is `lstm_cell` and `BatchNorm2D` is `batch_norm2d`: checkpoints hold these names."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", class_name).lower()


class _Helper:
    """The part of Paddle's `Layer._helper` that model files use."""

    @staticmethod
    def get_default_dtype() -> str:
        return default_dtype().name


class Layer(ConvertibleLayer):
    """A piece of a model. A subclass calls `super().__init__()` and defines `forward`.

    Assigning a Parameter or a Layer to an attribute registers it. Any other tensor becomes a buffer that
    `state_dict` leaves out.
    """

    _helper = _Helper()

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike | None = "float32") -> None:
        super().__init__()
        scope = _scope_of(type(self).__name__) if name_scope is None else name_scope
        self.training = True
        self._full_name = unique_name.generate(scope)
        self._dtype = dtype

    def full_name(self) -> str:
        """The generated name, such as `linear_0`, with which the names of its parameters start."""
        return self._full_name

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: ParamAttrLike = None,
        dtype: DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Callable[..., Any] | None = None,
        device: PlaceLike | None = None,
    ) -> Any:
        """A new Parameter, or None if `attr` is False. Assign it to an attribute to register it."""
        self._require_init()
        return build_parameter(self._full_name, shape, dtype, attr, is_bias, default_initializer, device)

    def create_tensor(
        self, name: str | None = None, persistable: bool | None = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """A tensor with no elements, named after this layer."""
        tensor = empty((0,), dtype_or_default(dtype), as_device(None))
        tensor.name = f"{self._full_name}.{name or unique_name.generate('_generated_var')}"
        tensor.persistable = bool(persistable)
        return tensor

    create_variable = create_tensor

    def train(self: _Self, mode: bool = True) -> _Self:
        """Put this layer and all below it in training mode, or with False in evaluation mode."""
        return self._set_training(bool(mode))

    def eval(self: _Self) -> _Self:
        """Put this layer and all below it in evaluation mode. Gradients are still recorded."""
        return self._set_training(False)

    def _set_training(self: _Self, mode: bool) -> _Self:
        for layer in self.sublayers(include_self=True):
            if layer.training is not mode:
                layer.training = mode
        return self

    def apply(self: _Self, fn: Callable[[Layer], object]) -> _Self:
        """Call `fn` on every layer, children before their parent."""
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Set the parameters' gradients to zero, or with False release them."""
        for parameter in self.parameters():
            parameter.clear_gradient(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.clear_gradients(not set_to_none)

    def requires_grad_(self: _Self, requires_grad: bool = True) -> _Self:
        for parameter in self.parameters():
            parameter.stop_gradient = not requires_grad
        return self

    def extra_repr(self) -> str:
        """The settings that `repr` shows. Subclasses override this."""
        return ""

    def __repr__(self) -> str:
        extra = self.extra_repr()
        children = [f"({name}): {layer!r}" for name, layer in self._sub_layers.items()]
        if not children and "\n" not in extra:
            return f"{type(self).__name__}({extra})"
        body = "\n".join([extra, *children] if extra else children).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not name[:1].isdigit()]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), **{name: getattr(self, name) for name in _FORWARD_HOOKS}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        LayerMembers.__init__(self)
        for name, value in state.items():
            if name in REGISTRIES:
                vars(self)[name].replace(value)
            elif name in _FORWARD_HOOKS:
                object.__setattr__(self, name, value)
            else:
                vars(self)[name] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]


Module = Layer
