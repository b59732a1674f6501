"""Launches attention, on any strides."""

import struct
from typing import Any

from dygrad.kernels.core.dtype import FLOATS, bool_
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.composite import run_composite
from dygrad.kernels.cuda.elementwise.random import pack_draw
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of
from dygrad.kernels.cuda.runtime.layouts import (
    MAX_THREADS,
    SHORT_LIMIT,
    broadcast_strides,
    divisor,
    tiles,
    words,
)
from dygrad.kernels.dispatch.op import OPS

_ATTENTION = by_dtype("attention/attention.cu", "attention<{}>", FLOATS)


def is_too_large(query: Tensor, value: Tensor) -> bool:
    return max(*query._shape, *value._shape) >= SHORT_LIMIT


def pack_heads(x: Tensor, query_heads: int) -> bytes:
    _, positions, heads, width = x._shape
    return words(address(x), positions, width, *x._strides) + divisor(query_heads // max(heads, 1))


def pack_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scale: float,
    causal: bool,
    threshold: int,
    boost: float,
    seed: int,
    stream: int,
) -> bytes:
    heads, masking = query._shape[2], [0] * 8
    if mask is not None:
        strides = broadcast_strides(mask._shape, mask._strides, 4)
        masking = [address(mask), mask.dtype is not query.dtype, 1, mask.dtype is bool_, *strides]
    return (
        b"".join([pack_heads(x, heads) for x in (query, key, value)])
        + words(*masking, heads, bool(causal), int(threshold))
        + struct.pack("dd", scale, boost)
        + pack_draw(0, seed, stream)
    )


def plan_tasks(query: Tensor, positions: int, slabs: int) -> tuple[int, bytes]:
    """The number of threads, and the Tasks of attention.cuh."""
    batch, _, heads, _ = query._shape
    sizes = tiles(positions), (slabs + 1) // 2, heads
    count = batch * sizes[0] * sizes[1] * heads
    return count * MAX_THREADS, words(count) + b"".join(map(divisor, sizes))


def _attention(out: Tensor, peak: Tensor, total: Tensor, *args: Any) -> None:
    query, _, value = args[:3]
    if is_too_large(query, value):
        run_composite("attention", (out, peak, total), *args)
        return
    threads, tasks = plan_tasks(query, query._shape[1], max(tiles(value._shape[3]), 1))
    backend_of(out).launch(
        _ATTENTION[out.dtype], threads, pack_attention(*args), tasks, *map(address, (out, peak, total))
    )


OPS["attention"].register(KIND, FLOATS, _attention)
