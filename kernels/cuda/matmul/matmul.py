"""Turns a matrix product into one strided batched GEMM, copying an operand only if cuBLAS cannot read it."""

import math
from functools import lru_cache
from typing import NamedTuple

from dygrad.kernels.core.dtype import FLOATS, int32, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.elementwise.elementwise import copy
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import broadcast_strides, layout, merged_axes, words
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops._axes import Shape

BLAS_LIMIT = 2**31 - 1
SIDE = 16  # as in matmul.cu
DTYPES = (int32, int64, *FLOATS)

_TILED = by_dtype("matmul/matmul.cu", "matmul<{}>", DTYPES)


class _Form(NamedTuple):
    """How cuBLAS reads a batch of row-major matrices."""

    transposed: bool
    leading: int
    batch_stride: int


@lru_cache(maxsize=4096)
def _blas_form(shape: Shape, strides: Shape, batch: Shape) -> _Form | None:
    (_, (batch_stride,)), *more = merged_axes(batch, broadcast_strides(shape[:-2], strides[:-2], len(batch)))
    if more or batch_stride < 0:
        return None
    for transposed, (outer, inner) in ((False, (-2, -1)), (True, (-1, -2))):
        leading = strides[outer] if shape[outer] > 1 else shape[inner]
        if (strides[inner] == 1 or shape[inner] == 1) and shape[inner] <= leading <= BLAS_LIMIT:
            return _Form(transposed, leading, batch_stride)
    return None


def _for_blas(x: Tensor, transpose: bool, batch: Shape) -> tuple[Tensor, _Form]:
    form = _blas_form(x._shape, x._strides, batch)
    if form is None:
        is_one_matrix = math.prod(x._shape[:-2]) == 1
        source, x = x, scratch(x, x.dtype, *(x._shape if is_one_matrix else batch + x._shape[-2:]))
        copy(x, source)
        form = _Form(False, x._shape[-1], 0 if is_one_matrix else math.prod(x._shape[-2:]))
    return x, form._replace(transposed=not form.transposed) if transpose else form


def _tiled(
    out: Tensor, x: Tensor, y: Tensor, flips: tuple[bool, bool], k: int, alpha: float, beta: float
) -> None:
    *batch, m, n = out._shape
    walk = layout(
        tuple(batch), *[broadcast_strides(t._shape[:-2], t._strides[:-2], len(batch)) for t in (x, y)]
    )
    x_steps, y_steps = (words(*t._strides[-2:][:: -1 if flip else 1]) for t, flip in zip((x, y), flips))
    batches = math.prod(batch)
    threads = batches * -(-m // SIDE) * -(-n // SIDE) * SIDE * SIDE
    operands = address(x), x_steps, address(y), y_steps, address(out)
    backend_of(out).launch(_TILED[out.dtype], threads, walk, batches, m, n, k, *operands, alpha, beta)


def _matmul(
    out: Tensor,
    x: Tensor,
    y: Tensor,
    addend: Tensor | None,
    transpose_x: bool,
    transpose_y: bool,
    alpha: float,
    beta: float,
) -> None:
    if not out._numel:
        return
    batch, (m, n), k = out._shape[:-2], out._shape[-2:], x._shape[-2 if transpose_x else -1]
    batches = math.prod(batch)
    if addend is None:
        beta = 0.0
    elif beta != 0:
        copy(out, addend)
    # With an alpha of 0, cuBLAS would not read x and y, and so would lose their NaN.
    if not out.dtype.is_floating_point or k == 0 or alpha == 0 or max(batches, m, n, k) > BLAS_LIMIT:
        _tiled(out, x, y, (transpose_x, transpose_y), k, alpha, beta)
        return
    (x, left), (y, right) = _for_blas(x, transpose_x, batch), _for_blas(y, transpose_y, batch)
    stacked = not left.transposed and left.batch_stride == m * left.leading
    if stacked and right.batch_stride == 0 and batches * m <= BLAS_LIMIT:  # a linear layer: one tall matrix
        batches, m = 1, batches * m
    # cuBLAS is column-major, so it computes the transposed product.
    a, b = (address(y), *right), (address(x), *left)
    backend_of(out).gemm(out.dtype.name, (batches, n, m, k), alpha, a, b, beta, address(out))


OPS["matmul"].register(KIND, DTYPES, _matmul)
