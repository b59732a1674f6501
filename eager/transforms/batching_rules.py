"""How ops take a batch. Elementwise ops and reductions need no rule. Any other may use its composite."""

from typing import Any

from dygrad.eager.transforms.batching import Call, batching_rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.copy import concat, embed
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import reshape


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
