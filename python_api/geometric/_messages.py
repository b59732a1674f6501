"""Message passing on graphs, and reductions of segments. A row that receives nothing is zero."""

import operator

from dygrad._binding.api import api
from dygrad._binding.arguments import Integer, existing_axis
from dygrad._binding.numbers import choice
from dygrad._binding.operands import in_dtype, is_exact
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.along_axis import extreme_along
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.copy import cast, full
from dygrad.kernels.ops.index import index_add, require_index, take
from dygrad.kernels.ops.math import maximum, sign
from dygrad.kernels.ops.sparse import sparse_matmul
from dygrad.kernels.ops.view import reshape
from dygrad.tensor._algorithms.positions import flat, index_vector, tally

__all__ = [
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_sum",
    "send_u_recv",
    "send_ue_recv",
    "send_uv",
]

_MESSAGES = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}


def node_ids(op: str, index: Tensor, arg: str) -> Tensor:
    nodes = flat(index_vector(require_index(index, op, arg), op))
    return checked(nodes, nodes < 0, f"{op}: {arg} must not be negative.")


def _counts(targets: Tensor, like: Tensor) -> Tensor:
    """How many messages each row gets, but at least 1, to divide by."""
    height = like._shape[0]
    return reshape(maximum(tally(targets, height), 1), (height,) + (1,) * (like.ndim - 1))


def _as_product(
    x: Tensor, weights: Tensor, sources: Tensor, targets: Tensor, height: int, mean: bool
) -> Tensor:
    """A weighted sum of rows is a sparse product, which never stores the messages."""
    total = sparse_matmul(
        widen(weights), widen(x), in_dtype(targets, int64), in_dtype(sources, int64), height
    )
    return in_dtype(total / _counts(targets, total) if mean else total, x.dtype)


def _is_product(x: Tensor, sources: Tensor, targets: Tensor, reduce_op: str) -> bool:
    is_sum = reduce_op in ("sum", "mean") and sources._numel == targets._numel
    return is_sum and x.ndim > 1 and x.dtype.is_floating_point and x._device.is_host


def _received(op: str, messages: Tensor, targets: Tensor, height: int, reduce_op: str) -> Tensor:
    choice(reduce_op, op, "reduce_op", "sum", "mean", "max", "min")
    if messages._shape[0] != targets._numel:
        raise InvalidArgumentError(
            f"{op}: there are {messages._shape[0]} rows to send, but {targets._numel} targets."
        )
    rows = cast(messages, int64) if is_exact(messages) else widen(messages)
    zeros = full((height, *rows._shape[1:]), 0, rows.dtype, rows._device)
    if reduce_op == "sum":
        return in_dtype(index_add(zeros, targets, rows, 0), messages.dtype)
    if reduce_op == "mean":
        counts = _counts(targets, zeros)
        total = index_add(zeros, targets, rows, 0)
        return in_dtype(
            sign(total) * (abs(total) // counts) if is_exact(rows) else total / counts, messages.dtype
        )
    index = reshape(targets, (targets._numel,) + (1,) * (rows.ndim - 1))
    result = extreme_along(zeros, index, rows, 0, reduce_op == "max", False)
    return in_dtype(result, messages.dtype)


def _height(op: str, x: Tensor, out_size: Integer | None) -> int:
    existing_axis(x, 0, op)
    size = 0 if out_size is None else parse_int(out_size, op, "out_size")
    return size if size > 0 else x._shape[0]


def _combined(op: str, x: Tensor, y: Tensor, message_op: str) -> Tensor:
    """One message for each edge. The axes after the first broadcast."""
    combine, rank = _MESSAGES[choice(message_op, op, "message_op", *_MESSAGES)], max(x.ndim, y.ndim)
    if y._shape[:1] != x._shape[:1]:
        raise InvalidArgumentError(f"{op}: each of the {x._shape[0]} edges needs a row, but got {y.shape}.")
    x, y = (reshape(t, (t._shape[0], *(1,) * (rank - t.ndim), *t._shape[1:])) for t in (x, y))
    return combine(x, y)


@api(owns_errors=True)
def send_u_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    reduce_op: str = "sum",
    out_size: Integer | None = None,
    name: str | None = None,
) -> Tensor:
    """Send a row of x along each edge, and reduce what each node receives by "sum", "mean", "max" or "min".

    The result has `out_size` rows if that is positive, or else as many as x.
    """
    op = "send_u_recv"
    height = _height(op, x, out_size)
    sources, targets = node_ids(op, src_index, "src_index"), node_ids(op, dst_index, "dst_index")
    if _is_product(x, sources, targets, reduce_op):
        ones = full(sources._shape + x._shape[1:-1], 1, x.dtype, x._device)
        return _as_product(x, ones, sources, targets, height, reduce_op == "mean")
    return _received(op, take(x, sources, 0), targets, height, reduce_op)


@api(owns_errors=True)
def send_ue_recv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: str = "add",
    reduce_op: str = "sum",
    out_size: Integer | None = None,
    name: str | None = None,
) -> Tensor:
    """As `send_u_recv`, but each message first meets its edge's row of y, by "add", "sub", "mul" or "div"."""
    op = "send_ue_recv"
    height, y = _height(op, x, out_size), require_tensor(y, op, "y")
    sources, targets = node_ids(op, src_index, "src_index"), node_ids(op, dst_index, "dst_index")
    if message_op == "mul" and y.dtype is x.dtype and _is_product(x, sources, targets, reduce_op):
        heads = sources._shape + x._shape[1:-1]
        if y._shape == (*heads, 1) or (y.ndim == 1 and y._shape == heads):
            return _as_product(x, reshape(y, heads), sources, targets, height, reduce_op == "mean")
    return _received(op, _combined(op, take(x, sources, 0), y, message_op), targets, height, reduce_op)


@api(owns_errors=True)
def send_uv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: str = "add",
    name: str | None = None,
) -> Tensor:
    """For each edge, its source's row of x combined with its target's row of y."""
    sources, targets = (
        node_ids("send_uv", src_index, "src_index"),
        node_ids("send_uv", dst_index, "dst_index"),
    )
    return _combined("send_uv", take(x, sources, 0), take(y, targets, 0), message_op)


def _by_segment(reduce_op: str, data: Tensor, segment_ids: Tensor) -> Tensor:
    op = f"segment_{reduce_op}"
    existing_axis(data, 0, op, "data")
    ids = node_ids(op, segment_ids, "segment_ids")
    return _received(op, data, ids, int(reduction.max(ids, None, False)) + 1 if ids._numel else 0, reduce_op)


@api
def segment_sum(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """For each id from 0 to the highest, the sum of the rows that have it."""
    return _by_segment("sum", data, segment_ids)


@api
def segment_mean(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """For each id from 0 to the highest, the mean of the rows that have it."""
    return _by_segment("mean", data, segment_ids)


@api
def segment_max(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """For each id from 0 to the highest, the largest of the rows that have it."""
    return _by_segment("max", data, segment_ids)


@api
def segment_min(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """For each id from 0 to the highest, the smallest of the rows that have it."""
    return _by_segment("min", data, segment_ids)
