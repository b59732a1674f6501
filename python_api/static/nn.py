"""Branches and loops on the values of tensors. They run eagerly, and `jit.save` keeps them in the program."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from dygrad._binding import lazy as _lazy
from dygrad._binding.api import api
from dygrad._capture import control, state
from dygrad._capture.recording import refusal_here, untraced
from dygrad._capture.size import Size
from dygrad.kernels.core.dtype import bool_, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.nesting import leaves, leaves_with_paths, map_leaves
from dygrad.kernels.core.storage import newest_serial
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.interop import from_data
from dygrad.kernels.graph.loops import count_iteration
from dygrad.kernels.ops.copy import cast, clone
from dygrad.kernels.ops.logic import bitwise_or
from dygrad.kernels.ops.view import reshape
from dygrad.nn.parameter import create_parameter

__all__ = ["case", "cond", "create_parameter", "switch_case", "while_loop"]

Function = Callable[..., Any]


def _condition(value: object, op: str, arg: str) -> Tensor:
    tensor = from_data(value) if isinstance(value, bool) else require_tensor(value, op, arg)
    if tensor.size != 1:
        raise InvalidArgumentError(f"{op}: {arg} must have one element, but it is {tensor.shape}.")
    return reshape(tensor if tensor.dtype is bool_ else cast(tensor, bool_), ())


def _require_callable(function: object, op: str, arg: str) -> None:
    if not callable(function):
        raise InvalidTypeError(f"{op}: {arg} must be a function, but it is {function!r}.")


def _owned(value: Any, serial: int) -> Any:
    """A program's results share no memory. So eager ones do not, or a later write would tell them apart."""
    seen = set()

    def own(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        is_shared = leaf._storage.serial <= serial or leaf._storage.serial in seen
        seen.add(leaf._storage.serial)
        return clone(leaf) if is_shared else leaf

    return map_leaves(own, value)


def _traced_call(function: Function, *args: Any) -> Any:
    """A program repeats or skips only the function's ops, so what it counts in Python would be wrong."""
    with untraced():
        before = state.places_of(function)
    result = function(*args)
    with untraced():
        changed = state.changes(before, state.places_of(function))
    for path, place in changed.items():
        if not isinstance(place.value, (Tensor, dict)):  # These may be caches.
            current_tracer().recording.refuse(
                f"a branch or a loop changes {path.removeprefix('model.')} in Python",
                "Return the new value from the branch, or make it one of the loop's variables.",
            )
    return result


def _is_number(leaf: object) -> bool:
    return isinstance(leaf, (Tensor, Size, bool, int, float))


def _as_tensors(value: object) -> list[Tensor]:
    return [
        leaf if isinstance(leaf, Tensor) else from_data(leaf) for leaf in leaves(value) if _is_number(leaf)
    ]


def _with_tensors(value: object, tensors: Sequence[Tensor]) -> Any:
    given = iter(tensors)
    return map_leaves(lambda leaf: next(given) if _is_number(leaf) else leaf, value)


def _require_alike(one: object, other: object, problem: str) -> None:
    first, second = (
        [(path, None if _is_number(leaf) else [leaf]) for path, leaf in leaves_with_paths(value)]
        for value in (one, other)
    )
    if first != second:
        raise refusal_here(problem, "Only tensors and numbers may differ, in the same nesting and order.")


@api
def cond(
    pred: Tensor | bool,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    name: str | None = None,
    return_names: Sequence[str] | None = None,
) -> Any:
    """`true_fn()` if the one element of `pred` is true, and else `false_fn()`. A missing one gives None.

    `jit.save` traces both. They must then return the same nesting, with tensors of the same dtypes and ranks.
    """
    for arg, function in (("true_fn", true_fn), ("false_fn", false_fn)):
        if function is not None:
            _require_callable(function, "cond", arg)
    condition, serial, returned = _condition(pred, "cond", "pred"), newest_serial(), []
    if not control.needs_step(condition):
        chosen = true_fn if condition else false_fn
        return _owned(chosen() if chosen is not None else None, serial)

    def side(function: Function | None) -> list[Tensor]:
        returned.append(None if function is None else _traced_call(function))
        _require_alike(returned[0], returned[-1], "the two functions of cond return unlike things")
        return _as_tensors(returned[-1])

    results = control.branch(condition, partial(side, true_fn), partial(side, false_fn), is_strict=True)
    return _with_tensors(returned[0], results)


def _first_of(pairs: Sequence[tuple[Tensor, Function]], default: Function) -> Any:
    """By halves, so that many cases do not nest deep."""
    if len(pairs) < 2:
        return cond(*pairs[0], default) if pairs else default()
    early, late = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
    is_early = reduce(bitwise_or, [pred for pred, _ in early])
    return cond(is_early, partial(_first_of, early[:-1], early[-1][1]), partial(_first_of, late, default))


def _pairs(given: object, default: object, op: str, arg: str) -> list[tuple[Any, Function]]:
    if not isinstance(given, (list, tuple)) or not all(isinstance(x, tuple) and len(x) == 2 for x in given):
        raise InvalidTypeError(f"{op}: {arg} must be a list of pairs, but it is {given!r}.")
    if not given and default is None:
        raise InvalidArgumentError(f"{op}: with no default, {arg} must not be empty.")
    for _, function in given:
        _require_callable(function, op, f"each function in {arg}")
    if default is not None:
        _require_callable(default, op, "default")
    return list(given)


@api
def case(
    pred_fn_pairs: Sequence[tuple[Tensor | bool, Callable[[], Any]]],
    default: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    """The result of the first function whose predicate is true; or else of `default`, or of the last one."""
    given = _pairs(pred_fn_pairs, default, "case", "pred_fn_pairs")
    pairs = [(_condition(pred, "case", "a predicate"), function) for pred, function in given]
    return _first_of(pairs[:-1], pairs[-1][1]) if default is None else _first_of(pairs, default)


@api
def switch_case(
    branch_index: Tensor,
    branch_fns: Mapping[int, Callable[[], Any]] | Sequence[Any],
    default: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    """The result of the function with that key; or else of `default`, or of the one with the largest key.

    `branch_fns` is a dict, a list of pairs of a key and a function, or a list of functions.
    """
    op = "switch_case"
    index = require_tensor(branch_index, op, "branch_index")
    if not index.dtype.is_integer or index.size != 1:
        raise InvalidTypeError(
            f"{op}: branch_index must be one integer, but is {index.dtype.name} {index.shape}."
        )
    given: Any = list(branch_fns.items()) if isinstance(branch_fns, Mapping) else branch_fns
    if isinstance(given, (list, tuple)) and all(map(callable, given)):
        given = list(enumerate(given))
    pairs = _pairs(given, default, op, "branch_fns")
    keys = [key for key, _ in pairs]
    if not all(isinstance(key, int) for key in keys):
        raise InvalidTypeError(f"{op}: the keys of branch_fns must be integers, but they are {keys}.")
    if len(set(keys)) < len(keys):
        raise InvalidArgumentError(f"{op}: the keys of branch_fns must differ, but they are {keys}.")
    index = cast(index, int64)
    return case([(index == key, function) for key, function in sorted(pairs)], default)


@api
def while_loop(
    cond: Callable[..., Tensor],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> Any:
    """Replace `loop_vars` by `body(*loop_vars)` for as long as `cond(*loop_vars)` is true, and return them.

    They may be nested, and numbers among them become tensors. Sizes may change from one iteration to the
    next; under `jit.save`, dtypes and ranks may not. The tensors that were passed in stay as they are.
    """
    op = "while_loop"
    _require_callable(cond, op, "cond")
    _require_callable(body, op, "body")
    if not isinstance(loop_vars, (list, tuple)):
        raise InvalidTypeError(f"{op}: loop_vars must be a list or a tuple, but it is {loop_vars!r}.")
    if not loop_vars:
        raise InvalidArgumentError(f"{op}: loop_vars must not be empty.")
    serial = newest_serial()
    if current_tracer() is not None:
        body = partial(_traced_call, body)

    def step(variables: Sequence[Any]) -> Any:
        results = body(*variables)
        results = results if isinstance(results, (list, tuple)) else [results]
        if len(results) != len(variables):
            raise InvalidArgumentError(f"{op}: body must return {len(variables)} values, not {len(results)}.")
        return prepared(results)

    def prepared(variables: Sequence[Any]) -> Any:
        return _with_tensors(list(variables), _owned(_as_tensors(variables), serial))

    def holds(variables: Sequence[Any]) -> Tensor:
        return _condition(cond(*variables), op, "the result of cond")

    def iteration(*tensors: Tensor) -> list[Tensor]:
        results = step(_with_tensors(variables, tensors))
        _require_alike(variables, results, "the body of while_loop does not return what it takes")
        return [holds(results), *_as_tensors(results)]

    variables = prepared(loop_vars)
    if current_tracer() is None:
        while holds(variables):
            count_iteration()
            variables = step(variables)
    else:
        last = control.loop(holds(variables), iteration, _as_tensors(variables), is_strict=True)
        variables = _with_tensors(variables, last)
    return variables if isinstance(loop_vars, list) else tuple(variables)


_lazy.finish_module(__name__)
