"""Launches softmax, its logarithms and cross-entropy."""

from functools import partial

from dygrad.kernels.core.dtype import FLOATS, DType, float32, float64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import Kernel, by_dtype
from dygrad.kernels.cuda.elementwise.elementwise import dense
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.norm.lines import lines_of
from dygrad.kernels.cuda.reduce.reduction import sum_into
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops.loss import MEAN, NONE

FILE = "norm/softmax.cu"

_CROSS_ENTROPY = by_dtype(FILE, "cross_entropy<{}>", FLOATS)
_TOTAL_LOSS = by_dtype(FILE, "total_loss<{}>", FLOATS)


def over_lines(kernels: dict[DType, Kernel], out: Tensor, axis: int, *inputs: Tensor) -> None:
    """The lines are those of the last input."""
    if out._numel:
        operands, lines = [dense(x) for x in inputs], lines_of(inputs[-1]._shape, int(axis))
        backend_of(out).launch(
            kernels[out.dtype], lines.threads, lines.packed, *map(address, [out, *operands])
        )


def _normalize(
    kernels: dict[DType, Kernel], out: Tensor, x: Tensor, axis: int, keepdim: bool = False
) -> None:
    over_lines(kernels, out, axis, x)


def _cross_entropy(
    out: Tensor, x: Tensor, label: Tensor, axis: int, ignore_index: int, reduction: int
) -> None:
    backend, x, label, lines = backend_of(out), dense(x), dense(label), lines_of(x._shape, int(axis))
    launch = partial(backend.launch_checking, _CROSS_ENTROPY[x.dtype], lines.threads, lines.packed)
    inputs = address(x), backend.indices("cross_entropy", label, x._shape[axis], False), int(ignore_index)
    if reduction == NONE:
        launch(address(out), 0, 0, *inputs)
        return
    wide = float64 if x.dtype is float64 else float32
    tally, sums = scratch(x, wide, 2, label._numel), scratch(x, wide, 2)
    launch(0, address(tally), label._numel, *inputs)
    sum_into(sums, tally, (1,))
    backend.launch(_TOTAL_LOSS[x.dtype], 1, address(out), address(sums), int(reduction == MEAN), label._numel)


for _op in ("softmax", "log_softmax", "logsumexp"):
    OPS[_op].register(KIND, FLOATS, partial(_normalize, by_dtype(FILE, _op + "<{}>", FLOATS)))
OPS["cross_entropy"].register(KIND, FLOATS, _cross_entropy)
