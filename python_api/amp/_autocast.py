"""auto_cast: a mode that casts each op's inputs."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterable
from contextlib import ContextDecorator
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.function import Function
from dygrad._binding.numbers import choice
from dygrad.amp._table import functions_named, own_names
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import DType, DTypeLike, as_dtype, bfloat16, float16, float32
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.modes import Mode, current_autocast, swap_autocast
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.scope import Scope, Swapped
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import OPS, Op
from dygrad.kernels.dispatch.precision import Precision
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.table import all_ops

_CASTABLE = frozenset([float16, bfloat16, float32])

# The positions to cast (None for all), and the dtype (None for the widest).
_Recipe = tuple[tuple[int, ...] | None, DType | None]


class _Policy(Mode):
    """One combination of auto_cast's arguments, with what it has worked out for each op."""

    def __init__(
        self, level: str, dtype: DType, promotes: bool, white: frozenset[str], black: frozenset[str]
    ) -> None:
        self.level, self.dtype, self.promotes, self.white, self.black = level, dtype, promotes, white, black
        self.recipes: dict[Op, _Recipe] = {}

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return _Policy, (self.level, self.dtype, self.promotes, self.white, self.black)

    @functools.cached_property
    def functions(self) -> set[Function]:
        return {function for name in self.white | self.black for function in _functions(name)}

    def __call__(self, op: Op, args: tuple[Any, ...]) -> Any:
        return op(*self.cast_inputs(op, args))

    def call_as_one_op(self, function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """For a function of several ops that has a precision of its own, or is in `functions`."""
        if dtype := self.dtype_for(function.__name__, function._precision or Precision.WIDEST):
            args = _cast_all(args, dtype)
            keywords = {key: v if key == "out" else _cast_all(v, dtype) for key, v in keywords.items()}
        with Swapped((swap_autocast, None)):
            return function(*args, **keywords)

    def recipe(self, op: Op) -> _Recipe:
        if op.precision is Precision.UNTOUCHED:
            return (), None
        positions = None if op.data is None else tuple(map(op.inputs.index, op.data))
        return positions, self.dtype_for(op.name, op.precision)

    def dtype_for(self, name: str, precision: Precision) -> DType | None:
        if name in self.black:
            return float32
        if name in self.white or precision is Precision.HALF:
            return self.dtype
        if precision is Precision.FLOAT32 or self.level == "OD":
            return float32
        if self.level == "O1":
            return float32 if precision is Precision.FLOAT32_AT_O1 else None
        return None if self.promotes else self.dtype

    def cast_inputs(self, op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
        recipe = self.recipes.get(op)
        if recipe is None:
            recipe = self.recipes[op] = self.recipe(op)
        positions, dtype = recipe
        if positions == ():
            return args
        if dtype is None:  # Plain loops, since each op under autocast runs them.
            for arg in args if positions is None else map(args.__getitem__, positions):
                if isinstance(arg, Tensor) and (own := arg.dtype) is not dtype and own in _CASTABLE:
                    if dtype is not None:
                        break
                    dtype = own
            else:
                return args
            dtype = float32
        cast_args = list(args)
        for i, arg in enumerate(args):
            if isinstance(arg, Tensor) and (own := arg.dtype) is not dtype and own in _CASTABLE:
                # Other inputs, such as a norm's weights, may have the data's dtype or float32.
                wanted = dtype if positions is None or i in positions else float32
                if own is not wanted:
                    cast_args[i] = cast(arg, wanted)
        return tuple(cast_args)


_policy = functools.lru_cache(maxsize=32)(_Policy)


def _is_castable(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype in _CASTABLE


def _cast_all(value: Any, dtype: DType) -> Any:
    """Not `replace_leaves`, which would make a small loss take half as long again."""
    if type(value) in (list, tuple):
        return type(value)(_cast_all(item, dtype) for item in value)
    return cast(value, dtype) if _is_castable(value) and value.dtype is not dtype else value


@functools.cache
def _functions(name: str) -> list[Function]:
    return [] if name in all_ops() else functions_named(name)


def half_dtype(dtype: DTypeLike, op: str) -> DType:
    half = as_dtype(dtype.lower() if isinstance(dtype, str) else dtype)
    if half not in (float16, bfloat16):
        raise InvalidArgumentError(f"{op}: dtype must be float16 or bfloat16, but is {half.name}.")
    return half


def _listed_ops(names: Iterable[str] | None, arg: str) -> frozenset[str]:
    if names is None:
        return frozenset()
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else None
    if listed is None or not all(isinstance(name, str) for name in listed):
        raise InvalidTypeError(f"auto_cast: {arg} must be a list or set of op names, but is {names!r}.")
    unknown = sorted(
        name for name in listed if not any(own in all_ops() or _functions(own) for own in own_names(name))
    )
    if unknown:  # scripts list ops of other devices and packages, which nothing here can call
        warnings.warn(
            f"auto_cast: {arg} has no effect on {unknown}, as dygrad has no such op or function.",
            stacklevel=3,
        )
    return frozenset(own for name in listed for own in own_names(name))


@api
class auto_cast(Scope, ContextDecorator):
    """Run this thread's matrix products, convolutions and attention in a half type.

    It is a context manager and a decorator, and works on the CPU too. In-place ops, ops that only move
    values, and float64 tensors are left alone.

    Args:
        enable: False turns casting off, also inside another `auto_cast`.
        custom_white_list: Names of more ops or functions to run in `dtype`.
        custom_black_list: Names of ops or functions to run in float32.
        level: At "O1", ops whose results have a wide range (sums, softmax, losses, exp) run in float32, and
            the rest in the widest dtype among their inputs. "O2", for a model that `decorate` has cast,
            treats the former like the rest. "OD" runs both in float32, and "O0" casts nothing.
        dtype: "float16" or "bfloat16".
        use_promote: At "O2", False runs both of those kinds in `dtype`.

    Examples:
        >>> with dygrad.amp.auto_cast(dtype="bfloat16"):
        ...     y = nn.Linear(2, 2)(dygrad.ones([1, 2]))
        ...     y.dtype.name, y.sum().dtype.name
        ('bfloat16', 'float32')
    """

    _swap = staticmethod(swap_autocast)

    def __init__(
        self,
        enable: bool = True,
        custom_white_list: Iterable[str] | None = None,
        custom_black_list: Iterable[str] | None = None,
        level: str = "O1",
        dtype: DTypeLike = "float16",
        use_promote: bool = True,
    ) -> None:
        if callable(enable):
            raise InvalidTypeError("auto_cast: as a decorator it needs parentheses, as in @auto_cast().")
        level = level.upper() if isinstance(level, str) else level
        choice(level, "auto_cast", "level", "O0", "OD", "O1", "O2")
        self._outer = {}
        self._policy = None
        if not enable or level == "O0":
            return
        white = _listed_ops(custom_white_list, "custom_white_list")
        black = _listed_ops(custom_black_list, "custom_black_list")
        if white & black:
            raise InvalidArgumentError(f"auto_cast: {sorted(white & black)} are in both custom lists.")
        self._policy = _policy(level, half_dtype(dtype, "auto_cast"), bool(use_promote), white, black)

    def _setting(self) -> Mode | None:
        return self._policy


@api
def autocast(
    device_type: str | None, dtype: DTypeLike = "float16", enabled: bool = True, cache_enabled: bool = True
) -> auto_cast:
    """PyTorch's spelling of `auto_cast` at "O1". As in Paddle, it holds for every device."""
    return auto_cast(enabled, dtype=dtype)


@api
def is_autocast_enabled(device_type: PlaceLike | None = None) -> bool:
    """Whether this thread is inside `auto_cast`, which holds for every device."""
    return current_autocast() is not None


@api
def get_autocast_dtype(device_type: PlaceLike | None = None) -> str:
    """The name of the half dtype that this thread's `auto_cast` uses; "float16" outside one."""
    mode = current_autocast()
    return "float16" if mode is None else str(mode.dtype.name)


get_autocast_cpu_dtype = get_autocast_gpu_dtype = get_autocast_dtype


def _has_dtype(device: object, dtype: DType) -> bool:
    # A device that can cast to a half dtype runs every op in it, through its float32 kernels.
    return OPS["copy"].has_kernel(as_device(device), dtype)


@api
def is_float16_supported(device: PlaceLike | None = None) -> bool:
    """Whether `device`, by default the current one, computes in float16."""
    return _has_dtype(device, float16)


@api
def is_bfloat16_supported(device: PlaceLike | None = None) -> bool:
    """Whether `device`, by default the current one, computes in bfloat16."""
    return _has_dtype(device, bfloat16)
