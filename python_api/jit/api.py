"""to_static, which leaves its function as it is."""

from __future__ import annotations

import functools
import warnings
from typing import Any

from dygrad.kernels.core.errors import InvalidTypeError

__all__ = ["not_to_static", "to_static"]


@functools.cache
def _say_once() -> None:
    warnings.warn("jit.to_static: dygrad builds no graph, and runs the function eagerly.", stacklevel=3)


def to_static(
    function: Any = None,
    input_spec: Any = None,
    build_strategy: Any = None,
    backend: str | None = "CINN",
    *,
    full_graph: bool | None = None,
) -> Any:
    """Return the function or layer itself, which runs eagerly. The options change no result."""
    _say_once()
    return _unchanged("to_static", function)


def not_to_static(func: Any = None) -> Any:
    """Return the function itself."""
    return _unchanged("not_to_static", func)


def _unchanged(op: str, function: Any) -> Any:
    if function is None:
        return functools.partial(_unchanged, op)
    if not callable(function):
        raise InvalidTypeError(f"{op}: expected a function or a layer, but got {function!r}.")
    return function
