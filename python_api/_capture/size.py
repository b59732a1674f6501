"""What `x.shape` holds, while a model is traced, for an axis that can have any size."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import Any

from dygrad._capture.recording import Recording
from dygrad.kernels.core.tracing import Symbol
from dygrad.kernels.graph.program import SizeExpr
from dygrad.kernels.graph.sizes import BINARY, COMPARISONS, UNARY, calculate

_name_numbers = itertools.count()

_UFUNCS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "negative": operator.neg,
    "absolute": abs,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "maximum": lambda *sizes: apply("max", *sizes),
    "minimum": lambda *sizes: apply("min", *sizes),
    "sqrt": lambda size: size**0.5,
    "floor": lambda size: size // 1,
    "ceil": lambda size: -(-size // 1),
}


class Size(Symbol):
    """Arithmetic on it is recorded, a comparison becomes a guard, and a plain number cannot be had.

    One that the model keeps after its trace has ended acts as the number that it was there.
    """

    def __init__(self, recording: Recording, expr: SizeExpr, sample: Any) -> None:
        self.recording, self.expr, self.sample = recording, expr, sample

    @staticmethod
    def apply(kind: str, *operands: Any) -> Any:
        return apply(kind, *operands)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(size, int)` goes the way that it does with no tracer."""
        return type(self.sample)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        operands = [_operand(item) for item in inputs]
        is_simple = method == "__call__" and not options and all(item is not None for item in operands)
        if is_simple and ufunc.__name__ in _UFUNCS and self.recording.is_open:
            return _UFUNCS[ufunc.__name__](*operands)
        use = f"given to numpy.{ufunc.__name__}"
        return getattr(ufunc, method)(
            *[n._plain(use) if isinstance(n, Size) else n for n in inputs], **options
        )

    def _plain(self, use: str) -> Any:
        if self.recording.is_open:
            self.recording.refuse(
                f"a size that can vary is {use}, which would fix it at the traced {self.sample}",
                "Give it to dygrad's functions as it is, and compute with + - * / // % **, with math.floor "
                "in place of int; or put a number in place of None in input_spec.",
            )
        return self.sample

    def __index__(self) -> int:
        return int(self._plain("used as a plain integer, as by range(), len() or a list"))

    def __int__(self) -> int:
        return int(self._plain("turned into an int"))

    def __float__(self) -> float:
        return float(self._plain("turned into a float"))

    def __hash__(self) -> int:
        return hash(self._plain("used as the key of a dict or a set"))

    def __bool__(self) -> bool:
        return not self == 0  # noqa: SIM201 (!= is defined through this ==)

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else not equal

    def __pos__(self) -> Size:
        return self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return apply("floordiv", self, other), apply("mod", self, other)

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return apply("floordiv", other, self), apply("mod", other, self)

    def __round__(self, digits: int | None = None) -> Any:
        return apply("round", self) if digits is None else round(self._plain("rounded to digits"), digits)

    def __lshift__(self, bits: Any) -> Any:
        return apply("mul", self, 2**bits)

    def __rshift__(self, bits: Any) -> Any:
        return apply("floordiv", self, 2**bits)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.sample), (self._plain("pickled"),)

    def __deepcopy__(self, memo: object) -> Size:
        return self

    def __copy__(self) -> Size:
        return self

    def __repr__(self) -> str:
        if not self.recording.is_open:
            return repr(self.sample)
        # Unlike any other size's, so that a cache with such keys never gives what was made for another.
        return self.recording.names.setdefault(self.expr, f"n{next(_name_numbers)}={self.sample}")

    def __format__(self, spec: str) -> str:
        return repr(self) if self.recording.is_open else format(self.sample, spec)


class Count(Size):
    """`x.size`, which can also be called for the shape or one axis of it."""

    shape: tuple[Any, ...]

    def __call__(self, dim: int | None = None) -> Any:
        return list(self.shape) if dim is None else self.shape[dim]


def _operand(value: Any) -> Any:
    """A live Size, a Python number, or None for anything else."""
    if isinstance(value, Size):
        return value if value.recording.is_open else value.sample
    if type(value).__module__ == "numpy" and value.ndim == 0:
        value = value.item()
    if isinstance(value, (int, float)):
        return float(value) if isinstance(value, float) else int(value)
    return None


def apply(kind: str, *given: Any) -> Any:
    operands = [_operand(value) for value in given]
    if any(operand is None for operand in operands):
        return NotImplemented
    sizes = [operand for operand in operands if isinstance(operand, Size)]
    sample = calculate(kind, *[item.sample if isinstance(item, Size) else item for item in operands])
    if not sizes:
        return sample
    if kind == "mul" and type(operands[0]) is int and operands[0] == 1:  # how every product starts
        return operands[1]
    recording = sizes[0].recording
    expr = recording.expr(kind, *[item.expr if isinstance(item, Size) else item for item in operands])
    if kind not in COMPARISONS:
        return Size(recording, expr, sample)
    if expr.operands[0] is not expr.operands[1]:
        recording.guard(expr, sample)
    return sample


def _method(kind: str, reflected: bool = False) -> Callable[..., Any]:
    return lambda *operands: apply(kind, *(operands[::-1] if reflected else operands))


for _kind in (*UNARY.keys() - {"round"}, *COMPARISONS):
    setattr(Size, f"__{_kind}__", _method(_kind))
for _kind in BINARY.keys() - {"broadcast", "max", "min"}:
    setattr(Size, f"__{_kind}__", _method(_kind))
    setattr(Size, f"__r{_kind}__", _method(_kind, reflected=True))
