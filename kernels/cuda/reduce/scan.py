"""Launches running sums and products."""

from functools import partial

from dygrad.kernels.core.dtype import FLOATS, DType, float32, float64, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import Kernel, by_dtype
from dygrad.kernels.cuda.elementwise.elementwise import dense
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import lines_along
from dygrad.kernels.dispatch.op import OPS

RUN = 8  # as in scan.cu
DTYPES = (int64, *FLOATS)


def _scan(kernels: dict[DType, Kernel], least_float: DType, out: Tensor, x: Tensor, axis: int) -> None:
    """Floats are combined in at least `least_float`."""
    if not out._numel:
        return
    x, lines = dense(x), lines_along(x._shape, int(axis), RUN)
    segments = -(-lines.length // (lines.teams.size * RUN))
    threads = lines.teams.threads(lines.number * segments)
    launch = partial(backend_of(out).launch, kernels[x.dtype], threads, lines.packed, segments, address(x))
    if segments == 1:
        launch(0, address(out), 0)
        return
    wide = least_float if x.dtype.itemsize < 8 else x.dtype
    totals, carries = (scratch(x, wide, lines.number // lines.inner, segments, lines.inner) for _ in range(2))
    launch(0, 0, address(totals))
    _scan(kernels, least_float, carries, totals, 1)
    launch(address(carries), address(out), 0)


cumsum = partial(_scan, by_dtype("reduce/scan.cu", "scan<Add, {}>", DTYPES), float32)
OPS["cumsum"].register(KIND, DTYPES, cumsum)
OPS["cumprod"].register(
    KIND, DTYPES, partial(_scan, by_dtype("reduce/scan.cu", "scan<Multiply, {}>", DTYPES), float64)
)
