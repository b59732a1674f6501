"""Sending rows and ids to one of several places."""

from collections.abc import Sequence

from dygrad._binding.api import api
from dygrad._binding.arguments import tensor_list
from dygrad._binding.numbers import integer
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops.checks import all_examples, checked, reads_are_slow
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import require_index, take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape

__all__ = ["multiplex", "shard_index"]


def _ids_below(limit: int, ids: Tensor, op: str, arg: str) -> Tensor:
    ids = in_dtype(require_index(ids, op, arg), int64)
    if reads_are_slow(ids):
        return checked(ids, (ids < 0) | (ids >= limit), f"{op}: {arg} must lie in [0, {limit}).")
    if (values := all_examples(ids))._numel:
        low, high = int(reduction.min(values, None, False)), int(reduction.max(values, None, False))
        if low < 0 or high >= limit:
            raise InvalidArgumentError(
                f"{op}: {arg} must lie in [0, {limit}), but it holds {low if low < 0 else high}."
            )
    return ids


@api(method=True)
def multiplex(inputs: Sequence[Tensor], index: Tensor, name: str | None = None) -> Tensor:
    """Row i of the result is row i of `inputs[index[i]]`."""
    inputs = tensor_list(inputs, "multiplex")
    ids, shape = _ids_below(len(inputs), index, "multiplex", "index"), inputs[0]._shape
    if not shape or any(x._shape != shape for x in inputs) or ids._numel != shape[0]:
        raise InvalidArgumentError(
            "multiplex: inputs must share one shape, and index must have an entry for each row, "
            f"but they are {[x.shape for x in inputs]} and {index.shape}."
        )
    rows = shape[0]
    return take(concat(*inputs, 0), reshape(ids, (rows,)) * rows + arange(rows, int64, ids._device), 0)


@api(method=True)
def shard_index(input: Tensor, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1) -> Tensor:
    """Each id's offset in shard `shard_id`, or `ignore_value` if it is in another.

    The ids below `index_num` are cut into runs of ceil(index_num / nshards).
    """
    op = "shard_index"
    count, shards = integer(index_num, op, "index_num", 1), integer(nshards, op, "nshards", 1)
    shard = integer(shard_id, op, "shard_id", 0)
    if shard >= shards:
        raise InvalidArgumentError(f"{op}: shard_id must be less than nshards, {shards}, but is {shard}.")
    ids, size = _ids_below(count, input, op, "input"), -(-count // shards)
    offsets = where(ids // size == shard, ids % size, parse_int(ignore_value, op, "ignore_value"))
    return in_dtype(offsets, input.dtype)
