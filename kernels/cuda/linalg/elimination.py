"""Launches LU factorisation and substitution for real matrices. Complex ones take the composites."""

import math

from dygrad.kernels.core.dtype import float32, float64, int32
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype, kernel
from dygrad.kernels.cuda.elementwise.elementwise import copy, dense
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of
from dygrad.kernels.cuda.runtime.layouts import layout, teams_for, words
from dygrad.kernels.dispatch.op import OPS

FILE = "linalg/elimination.cu"
DTYPES = (float32, float64)

_PIVOT, _UPDATE, _SUBSTITUTE = (
    by_dtype(FILE, name + "<{}>", DTYPES) for name in ("lu_pivot", "lu_update", "substitute")
)
_ORDER = kernel(FILE, "pivot_order<Int>")


def _lu(packed: Tensor, pivots: Tensor, x: Tensor) -> None:
    launch, count, (rows, columns) = backend_of(x).launch, math.prod(x._shape[:-2]), x._shape[-2:]
    sizes, teams, area = words(count, rows, columns), teams_for(max(rows, columns), 1), rows * columns
    copy(packed, x)
    for k in range(min(rows, columns) if count else 0):
        operands = address(packed), address(pivots)
        launch(_PIVOT[x.dtype], teams.threads(count), sizes, words(*teams), k, *operands)
        shape, corner = (count, rows - k - 1, columns - k - 1), k * (columns + 1) * x.dtype.itemsize
        trailing = layout(shape, (area, columns, 1), (area, columns, 0), (area, 0, 1))
        launch(_UPDATE[x.dtype], math.prod(shape), trailing, math.prod(shape), columns, operands[0] + corner)


def _substitute(out: Tensor, x: Tensor, y: Tensor, upper: bool, unit: bool) -> None:
    if not out._numel:
        return
    x, y, count, (rows, columns) = dense(x), dense(y), math.prod(y._shape[:-2]), y._shape[-2:]
    teams, options = teams_for(rows, columns, 16), (int(bool(upper)), int(bool(unit)))
    sizes, operands = (words(count, rows, columns), words(*teams)), map(address, (out, x, y))
    backend_of(out).launch(_SUBSTITUTE[x.dtype], teams.threads(count * columns), *sizes, *operands, *options)


def _pivot_order(out: Tensor, pivots: Tensor, rows: int) -> None:
    backend, pivots, count = backend_of(out), dense(pivots), math.prod(out._shape[:-1])
    sizes, indices = (
        words(count, rows, pivots._shape[-1]),
        backend.indices("pivot_order", pivots, rows, False),
    )
    backend.launch_checking(_ORDER, count, sizes, address(out), indices)


OPS["lu"].register(KIND, DTYPES, _lu)
OPS["substitute"].register(KIND, DTYPES, _substitute)
OPS["pivot_order"].register(KIND, [int32], _pivot_order)
