"""After a public call has failed, finds the argument that was at fault, from the function's annotations.

Calls that succeed pay nothing for this. An error that went through the user's own code passes unchanged.
A function may take more than its annotation says, such as floats for integers. So a value that only nearly
fits is named only if Python's own error points at its type.
"""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from traceback import walk_tb
from typing import Any, NamedTuple

import numpy as np

from dygrad._binding import annotations
from dygrad.kernels.core.errors import DygradError, InvalidArgumentError, InvalidTypeError, OutOfRangeError
from dygrad.kernels.core.values import described, limit_passed

_LIBRARIES = sys.stdlib_module_names | {"dygrad", "numpy", "ml_dtypes", "PIL"}
_NAMES_A_FUNCTION = re.compile(r"[\w.]+(: |\(| has no kernel)")


class _WrongAttributeError(InvalidTypeError, AttributeError):
    pass


class _WrongKeyError(InvalidArgumentError, KeyError):
    pass


class _TooLargeError(InvalidArgumentError, OverflowError):
    pass


class _TooDeepError(InvalidArgumentError, RecursionError):
    pass


# Whatever caught the original error still catches its replacement.
_REPLACEMENTS: dict[type, type[DygradError]] = {
    TypeError: InvalidTypeError,
    ValueError: InvalidArgumentError,
    IndexError: OutOfRangeError,
    AttributeError: _WrongAttributeError,
    KeyError: _WrongKeyError,
    OverflowError: _TooLargeError,
    RecursionError: _TooDeepError,
}


class _Argument(NamedTuple):
    name: str
    value: Any
    hint: Any


def explain(
    error: Exception, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]
) -> DygradError | None:
    """The error to raise in place of `error`, if there is a better one."""
    is_typed = isinstance(error, DygradError)
    if isinstance(error, DygradError) and function._owns_errors:
        error.attribute_to(function.__name__)
    if is_typed and (len(error.args) != 1 or _NAMES_A_FUNCTION.match(str(error.args[0]))):
        return None
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    if not all(module.partition(".")[0] in _LIBRARIES for module in modules):
        return None
    if is_typed:
        error.args = (f"{_title(function, args)}: {error.args[0]}",)
        return None
    replacement = next((new for old, new in _REPLACEMENTS.items() if isinstance(error, old)), None)
    problem = replacement and next(_problems(error, list(_suspects(function, args, keywords))), None)
    return replacement(f"{_title(function, args)}: {problem}.") if replacement and problem else None


def _is_method(function: Callable[..., Any]) -> bool:
    return inspect.unwrap(function).__code__.co_varnames[:1] == ("self",)


def _title(function: Callable[..., Any], args: tuple[Any, ...]) -> str:
    name = function.__name__
    if not args or not _is_method(function):
        return name
    owner = type(args[0]).__name__
    return owner if name in ("__new__", "__init__", "__call__", "forward") else f"{owner}.{name}"


def _suspects(
    function: Callable[..., object], args: tuple[Any, ...], keywords: dict[str, Any]
) -> Iterator[_Argument]:
    try:
        arguments = inspect.signature(function).bind(*args, **keywords).arguments
    except TypeError:  # Python's own error says so
        return
    yield from _annotated(function, arguments)
    if not args or not _is_method(function) or function.__name__ == "__init__":
        return
    # A constructor often stores an argument as it is, and a method is the first to trip over it.
    stored = {name.lstrip("_"): value for name, value in getattr(args[0], "__dict__", {}).items()}
    for kind in type(args[0]).__mro__:
        constructor = vars(kind).get("__init__")
        if hasattr(constructor, "__wrapped__") and kind.__module__.startswith("dygrad"):
            yield from _annotated(constructor, stored)


def _annotated(function: Any, arguments: dict[str, Any]) -> Iterator[_Argument]:
    namespace = inspect.unwrap(function).__globals__
    # `name` is most often ignored, so it comes last.
    for parameter in sorted(inspect.signature(function).parameters.values(), key=lambda p: p.name == "name"):
        given = arguments.get(parameter.name, parameter.default)
        if given is parameter.default or parameter.kind is parameter.VAR_KEYWORD or parameter.name == "self":
            continue
        hint = annotations.resolved(parameter.annotation, namespace)
        is_many = parameter.kind is parameter.VAR_POSITIONAL and type(given) is tuple
        yield from (_Argument(parameter.name, value, hint) for value in (given if is_many else [given]))


def _problems(error: Exception, suspects: list[_Argument]) -> Iterator[str]:
    """The likeliest first."""
    text = str(error).rstrip(".")
    yield from (f"{name} {limit}" for name, value, _ in suspects if (limit := limit_passed(value)))
    misfits = [each for each in suspects if not annotations.fits(each.value, each.hint)]
    wrong = [each for each in misfits if not annotations.fits(each.value, each.hint, loosely=True)]
    yield from map(_must_be, sorted(wrong, key=lambda each: not _mentions(text, each.value)))
    if isinstance(error, OverflowError) or "too big" in text:
        for name, value, _ in suspects:
            numbers = (*_contents(value), *getattr(value, "shape", ()))
            if any(isinstance(number, int | float) and abs(number) >= 2**30 for number in numbers):
                yield f"{name} is {described(value)}, which is too large"
    unchecked = [each for each in suspects if each.hint is object or "Any" in str(each.hint)]
    named = {each.name: each for each in misfits + unchecked if _mentions(text, each.value)}
    if len(named) > 1:
        given = ", ".join(f"{name} is {described(each.value)}" for name, each in named.items())
        yield f"one of these cannot be used ({text}): {given}"
    for name, each in named.items():
        is_misfit = any(each is misfit for misfit in misfits)
        yield _must_be(each) if is_misfit else f"{name} cannot be {described(each.value)}: {text}"
    if misfits:
        yield f"the arguments cannot be used as they are: {text}"


def _must_be(argument: _Argument) -> str:
    name, value, hint = argument
    return f"{name} must be {annotations.in_words(hint)}, but it is {described(value)}"


def _contents(value: object, depth: int = 2) -> list[object]:
    """A value, and the first of the items in it."""
    items: Any = value.flat[:100] if isinstance(value, np.ndarray) else ()
    items = (value.start, value.stop, value.step) if isinstance(value, slice) else items
    items = value[:100] if isinstance(value, list | tuple | bytes | range) else items
    return [value, *(inner for item in items if depth for inner in _contents(item, depth - 1))]


def _mentions(text: str, value: object) -> bool:
    if "truth value" in text:
        return isinstance(value, np.ndarray)
    kinds = {type(item).__name__ for item in _contents(value)}
    return any(re.search(rf"(['.]|not |got ){kind}\b", text) for kind in kinds)
