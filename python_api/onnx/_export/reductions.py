"""Reductions, scans, sorting and products of matrices."""

from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.dtype import float64, int64
from dygrad.kernels.core.layout import parse_axes
from dygrad.kernels.graph.program import Value
from dygrad.onnx._export.table import Operand, exports
from dygrad.onnx._export.terms import (
    Term,
    cast,
    compute_dtype,
    constant,
    fail_if,
    filled,
    floor_divide,
    modulo,
    node,
    nodes,
    opset,
    reduce,
    transpose,
    vector,
)


def _reduction(op: str) -> Callable[..., Term]:
    def reduction(x: Operand, axes: object, keepdim: bool, *, out: Value) -> Term:
        term, chosen = cast(x.term, compute_dtype(out.dtype)), parse_axes(axes, x.rank, op) if x.rank else ()
        return reduce(op, term, chosen, keepdim) if chosen or op != "ReduceL2" else node("Abs", term)

    return reduction


for _name in ("sum", "mean", "prod", "max", "min"):
    exports(_name)(_reduction(f"Reduce{_name.title()}"))
exports("euclidean_norm")(_reduction("ReduceL2"))
exports("logsumexp")(_reduction("ReduceLogSumExp"))


def _comparable(x: Operand, op: str, axis: int) -> Term:
    """ONNX Runtime's early ArgMax takes no int64. These floats are exact near the extreme."""
    if x.dtype is not int64 or opset() >= 11:
        return x.wide
    high, low = cast(floor_divide(x.term, 2**32), float64), cast(modulo(x.term, 2**32), float64)
    return (high - reduce(op.replace("Arg", "Reduce"), high, [axis], True)) * 2**32 + low


def _position(op: str) -> Callable[..., Term]:
    def position(x: Operand, axis: int, keepdim: bool) -> Term:
        if not x.rank:
            return constant(0)
        return node(op, _comparable(x, op, axis % x.rank), axis=axis % x.rank, keepdims=int(keepdim))

    return position


exports("argmax")(_position("ArgMax"))
exports("argmin")(_position("ArgMin"))


def _scan(op: str) -> Callable[..., Term]:
    return lambda x, axis: node(op, x.wide, constant(axis)) if x.rank else x.term


exports("cumsum")(_scan("CumSum"))
exports("cumprod", since=26)(_scan("CumProd"))


def along_one_axis(op: str, x: Term, axis: int, rank: int) -> Term:
    """Before opset 13, these ops took all the axes from `axis` on."""
    if opset() >= 13:
        return node(op, x, axis=axis)
    order = list(range(rank))
    order[axis], order[-1] = order[-1], order[axis]
    return transpose(node(op, transpose(x, order), axis=rank - 1), order)


@exports("softmax")
def softmax(x: Operand, axis: int) -> Term:
    return along_one_axis("Softmax", x.wide, axis, x.rank) if x.rank else x.wide * 0 + 1


@exports("log_softmax")
def log_softmax(x: Operand, axis: int) -> Term:
    return along_one_axis("LogSoftmax", x.wide, axis, x.rank) if x.rank else x.wide * 0


@exports("top_positions")
def top_positions(x: Operand, count: Term | int, descending: bool) -> Term:
    if type(count) is int and count == 0:
        return filled([*x.shape[:-1], 0], 0, int64)
    term, order = x.wide, {"axis": x.rank - 1, "largest": None if descending else 0}
    if opset() < 10 and type(count) is int and descending:
        return nodes("TopK", [term.dtype, int64], term, k=count, **order)[1]
    return nodes("TopK", [term.dtype, int64], term, vector([count]), **order)[1]


exports("argsort")(lambda x, stable: top_positions(x, x.shape[-1], False))
exports("det")(lambda x: node("Det", x.wide))


@exports("vet")
def check(x: Operand, faults: Operand, message: str) -> Term:
    return fail_if(
        reduce("ReduceSum", cast(faults.term, int64), range(faults.rank), False) > 0, x.term, message
    )


def scaled(x: Term, factor: Term | float) -> Term:
    return x if type(factor) is not Term and factor == 1 else x * factor


@exports("matmul")
def matmul(
    x: Operand,
    y: Operand,
    addend: Operand | None,
    flip_x: bool,
    flip_y: bool,
    alpha: Any,
    beta: Any,
    *,
    out: Value,
) -> Term:
    dtype = compute_dtype(out.dtype)
    a, b = cast(x.term, dtype), cast(y.term, dtype)
    c = None if addend is None or beta == 0 else cast(addend.term, dtype)
    has_numbers = type(alpha) is not Term and type(beta) is not Term
    if x.rank == y.rank == 2 and c is not None and has_numbers and dtype.is_floating_point:
        return node(
            "Gemm", a, b, c, transA=int(flip_x), transB=int(flip_y), alpha=float(alpha), beta=float(beta)
        )
    a, b = (
        transpose(term, [*range(rank - 2), rank - 1, rank - 2]) if flip else term
        for term, rank, flip in ((a, x.rank, flip_x), (b, y.rank, flip_y))
    )
    result = scaled(node("MatMul", a, b), alpha)
    return result if c is None else result + scaled(c, beta)
