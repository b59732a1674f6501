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
    """The base class of models and their parts, like PyTorch's `Module`.

    A subclass calls `super().__init__()` and defines `forward`. Assigning a Parameter or a Layer to an
    attribute registers it. Any other tensor becomes a buffer that `state_dict` leaves out.

    Args:
        name_scope: The start of the generated names of its parameters, by default from the class's name.
        dtype: Kept as `_dtype`, for a subclass to use.

    Examples:
        >>> class Residual(nn.Layer):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.fc = nn.Linear(2, 2)
        ...
        ...     def forward(self, x):
        ...         return x + self.fc(x)
        >>> Residual()(dygrad.ones([3, 2])).shape
        [3, 2]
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
        """Make a parameter that is named after this layer. Assign it to an attribute to register it.

        Args:
            shape: The sizes.
            attr: A `ParamAttr`, an initializer or a name.
            dtype: The dtype, by default `get_default_dtype()`.
            is_bias: Whether it starts at zero by default, and not Xavier-uniform.
            default_initializer: Used unless `attr` or `set_global_initializer` gives one.
            device: Where to create it, by default on the current device.

        Returns:
            The Parameter, or None if `attr` is False.

        Examples:
            >>> layer = nn.Layer()
            >>> layer.shift = layer.create_parameter([2], is_bias=True)
            >>> layer.state_dict()["shift"].tolist()
            [0.0, 0.0]
        """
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
        """Put this layer and all below it in training mode, which is the mode that layers start in.

        Args:
            mode: False chooses evaluation mode.

        Returns:
            This layer.

        Examples:
            >>> nn.Dropout().eval().train().training
            True
        """
        return self._set_training(bool(mode))

    def eval(self: _Self) -> _Self:
        """Put this layer and all below it in evaluation mode, which changes dropout and batch norm.

        Gradients are still recorded, unless `no_grad` is used too.

        Returns:
            This layer.

        Examples:
            >>> nn.Sequential(nn.Dropout()).eval()[0].training
            False
        """
        return self._set_training(False)

    def _set_training(self: _Self, mode: bool) -> _Self:
        for layer in self.sublayers(include_self=True):
            if layer.training is not mode:
                layer.training = mode
        return self

    def apply(self: _Self, fn: Callable[[Layer], object]) -> _Self:
        """Call a function on this layer and every layer below it, children before their parent.

        Args:
            fn: A function of one layer.

        Returns:
            This layer.

        Examples:
            >>> _ = nn.Sequential(nn.ReLU()).apply(lambda layer: print(type(layer).__name__))
            ReLU
            Sequential
        """
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Set the parameters' gradients to zero, or with False release them."""
        for parameter in self.parameters():
            parameter.clear_gradient(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Release the parameters' gradients, or with False set them to zero."""
        self.clear_gradients(not set_to_none)

    def requires_grad_(self: _Self, requires_grad: bool = True) -> _Self:
        """Make all parameters trainable, or with False freeze them."""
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
