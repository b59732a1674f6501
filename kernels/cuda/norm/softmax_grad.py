"""Training only. Launches the gradients of the softmax family."""

from functools import partial

from dygrad.kernels.core.dtype import FLOATS, DType, bool_, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import Kernel, by_dtype, kernel
from dygrad.kernels.cuda.elementwise.elementwise import dense
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.norm.lines import lines_of
from dygrad.kernels.cuda.norm.softmax import over_lines
from dygrad.kernels.cuda.reduce.reduction import sum_into
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops.loss import MEAN, NONE

FILE = "norm/softmax_grad.cu"

_CROSS_ENTROPY = by_dtype(FILE, "cross_entropy_grad<{}>", FLOATS)
_MARK_COUNTED = kernel(FILE, "mark_counted<bool>")


def _gradient(kernels: dict[DType, Kernel], out: Tensor, g: Tensor, saved: Tensor, axis: int) -> None:
    over_lines(kernels, out, axis, g, saved)


def _cross_entropy_grad(
    out: Tensor, g: Tensor, x: Tensor, label: Tensor, axis: int, ignore_index: int, reduction: int
) -> None:
    backend, lines, ignored = backend_of(out), lines_of(x._shape, int(axis)), int(ignore_index)
    g, x, label, counted = dense(g), dense(x), dense(label), scratch(x, int64)
    labels = backend.indices("cross_entropy_grad", label, x._shape[axis], False)
    if reduction == MEAN:
        marks = scratch(x, bool_, label._numel)
        backend.launch(_MARK_COUNTED, label._numel, address(marks), labels, label._numel, ignored)
        sum_into(counted, marks, (0,))
    grad = address(g), int(reduction == NONE), address(counted) if reduction == MEAN else 0
    backend.launch_checking(
        _CROSS_ENTROPY[x.dtype], lines.threads, lines.packed, address(out), *grad, address(x), labels, ignored
    )


for _op in ("softmax_grad", "log_softmax_grad", "logsumexp_grad"):
    OPS[_op].register(KIND, FLOATS, partial(_gradient, by_dtype(FILE, _op + "<{}>", FLOATS)))
OPS["cross_entropy_grad"].register(KIND, FLOATS, _cross_entropy_grad)
