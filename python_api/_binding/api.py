"""The one way to make a function, a Tensor method or a class public."""

from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from inspect import CO_VARARGS, CO_VARKEYWORDS, unwrap
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from dygrad._binding.aliases import call_translated
from dygrad._binding.function import Function
from dygrad._binding.lazy import attach_method
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.dispatch.precision import Precision
from dygrad.kernels.dispatch.write import update

F = TypeVar("F", bound=Callable[..., Any])

_SPECIAL_METHODS = {"__init__", "__call__", "__array__", "__add__", "__iadd__"}
_SPECIAL_METHODS |= {"__getitem__", "__setitem__", "__contains__", "__len__", "__repr__"}


@overload
def api(target: F, /) -> F: ...
@overload
def api(
    *,
    method: bool = False,
    op: Op | None = None,
    aliases: bool = True,
    displaced: tuple[str, str] | None = None,
    precision: Precision | None = None,
    owns_errors: bool = False,
) -> Callable[[F], F]: ...
def api(target: Any = None, /, **options: Any) -> Any:
    """Put a function behind a `Function`, which takes PyTorch's keywords and explains a failed call.

    On a class, it does so for the public methods, and for those of dygrad's own subclasses.

    method: it is a Tensor method too.
    op: a call with just this op's arguments, in order, skips the function's body. A variadic op's inputs
        come as one list.
    aliases: whether it takes PyTorch's spellings, and `out`.
    displaced: two parameters. Where the first is given by keyword, a bool in its place is the second.
    precision: under autocast it counts as one op with this precision.
    owns_errors: the errors of the ops that it calls name this function.
    """
    if target is None:
        return partial(_bind_function, **options)
    return _bind_class(target) if isinstance(target, type) else _bind_function(target)


def _code_of(function: Callable[..., Any]) -> CodeType:
    # Asking first saves a millisecond of the import.
    return (unwrap(function) if hasattr(function, "__wrapped__") else function).__code__


def _keywords(function: Callable[..., Any]) -> tuple[str, ...]:
    """The function's parameters, and any that a decorator takes for it and lists in `_more_keywords`."""
    code = _code_of(function)
    own = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return own + getattr(function, "_more_keywords", ())


def _with_displaced(keyword: str, flag: str, position: int) -> Callable[..., Any]:
    def translate(function: Any, own: frozenset[str], args: tuple[Any, ...], given: dict[str, Any]) -> Any:
        if len(args) == position + 1 and type(args[-1]) is bool and flag not in given:
            args, given = args[:-1], {**given, flag: args[-1]}
        return call_translated(function, own | {keyword}, args, given)

    return translate


def _bind_function(
    function: Callable[..., Any],
    method: bool = False,
    op: Op | None = None,
    aliases: bool = True,
    displaced: tuple[str, str] | None = None,
    precision: Precision | None = None,
    owns_errors: bool = False,
) -> Function:
    keywords = frozenset(_keywords(function))
    takes_any_keyword = _code_of(function).co_flags & CO_VARKEYWORDS
    translate = call_translated if aliases and not takes_any_keyword else None
    if displaced is not None:
        keywords -= {displaced[0]}
        translate = _with_displaced(*displaced, _keywords(function).index(displaced[0]))
    public = Function(function, op, keywords, translate, precision, owns_errors)
    vars(public).update(vars(function))
    update_wrapper(public, function, updated=())
    if method:
        attach_method(function.__name__, public)
    return public


def _is_public_method(name: str, member: object) -> bool:
    return type(member) is FunctionType and (name[0] != "_" or name in _SPECIAL_METHODS)


def _overridden_doc(kind: type, name: str) -> str | None:
    return next((vars(base)[name].__doc__ for base in kind.__mro__[1:] if name in vars(base)), None)


def _bind_methods(kind: type, members: Mapping[str, Any]) -> None:
    bound: dict[object, Any] = {}  # A method may have several names.
    for name, member in list(members.items()):
        if _is_public_method(name, member):
            if member not in bound:
                bound[member] = public = _bind_function(member)
                # Where pickle looks for it.
                vars(public).update(__module__=kind.__module__, __qualname__=f"{kind.__qualname__}.{name}")
                if member.__doc__ is None and name[0] != "_":  # help() finds this only for a plain function
                    public.__doc__ = _overridden_doc(kind, name)
            setattr(kind, name, bound[member])


def _bind_class(kind: Any) -> Any:
    def bind_subclass(subclass: type, **keywords: Any) -> None:
        super(kind, subclass).__init_subclass__(**keywords)
        if subclass.__module__.startswith("dygrad."):
            _bind_methods(subclass, vars(subclass))

    _bind_methods(kind, vars(kind))
    kind.__init_subclass__ = classmethod(bind_subclass)
    return kind


def inplace(public: F, *, method: bool = True) -> F:
    """The form of a function that writes its result into the first argument. Keep it in the same module."""
    function = getattr(public, "_function", public)
    op = getattr(public, "_op", None)
    name, keywords = f"{function.__name__}_", _keywords(function)

    def write_result(*args: Any, **given: Any) -> Any:
        if not args and keywords[0] in given:
            args = (given.pop(keywords[0]),)
        return update(name, public, args, given)

    update_wrapper(write_result, function, updated=())
    write_result.__name__ = write_result.__qualname__ = name
    write_result.__doc__ = (
        f"As {function.__name__}, but writes the result into {keywords[0]} and returns that."
    )
    write_result.__dict__["_more_keywords"] = getattr(function, "_more_keywords", ())
    return cast(F, _bind_function(write_result, method, op and op.inplace))


def _has_arguments(method: object) -> bool:
    """With no argument to get wrong, a Tensor method is left as quick as it can be."""
    code = getattr(method, "__code__", None)
    return code is not None and bool(code.co_argcount > 1 or code.co_flags & CO_VARARGS)


Tensor.__module__ = "dygrad"

if TYPE_CHECKING:
    TensorMethods = Tensor
else:

    class TensorMethods:
        """All that a subclass defines is added to Tensor."""

        def __init_subclass__(cls) -> None:
            for name, member in vars(cls).items():
                if not name.startswith("__") or callable(member) or isinstance(member, property):
                    setattr(Tensor, name, member)
            _bind_methods(
                Tensor, {name: member for name, member in vars(cls).items() if _has_arguments(member)}
            )
