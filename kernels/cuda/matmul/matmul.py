"""Turns a matrix product into one strided batched GEMM, copying an operand only if cuBLAS cannot read it."""

import math
from functools import lru_cache
from typing import NamedTuple

from dygrad.kernels.core.dtype import FLOATS, int32, int64, uint8
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.elementwise.elementwise import copy
from dygrad.kernels.cuda.libraries import cublas_lt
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


def _needs_tiled(out: Tensor, k: int, alpha: float) -> bool:
    # With an alpha of 0, cuBLAS would not read x and y, and so would lose their NaN.
    largest = max(math.prod(out._shape[:-2]), *out._shape[-2:], k)
    return not out.dtype.is_floating_point or k == 0 or alpha == 0 or largest > BLAS_LIMIT


def _column_major(
    out: Tensor, x: Tensor, y: Tensor, flips: tuple[bool, bool], k: int
) -> tuple[tuple[int, int, int, int], tuple[Tensor, _Form], tuple[Tensor, _Form]]:
    """The sizes and operands of the transposed product, which is what cuBLAS computes."""
    batch, (m, n) = out._shape[:-2], out._shape[-2:]
    (x, left), second, batches = (
        _for_blas(x, flips[0], batch),
        _for_blas(y, flips[1], batch),
        math.prod(batch),
    )
    stacked = not left.transposed and left.batch_stride == m * left.leading
    if (
        stacked and second[1].batch_stride == 0 and batches * m <= BLAS_LIMIT
    ):  # a linear layer: one tall matrix
        batches, m = 1, batches * m
    return (batches, n, m, k), second, (x, left)


def multiply(out: Tensor, x: Tensor, y: Tensor, flips: tuple[bool, bool], alpha: float, beta: float) -> None:
    k = x._shape[-2 if flips[0] else -1]
    if not out._numel:
        return
    if _needs_tiled(out, k, alpha):
        _tiled(out, x, y, flips, k, alpha, beta)
        return
    sizes, (a, first), (b, second) = _column_major(out, x, y, flips, k)
    operands = (address(a), *first), (address(b), *second)
    backend_of(out).gemm(out.dtype.name, sizes, alpha, *operands, beta, address(out))


def multiply_with(
    epilogue: int, bias: Tensor, out: Tensor, x: Tensor, y: Tensor, flips: tuple[bool, bool], alpha: float
) -> bool:
    """The product by cuBLASLt, which also reads or writes the contiguous `bias`. False if it cannot."""
    backend, k = backend_of(out), x._shape[-2 if flips[0] else -1]
    if not out._numel or _needs_tiled(out, k, alpha) or not cublas_lt.takes(out.dtype.name):
        return False
    sizes, (a, first), (b, second) = _column_major(out, x, y, flips, k)
    starts = address(a), address(b), address(out), address(bias)
    alignments = tuple([math.gcd(start % 16, 16) for start in starts])
    forms = [(form.transposed, form.leading) for form in (first, second)]
    problem = cublas_lt.Problem(out.dtype.name, sizes[1:], forms[0], forms[1], epilogue, alignments)
    plan = cublas_lt.plan(backend.actual, problem) if sizes[0] == 1 else None
    if plan is not None:
        workspace = scratch(out, uint8, plan.workspace) if plan.workspace else None
        plan.call(backend, alpha, *starts, 0 if workspace is None else address(workspace))
    return plan is not None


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
    flips = transpose_x, transpose_y
    if addend is not None and beta != 0:
        is_bias = addend._shape[-1:] == (addend._numel,) == out._shape[-1:] and addend.is_contiguous()
        if is_bias and beta == 1 and multiply_with(cublas_lt.EPILOGUE_BIAS, addend, out, x, y, flips, alpha):
            return
        copy(out, addend)
    multiply(out, x, y, flips, alpha, 0.0 if addend is None else beta)


OPS["matmul"].register(KIND, DTYPES, _matmul)
