"""Saving a model as a program, and loading it. The decorators leave their functions to run eagerly."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dygrad._binding.api import api
from dygrad._paths import as_path
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError

if TYPE_CHECKING:
    from dygrad.jit._translated import TranslatedLayer
    from dygrad.kernels.graph.program import Program

__all__ = ["enable_to_static", "ignore_module", "load", "not_to_static", "save", "to_static"]

# Paddle's options for the files and passes of its own format.
_IDLE_OPTIONS = ("clip_extra", "combine_params", "separate_parameters", "skip_prune_program")
_DEFAULT_OPTIONS = (
    ("with_hook", True),
    ("skip_forward", False),
    ("output_spec", False),
    ("input_names_after_prune", False),
)


@api
def save(
    layer: Callable[..., Any],
    path: str | os.PathLike[str],
    input_spec: Sequence[object] | None = None,
    **configs: object,
) -> None:
    """Trace a layer in evaluation mode, or a function, and write it to the file `<path>.dygrad`.

    That file holds the program and its weights. For Paddle's scripts it also gets the names `.pdiparams` and
    `.json`. Forward hooks run, as in any call. A branch or a loop on a tensor's value must use
    `static.nn.cond` or `while_loop`.

    Args:
        layer: The layer or function.
        path: The file's path without an extension.
        input_spec: An entry for each argument. It is an `InputSpec`; a tensor, which stands for its shape;
            lists or dicts of those; or any other value, which is passed as it is. The default is the one
            given to `to_static`, or else that of the last call of a `to_static` layer.
        **configs: Paddle's options. Those for its own file format have no effect, and those that would change
            the program are refused.

    Examples:
        >>> dygrad.jit.save(nn.Linear(4, 2), "model", [dygrad.static.InputSpec([None, 4])])
        >>> dygrad.jit.load("model")(dygrad.ones([7, 4])).shape
        [7, 2]
    """
    from dygrad.jit import _file, _sources

    prefix = as_path(path, "jit.save")
    if not os.path.basename(prefix):
        raise InvalidArgumentError(f"jit.save: path must end in a file's prefix, but it is {prefix!r}.")
    for option, value in configs.items():
        if option not in _IDLE_OPTIONS and (option, bool(value)) not in _DEFAULT_OPTIONS:
            raise UnimplementedError(f"jit.save: the option {option}={value!r} is not supported.")
    _sources.write(_program_of(layer, input_spec), prefix.removesuffix(_file.SUFFIX))


def _program_of(layer: Callable[..., Any], input_spec: Sequence[object] | None) -> Program:
    from dygrad._capture.model import declared_spec
    from dygrad._capture.paths import capture
    from dygrad.jit import _last_call
    from dygrad.jit._translated import TranslatedLayer

    if input_spec is None and isinstance(layer, TranslatedLayer):
        return layer._current_runner().program
    if input_spec is None and declared_spec(layer) is None and (specs := _last_call.input_specs(layer)):
        batched, input_spec = specs
        with suppress(Exception):  # if the fault is not the batch's, it comes again below
            return capture(layer, batched)
    return capture(layer, input_spec)


@api
def load(path: str | os.PathLike[str], **configs: object) -> TranslatedLayer:
    """Load a model that `jit.save`, or Paddle's, wrote. The model's code is not needed.

    Args:
        path: The path that was given to `jit.save`, or a folder.
        **configs: `model_filename` and `params_filename`, which name the files in a folder.

    Returns:
        A `TranslatedLayer` on the current device.

    Examples:
        >>> dygrad.jit.save(lambda x: 2 * x, "double", [dygrad.static.InputSpec([None])])
        >>> dygrad.jit.load("double")(dygrad.ones([3])).tolist()
        [2.0, 2.0, 2.0]
    """
    from dygrad.jit import _sources
    from dygrad.jit._translated import TranslatedLayer

    names = [configs.pop(option, None) for option in ("model_filename", "params_filename")]
    if configs:
        raise UnimplementedError(f"jit.load: it takes no {', '.join(configs)}.")
    path = as_path(path, "jit.load")
    if any(names) and not os.path.isdir(path):
        raise InvalidArgumentError(f"jit.load: with the names of files, path must be a folder, not {path!r}.")
    program, weights = (os.path.join(path, as_path(name, "jit.load")) if name else "" for name in names)
    source = _sources.source_of(program or weights or path, weights)
    return TranslatedLayer(_sources.read(source, "jit.load", current_device()))


@functools.cache
def _say_once() -> None:
    warnings.warn("jit.to_static: dygrad builds no graph, and runs the function eagerly.", stacklevel=3)


@api
def to_static(
    function: Any = None,
    input_spec: object = None,
    build_strategy: object = None,
    backend: str | None = "CINN",
    *,
    full_graph: bool | None = None,
    property: bool = False,
) -> Any:
    """Note a layer's or function's inputs for `jit.save`. It builds no graph, and warns once about that.

    Args:
        function: The layer or function. Without it, the result is a decorator.
        input_spec: What `jit.save` uses by default. Without it, a layer's last call is used.
        build_strategy: Has no effect.
        backend: Has no effect.
        full_graph: Has no effect.
        property: Has no effect.

    Returns:
        The layer or function, which still runs eagerly.

    Examples:
        >>> model = dygrad.jit.to_static(nn.Linear(4, 2), [dygrad.static.InputSpec([None, 4])])
        >>> dygrad.jit.save(model, "model")
        >>> dygrad.jit.load("model")(dygrad.ones([7, 4])).shape
        [7, 2]
    """
    _say_once()
    return _unchanged("to_static", input_spec, function)


@api
def not_to_static(func: Any = None) -> Any:
    """Return the function itself."""
    return _unchanged("not_to_static", None, func)


@api
def enable_to_static(enable_to_static_bool: bool) -> None:
    """Changes nothing: functions run eagerly either way."""


@api
def ignore_module(modules: Sequence[object]) -> None:
    """Changes nothing: no source code is rewritten."""


def _unchanged(op: str, input_spec: object, function: Any) -> Any:
    if function is None:
        return functools.partial(_unchanged, op, input_spec)
    if not callable(function):
        raise InvalidTypeError(f"{op}: expected a function or a layer, but got {function!r}.")
    if input_spec is not None:
        # A bound `forward` has no attributes of its own, and its function serves other layers too.
        is_forward = getattr(function, "__name__", "") == "forward" and hasattr(function, "__self__")
        with suppress(AttributeError, TypeError):  # then `save` asks for input_spec
            vars(function.__self__ if is_forward else function)["_input_spec"] = input_spec
    elif op == "to_static":
        from dygrad.jit import _last_call

        return _last_call.noted(function)
    return function
