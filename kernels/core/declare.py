"""The functions that declare ops. Each enters its op in the table, with its CPU kernels."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from dygrad.kernels.core.dtype import DType
from dygrad.kernels.core.elementwise import Elementwise
from dygrad.kernels.core.general import General, Procedure, Reduction
from dygrad.kernels.core.op import OPS, Op, split_names
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.write import InPlace
from dygrad.kernels.cpu.native import register_kernels

__all__ = ["binary", "declare", "elementwise", "general", "procedure", "reduction", "unary", "written_as"]

Function = Callable[..., Any]
AnyOp = TypeVar("AnyOp", bound=Op)


def declare(op: AnyOp) -> AnyOp:
    if OPS.setdefault(op.name, op) is not op:
        raise ValueError(f"the op {op.name} is declared twice")
    register_kernels(op)
    if op.inputs and op.outputs and not op.variadic:
        op.inplace = InPlace(op)
    return op


def elementwise(
    name: str,
    inputs: str,
    dtypes: Sequence[DType],
    *,
    body: str,
    integer_body: str | None = None,
    result: DType | None = None,
    composite: Function | None = None,
    primitive: bool = False,
    integer_check: Callable[..., None] | None = None,
) -> Elementwise:
    """`body` becomes each device's kernel and, unless the op is primitive, its composite."""
    if composite is None and not primitive:
        composite = written_as(inputs, body, integer_body)
    op = Elementwise(name, inputs, dtypes, body, integer_body, result, composite)
    op.integer_check = integer_check
    return declare(op)


def unary(name: str, dtypes: Sequence[DType], **options: Any) -> Elementwise:
    return elementwise(name, "x", dtypes, **options)


def binary(name: str, dtypes: Sequence[DType], **options: Any) -> Elementwise:
    return elementwise(name, "x, y", dtypes, **options)


def reduction(
    name: str,
    dtypes: Sequence[DType],
    *,
    result: Callable[[DType], DType] | None = None,
    needs_elements: bool = False,
    composite: Function | None = None,
) -> Reduction:
    return declare(Reduction(name, dtypes, result, needs_elements, composite))


def general(
    name: str,
    inputs: str,
    attrs: str,
    dtypes: Sequence[DType],
    *,
    infer: Function,
    composite: Function | None = None,
    outputs: str = "out",
    updates: bool = False,
) -> General:
    """`infer` must check all that a kernel relies on, and return (shape, dtype) or a list of them.

    An input named `bias?` may be None, and `*xs` takes any number. With `updates`, the output starts as a
    copy of the first input.
    """
    return declare(General(name, inputs, attrs, dtypes, infer, composite, outputs, updates))


def procedure(
    name: str, params: str, dtypes: Sequence[DType], *, writes: str, composite: Function | None = None
) -> Procedure:
    return declare(Procedure(name, params, dtypes, writes, composite))


@cache
def _compiled(body: str, operands: tuple[str, ...]) -> Function:
    from dygrad.kernels.core import formula  # Most programs never need it.
    from dygrad.kernels.table import all_ops

    return formula.composite(body, operands, all_ops())


def written_as(inputs: str, body: str, integer_body: str | None = None) -> Function:
    """A composite in the language of bodies. It is parsed at first use, to keep the import light."""
    operands = split_names(inputs)

    def composite(*args: object) -> Any:
        dtypes = [arg.dtype for arg in args if isinstance(arg, Tensor)]
        exact = not any(dtype.is_floating_point or dtype.is_complex for dtype in dtypes)
        return _compiled(integer_body if exact and integer_body else body, operands)(*args)

    return composite
