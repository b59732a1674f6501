"""The functions that declare ops. A declaration holds all the facts of its op."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from dygrad.kernels.core.dtype import DType, float32
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.dispatch.general import General
from dygrad.kernels.dispatch.op import OPS, Op, split_names
from dygrad.kernels.dispatch.precision import UNTOUCHED, WIDEST, Precision
from dygrad.kernels.dispatch.procedure import Procedure
from dygrad.kernels.dispatch.reduction import Reduction
from dygrad.kernels.dispatch.views import View
from dygrad.kernels.dispatch.write import InPlace
from dygrad.kernels.variant import INFERENCE_ONLY

Function = Callable[..., Any]
AnyOp = TypeVar("AnyOp", bound=Op)

_listeners: list[Callable[[Op], None]] = []


def declare(
    op: AnyOp,
    *,
    precision: Precision = WIDEST,
    data: str | None = None,
    linear: bool = False,
    training: bool = False,
) -> AnyOp:
    """Enter an op in the table, with its facts. Every function below takes the same keywords.

    precision: the dtype that it runs in under autocast.
    data: the inputs that autocast casts, if the others are parameters or masks that may stay float32.
    linear: its result is linear in all its floating-point inputs together.
    training: only backward or an optimizer calls it. The inference-only build leaves out its file.

    An attribute may state its kind, as in "axis: Axis, keepdim". `ATTR_KINDS` lists the kinds.
    """
    is_cast = op.inputs and op.outputs and float32 in op.dtypes and not (training or isinstance(op, View))
    op.precision, op.linear, op.training = precision if is_cast else UNTOUCHED, linear, training
    op.data = None if data is None else split_names(data)
    if op.inputs and op.outputs and not op.variadic:
        op.inplace = InPlace(op)
    if training and INFERENCE_ONLY:  # An editable install still sees the file.
        return op
    if OPS.setdefault(op.name, op) is not op:
        raise ValueError(f"the op {op.name} is declared twice")
    for listener in _listeners:
        listener(op)
    return op


def for_every_op(listener: Callable[[Op], None]) -> None:
    """Call `listener` with each op in the table, and with each that enters it later."""
    _listeners.append(listener)
    for op in list(OPS.values()):
        listener(op)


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
    **facts: Any,
) -> Elementwise:
    """`body` becomes each device's kernel and, unless the op is primitive, its composite."""
    if composite is None and not primitive:
        composite = written_as(inputs, body, integer_body)
    op = Elementwise(name, inputs, dtypes, body, integer_body, result, composite)
    op.integer_check = integer_check
    return declare(op, **facts)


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
    **facts: Any,
) -> Reduction:
    return declare(Reduction(name, dtypes, result, needs_elements, composite), **facts)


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
    **facts: Any,
) -> General:
    """`infer` must check all that a kernel relies on, and return (shape, dtype) or a list of them.

    Its answers are remembered, so it reads only layouts, dtypes, devices and attributes other than a seed.

    An input named `bias?` may be None, and `*xs` takes any number. With `updates`, the output starts as a
    copy of the first input.
    """
    return declare(General(name, inputs, attrs, dtypes, infer, composite, outputs, updates), **facts)


def procedure(
    name: str,
    params: str,
    dtypes: Sequence[DType],
    *,
    writes: str,
    composite: Function | None = None,
    **facts: Any,
) -> Procedure:
    return declare(Procedure(name, params, dtypes, writes, composite), **facts)


@cache
def _compiled(body: str, operands: tuple[str, ...]) -> Function:
    from dygrad.kernels.dispatch import bodies  # Most programs never need it.

    return bodies.composite(body, operands, OPS)


def written_as(inputs: str, body: str, integer_body: str | None = None) -> Function:
    """A composite in the language of bodies. It is parsed at first use, to keep the import light."""
    operands = split_names(inputs)

    def composite(*args: object) -> Any:
        dtypes = [arg.dtype for arg in args if isinstance(arg, Tensor)]
        exact = not any(dtype.is_floating_point or dtype.is_complex for dtype in dtypes)
        return _compiled(integer_body if exact and integer_body else body, operands)(*args)

    return composite
