"""How ops take a batch. Elementwise ops and reductions need no rule. Any other may use its composite."""

import math
from functools import partial
from typing import Any

from dygrad.eager.transforms import batching_layers  # noqa: F401
from dygrad.eager.transforms.batching import RULES, Call, batching_rule, in_a_loop, with_rank
from dygrad.eager.transforms.batching_classes import broadcasting, leading, merged, merging, moved, separated
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import for_every_op
from dygrad.kernels.dispatch.general import General
from dygrad.kernels.dispatch.op import OPS, Op
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.along_axis import add_along, put_along, take_along
from dygrad.kernels.ops.copy import concat, embed
from dygrad.kernels.ops.elimination import substitute
from dygrad.kernels.ops.fft import resized
from dygrad.kernels.ops.index import index_add, index_put, take
from dygrad.kernels.ops.linalg import solve, triangular_solve
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import reshape


def _drawing(call: Call, *args: Any) -> Any:
    """To share its random numbers, an op runs as its composite, which draws them for one example."""
    return leading(call, *args) if call.varies else NotImplemented


def drawing_by_rejection(call: Call, *args: Any) -> Any:
    """A loop is quicker than their composites, and keeps the implicit gradient of a gamma draw."""
    return leading(call, *args) if call.varies or not call.size else in_a_loop(call, *args)


def _derive_rule(op: Op) -> None:
    """An op along the axes of one tensor needs no rule, and neither does a draw for each element."""
    if type(op) is General and "Seed" in op.attr_kinds and len(op.inputs) <= 1:
        RULES.setdefault(op, _drawing)
    elif type(op) is General and {"Axis", "Axes"} & set(op.attr_kinds) and len(op.inputs) == 1:
        RULES.setdefault(op, leading)


for_every_op(_derive_rule)

for _rule, _names in (
    (leading, "softmax_grad log_softmax_grad logsumexp_grad soft_cross_entropy soft_cross_entropy_grad"),
    (leading, "take_along put_along add_along multiply_along extreme_along put_along_grad weighted_tails"),
    (leading, "inverse pinv det slogdet cholesky qr svd svdvals eigh eigvalsh eig lu pivot_order triangle"),
    (leading, "as_real as_complex complex_imag conjugate complex_function complex_exp complex_abs"),
    (leading, "argsort top_positions polygamma incomplete_gamma gcd gamma_slope vet reroute"),
    (broadcasting, "complex_add complex_subtract complex_multiply complex_divide complex_pow from_parts"),
    (broadcasting, "multiply_conjugate complex_direction distances distances_grad ravel_index"),
    (partial(leading, shared=(1, 2)), "tap_sums tap_spread"),
    (partial(merging, inputs=(0, 0)), "insertion_points"),
    (drawing_by_rejection, "random_gamma random_binomial"),
    (in_a_loop, "unsuppressed score_decays"),
):
    batching_rule(*[OPS[name] for name in _names.split()])(_rule)


@batching_rule(OPS["unravel_index"])
def _unravel_index(call: Call, positions: Tensor, sizes: Shape) -> Any:
    return call.op(merged(positions, 0), sizes)


@batching_rule(solve, triangular_solve, substitute)
def _solve(call: Call, x: Tensor, y: Tensor, *flags: bool) -> Any:
    if call.batched[0]:
        return broadcasting(call, x, y, *flags)
    # One factorisation serves the columns of all examples.
    last = call.outs[0].ndim - 1
    return separated(call.op(x, merged(with_rank(y, last + 1), last), *flags), last, call.size)


def _as_line(index: Tensor, rank: int, axis: int) -> Tensor:
    """Each example's index along `axis`, so that it broadcasts over the other axes."""
    size, *shape = index._shape
    return reshape(index, (size, *[1] * axis, math.prod(shape), *[1] * (rank - axis - 1)))


@batching_rule(take)
def _take(call: Call, x: Tensor, index: Tensor, axis: int) -> Tensor:
    if not call.batched[1]:
        return take(x, index, axis + 1)
    if not call.batched[0]:
        return moved(take(x, index, axis), axis, 0)
    return take_along(x, _as_line(index, x.ndim - 1, axis), axis + 1)


@batching_rule(index_add, index_put)
def _index_update(call: Call, x: Tensor, index: Tensor, values: Tensor, axis: int) -> Any:
    if not call.batched[1]:
        return leading(call, x, index, values, axis, shared=(1,))
    shape = call.outs[0]._shape
    line = _as_line(index, len(shape), axis)
    values = reshape(call.spread(2, values), (call.size, *resized(shape, axis, line._shape[axis + 1])))
    return (add_along if call.op is index_add else put_along)(call.spread(0, x), line, values, axis + 1)


@batching_rule(concat)
def _concat(call: Call, *args: Any) -> Tensor:
    return concat(*[call.spread(i, x) for i, x in enumerate(args[:-1])], args[-1] % call.outs[0].ndim + 1)


@batching_rule(embed)
def _embed(call: Call, x: Tensor, shape: Shape, key: tuple[Any, ...]) -> Tensor:
    return embed(x, (call.size, *call.outs[0]._shape), (slice(None), *key))


@batching_rule(matmul)
def _matmul(
    call: Call, x: Tensor, y: Tensor, addend: Any, flip_x: bool, flip_y: bool, *scales: float
) -> Tensor:
    out, (x_batched, y_batched, addend_batched) = call.outs[0], call.batched[:3]
    # Against one matrix, the rows of all examples make one product.
    if x_batched and not (y_batched or addend_batched) and y.ndim == 2 and x._numel:
        is_rows = not flip_x or x._shape[-1] == 1
        if is_rows and (addend is None or addend.ndim < 2):
            return matmul(reshape(x, (-1, x._shape[-1 - flip_x])), y, addend, False, flip_y, *scales)
    if y_batched and not x_batched and addend is None and x.ndim == out.ndim == 2 and out._shape[1] == 1:
        return matmul(reshape(y, (call.size, x._shape[not flip_x])), x, None, False, not flip_x, *scales)
    x, y, addend = (call.aligned(i, each, out.ndim) for i, each in enumerate((x, y, addend)))
    if not (x_batched or y_batched):
        x = call.spread(0, reshape(x, (1,) * (out.ndim - x.ndim) + x._shape))
    return matmul(x, y, addend, flip_x, flip_y, *scales)
