"""Turns a typed Python function into a public function, a Tensor method and an in-place form."""

import sys
from collections.abc import Callable
from functools import update_wrapper
from inspect import unwrap
from typing import TYPE_CHECKING, Any, TypeVar, cast

from dygrad._aliases import call_translated
from dygrad._function import Function
from dygrad.kernels.core.op import Op
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.write import update

F = TypeVar("F", bound=Callable[..., Any])


def _keywords(function: Callable[..., Any]) -> tuple[str, ...]:
    """The function's parameters, and any that a decorator takes for it and lists in `_more_keywords`."""
    code = unwrap(function).__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] + getattr(
        function, "_more_keywords", ()
    )


def _with_displaced(keyword: str, flag: str, position: int) -> Callable[..., Any]:
    def translate(function: Any, own: frozenset[str], args: tuple[Any, ...], given: dict[str, Any]) -> Any:
        if len(args) == position + 1 and type(args[-1]) is bool and flag not in given:
            args, given = args[:-1], {**given, flag: args[-1]}
        return call_translated(function, own | {keyword}, args, given)

    return translate


def api(
    *,
    method: bool = False,
    op: Op | None = None,
    aliases: bool = True,
    displaced: tuple[str, str] | None = None,
) -> Callable[[F], F]:
    """With `op`, a call with just the op's arguments, all positional, skips the function's body.

    `displaced` names two parameters. Where the first is given by keyword, a bool in its place is the second.
    """

    def publish(function: F) -> F:
        keywords = frozenset(_keywords(function))
        translate = call_translated if aliases or op is not None else None
        if displaced is not None:
            keywords -= {displaced[0]}
            translate = _with_displaced(*displaced, _keywords(function).index(displaced[0]))
        public: Any = update_wrapper(Function(function, op, keywords, translate), function)
        if method:
            setattr(Tensor, function.__name__, public)
        return cast(F, public)

    return publish


def inplace(public: F, *, method: bool = True) -> F:
    """The form of a function that writes its result into the first argument."""
    function = getattr(public, "_function", public)
    op = getattr(public, "_op", None)
    name, keywords = f"{function.__name__}_", _keywords(function)

    def write_result(*args: Any, **given: Any) -> Any:
        if not args and keywords[0] in given:
            args = (given.pop(keywords[0]),)
        return update(name, public, args, given)

    write_result.__name__ = name
    form: Any = Function(write_result, op and op.inplace, frozenset(keywords), call_translated)
    update_wrapper(form, function, updated=())
    form.__name__ = form.__qualname__ = name
    form.__module__ = sys._getframe(1).f_globals["__name__"]
    form.__doc__ = f"As {function.__name__}, but writes the result into {keywords[0]} and returns that."
    if method:
        setattr(Tensor, name, form)
    return cast(F, form)


if TYPE_CHECKING:
    TensorMethods = Tensor
else:

    class TensorMethods:
        """All that a subclass defines is added to Tensor."""

        def __init_subclass__(cls) -> None:
            for name, member in vars(cls).items():
                if not name.startswith("__") or callable(member):
                    setattr(Tensor, name, member)
