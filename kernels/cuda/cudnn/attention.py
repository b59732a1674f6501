"""Attention in half types by cuDNN. Masks and dropout are made here, so that they agree with dygrad's."""

import math
from typing import Any, NamedTuple

import numpy as np

from dygrad.kernels.core.dtype import DType, bool_, float32
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.cudnn.layouts import as_dense, laid_out
from dygrad.kernels.cuda.cudnn.routes import HALVES, Library, Sampler, execute, route
from dygrad.kernels.cuda.elementwise.random import pack_draw
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.libraries.cudnn import Graph
from dygrad.kernels.cuda.runtime.backend import backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import broadcast_strides, dense_strides, divisor, teams_for, words
from dygrad.kernels.dispatch.fusion.scheduler import restrided

LEAST_LENGTH = 16  # Below it, as in decoding, a plan for each length would cost more than it saves.
MOST_WIDTH = 256
SQUARES_SHARE = 32  # A bias or a dropout mask takes at most this part of the card's memory.

_BIAS, _KEPT, _FINISH = (
    by_dtype("cudnn/attention.cu", name + "<{}>", HALVES)
    for name in ("mask_as_bias", "kept_weights", "finish_attention")
)


class Small(NamedTuple):
    queries: int
    keys: int
    key_heads: int
    width: int
    value_width: int
    mask: DType | None
    causal: bool
    drops: bool


def small_like(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *settings: Any
) -> Small | None:
    scale, causal, threshold, boost = settings[:4]
    (batch, queries, heads, width), (_, keys, key_heads, value_width) = query._shape, value._shape
    masked = 0 if mask is None else math.prod(mask._shape[:-2])
    squares = batch * heads if threshold else masked
    if (
        not (batch * heads and min(queries, keys) >= LEAST_LENGTH and 0 < scale < 1e30)
        or not all(0 < size <= MOST_WIDTH and size % 8 == 0 for size in (width, value_width))
        or not (0 < boost < 1e30 if threshold else boost == 1)
        or 2 * squares * queries * keys > backend_of(query).actual.total_memory // SQUARES_SHARE
    ):
        return None
    lengths = 24 if queries <= keys else 40, 24 if keys <= queries else 40
    lengths = lengths[0] + bool(keys % 8), lengths[1] + bool(keys % 8)
    kind = None if mask is None else mask.dtype
    return Small(*lengths, 1 + (heads == key_heads), width, value_width, kind, bool(causal), bool(threshold))


def example(sample: Sampler, small: Small) -> tuple[Any, ...]:
    query = sample(2, small.queries, 2, small.width)
    key, value = (sample(2, small.keys, small.key_heads, size) for size in (small.width, small.value_width))
    mask = None if small.mask is None else sample(2, 1, small.queries, small.keys, dtype=small.mask)
    dropout = (1 << 30, 4 / 3) if small.drops else (0, 1.0)
    return query, key, value, mask, small.width**-0.5, small.causal, *dropout, 1, 2


def heads_second(x: Tensor) -> Tensor:
    """cuDNN's axes. It takes any strides that keep rows whole and aligned."""
    *outer, last = strides = x._strides
    if last != 1 or address(x) % 16 or not all(step > 0 and step % 8 == 0 for step in outer):
        x = laid_out(x, strides := dense_strides(x._shape))
    return restrided(x, *[(axes[0], axes[2], axes[1], axes[3]) for axes in (x._shape, strides)])


def _square(like: Tensor, batch: int, heads: int, keys: int) -> Tensor:
    rows = batch, heads, like._shape[1]
    padded = scratch(like, like.dtype, *rows, keys + -keys % 8)
    return restrided(padded, (*rows, keys), padded._strides)


class Squares(NamedTuple):
    bias: Tensor | None
    kept: Tensor | None
    shifts: bytes  # the Shifts of attention.cuh
    memory: Tensor | None  # that those point to


def squares(query: Tensor, keys: int, mask: Tensor | None, *settings: Any) -> Squares:
    _, causal, threshold, _, seed, stream = settings
    (batch, queries, heads, _), launch = query._shape, backend_of(query).launch
    bias = kept = shifts = None
    place = [0, 0, 0]
    if mask is not None:
        strides = broadcast_strides(mask._shape, mask._strides, 4)
        sizes = batch if strides[0] else 1, heads if strides[1] else 1
        bias, shifts = _square(query, *sizes, keys), scratch(query, float32, *sizes, queries)
        packed = words(address(mask), mask.dtype is float32, 1, mask.dtype is bool_, bool(causal), *strides)
        lines, teams = shifts._numel, teams_for(keys, 1, 16)
        launch(
            *(_BIAS[query.dtype], teams.threads(lines), packed + divisor(queries) + divisor(sizes[1])),
            *(words(*teams), lines, keys, bias._strides[2], address(bias), address(shifts)),
        )
        place = [address(shifts), *broadcast_strides(shifts._shape, shifts._strides, 3)[:2]]
    if threshold:
        kept = _square(query, batch, heads, keys)
        draw, pitch = pack_draw(kept._numel, seed, stream), kept._strides[2]
        launch(
            _KEPT[query.dtype],
            -(-kept._numel // 4),
            draw,
            divisor(keys),
            pitch,
            int(threshold),
            address(kept),
        )
    return Squares(bias, kept, words(*place) + divisor(queries) + divisor(heads), shifts)


def _wire(graph: Any, query: Any, key: Any, value: Any, bias: Any, kept: Any, boost: Any, *rest: Any) -> Any:
    options = {"attn_scale": rest[0], "use_causal_mask": rest[1], "generate_stats": True}
    return graph.sdpa(
        query, key, value, bias=bias, dropout=None if kept is None else (kept, boost), **options
    )


_GRAPH = Graph(_wire, dynamic=True)


def _kind(*args: Any) -> tuple[Any, ...] | None:
    small = small_like(*args[3:])
    return small and (small,)


def _run(out: Tensor, peak: Tensor, total: Tensor, *args: Any) -> bool:
    query, key, value, mask, scale, causal, threshold, boost, _, _ = args
    made, lines = squares(query, key._shape[1], mask, *args[4:]), peak._numel
    inputs = (
        *map(heads_second, (query, key, value)),
        made.bias,
        made.kept,
        float(boost) if threshold else None,
    )
    if not execute(
        _GRAPH, (heads_second(out), as_dense(peak, peak._shape)), inputs, float(scale), bool(causal)
    ):
        return False
    outputs = map(address, (peak, total, out))
    backend_of(out).launch(_FINISH[out.dtype], lines, made.shifts, lines, out._shape[3], *outputs)
    return True


def _compared(out: Any, peak: Any, total: Any) -> tuple[Any, Any]:
    with np.errstate(all="ignore"):
        return out, peak + np.log(total)


route("attention", Library(HALVES, _kind, example, _run, _compared))
