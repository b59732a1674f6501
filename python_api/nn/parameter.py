"""Parameter, the tensor that layers register and optimizers train."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.arguments import dtype_or_default
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import DTypeLike, default_dtype
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import overwrite, rebind
from dygrad.kernels.ops.copy import full
from dygrad.nn.initializer import XavierUniform
from dygrad.nn.initializer._base import global_initializer
from dygrad.nn.param_attr import ParamAttrLike, as_param_attr
from dygrad.utils import unique_name

__all__ = ["Parameter", "create_parameter"]

_lazy_guards = ContextVar("lazy_guards", default=0)


@api
class LazyGuard:
    """Parameters made inside it hold NaN until they are loaded, or until their `initialize()` is called."""

    def __enter__(self) -> None:
        _lazy_guards.set(_lazy_guards.get() + 1)

    def __exit__(self, *error: object) -> None:
        _lazy_guards.set(_lazy_guards.get() - 1)


@api
class Parameter(Tensor):
    """A trainable leaf tensor that shares the memory of `data`."""

    def __init__(
        self, data: Tensor | None = None, requires_grad: bool = True, name: str | None = None
    ) -> None:
        if data is None:
            data = full((0,), 0.0, default_dtype(), as_device(None))
        rebind(self, require_tensor(data, "Parameter", "data").detach())
        self.stop_gradient = not requires_grad
        self.name = name or unique_name.generate("_eager_param_base")
        self.persistable = True
        self.optimize_attr = {"learning_rate": 1.0}
        self.regularizer: Any = None
        self.do_model_average = True
        self.need_clip = True
        self.is_distributed = False

    @property
    def trainable(self) -> bool:
        """The opposite of `stop_gradient`."""
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, value: bool) -> None:
        if value not in (True, False):
            raise InvalidTypeError(f"trainable must be True or False, but it is {value!r}.")
        self.stop_gradient = not value

    def initialize(self) -> None:
        """Run the initializer that a `LazyGuard` put off."""
        initializer, _ = vars(self).pop("_put_off", (None, None))
        if initializer is not None:
            overwrite(self, 0.0)  # an initializer may write only some elements
            _run(initializer, self)

    def _is_initialized(self) -> bool:
        _, unwritten = vars(self).get("_put_off", (None, None))
        return unwritten != (self._storage.serial, self._storage.version)

    def _holding(self, data: Tensor) -> Parameter:
        """A parameter with this one's name and settings, on other memory."""
        other = copy.copy(self)
        rebind(other, data)
        other.optimize_attr = dict(self.optimize_attr)
        return other

    def __repr__(self) -> str:
        return f"Parameter containing:\n{Tensor.__repr__(self)}"

    __str__ = __repr__


def _run(initializer: Callable[..., Any], parameter: Parameter) -> None:
    with Swapped((set_grad_mode, False)):
        initializer(parameter, None)  # Paddle's initializers take a second argument, for static graphs


def build_parameter(
    scope: str,
    shape: Sequence[int],
    dtype: DTypeLike | None,
    attr: ParamAttrLike,
    is_bias: bool,
    default_initializer: Callable[..., Any] | None,
    device: PlaceLike | None,
) -> Parameter | None:
    """A parameter named `<scope>.w_N` or `<scope>.b_N`, unless `attr` names it, or is False."""
    settings = as_param_attr(attr)
    if settings is None:
        return None
    sizes = parse_shape(shape, "create_parameter")
    dtype = dtype_or_default(dtype)
    is_inexact = dtype.is_floating_point or dtype.is_complex
    initializer = settings.initializer or global_initializer(is_bias) or default_initializer
    if initializer is None and not is_bias:
        if not is_inexact:
            raise InvalidTypeError(
                f"create_parameter: a parameter of dtype {dtype.name} needs an initializer."
            )
        initializer = XavierUniform()
    if initializer is not None and (not callable(initializer) or isinstance(initializer, type)):
        raise InvalidTypeError(
            "create_parameter: default_initializer must be an object such as Constant(0.0), "
            f"but is {initializer!r}."
        )
    name = settings.name or unique_name.generate(f"{scope}.{'b' if is_bias else 'w'}")
    is_lazy = initializer is not None and is_inexact and _lazy_guards.get()
    data = full(sizes, math.nan if is_lazy else 0, dtype, as_device(device))
    parameter = Parameter(data, settings.trainable and is_inexact, name)
    parameter.optimize_attr["learning_rate"] = settings.learning_rate
    parameter.regularizer = settings.regularizer
    parameter.do_model_average = settings.do_model_average
    parameter.need_clip = settings.need_clip
    if is_lazy:
        vars(parameter)["_put_off"] = initializer, (data._storage.serial, data._storage.version)
    elif initializer is not None:
        _run(initializer, parameter)
    return parameter


@api
def create_parameter(
    shape: Sequence[int],
    dtype: DTypeLike | None,
    name: str | None = None,
    attr: ParamAttrLike = None,
    is_bias: bool = False,
    default_initializer: Callable[..., Any] | None = None,
) -> Parameter:
    """Make a parameter that belongs to no layer.

    Args:
        shape: The sizes.
        dtype: The dtype. None means `get_default_dtype()`.
        name: Its name, unless `attr` gives one.
        attr: A `ParamAttr`, an initializer or a name.
        is_bias: Whether it starts at zero by default, and not Xavier-uniform.
        default_initializer: Used unless `attr` or `set_global_initializer` gives one.

    Returns:
        The Parameter.

    Examples:
        >>> dygrad.create_parameter([2], "float32", attr=nn.initializer.Constant(3)).tolist()
        [3.0, 3.0]
    """
    settings = copy.copy(as_param_attr(attr))
    if settings is None:
        raise InvalidArgumentError("create_parameter: attr must not be False.")
    settings.name = settings.name or name
    scope = unique_name.generate("create_parameter")
    parameter = build_parameter(scope, shape, dtype, settings, is_bias, default_initializer, None)
    assert parameter is not None
    return parameter
