"""Launches the bitonic sort."""

from dygrad.kernels.core.dtype import REALS, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype, kernel
from dygrad.kernels.cuda.elementwise.elementwise import copy, dense
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import power_of_two
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops.view import subscript

TILE = 1024  # as in sort.cu

_KEYS = by_dtype("index/sort.cu", "sort_keys<{}>", REALS)
_STEP = kernel("index/sort.cu", "sort_step<Unsigned>")
_TILES = kernel("index/sort.cu", "sort_tiles<Unsigned>")


def sort_pairs(keys: Tensor, order: Tensor) -> None:
    """Sort both in place by unsigned key, and then by order. The last axis is a power of two."""
    launch, count, length = backend_of(keys).launch, keys._numel, keys._shape[-1]
    pairs, tile_threads = (address(keys), address(order), count), -(-count // 4)
    launch(_TILES, tile_threads, *pairs, 2, min(length, TILE))
    for level in range(TILE.bit_length(), length.bit_length()):
        for bit in reversed(range(TILE.bit_length() - 1, level)):
            launch(_STEP, count // 2, *pairs, 1 << level, 1 << bit)
        launch(_TILES, tile_threads, *pairs, 1 << level, 1 << level)


def _argsort(out: Tensor, x: Tensor, stable: bool) -> None:
    if not out._numel:
        return
    x, length = dense(x), x._shape[-1]
    padded = power_of_two(length)
    keys, order = (scratch(x, int64, *x._shape[:-1], padded) for _ in range(2))
    arguments = address(x), x._numel // length, length, padded, address(keys), address(order)
    backend_of(x).launch(_KEYS[x.dtype], keys._numel, *arguments)
    sort_pairs(keys, order)
    copy(out, subscript(order, (..., slice(length))))


OPS["argsort"].register(KIND, REALS, _argsort)
