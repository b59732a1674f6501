"""Training only. Launches the gradient of a convolution's weight."""

from functools import lru_cache
from typing import Any

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.composite import run_composite
from dygrad.kernels.cuda.conv.convolution import LEAST_TILED, Plan, geometry
from dygrad.kernels.cuda.elementwise.elementwise import copy, dense
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.reduce.reduction import BUSY_THREADS, add_parts, partial_sums
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of
from dygrad.kernels.cuda.runtime.layouts import MAX_THREADS, TILE, divisor, teams_for, tiles, words
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops._axes import Shape

# Sums are cut until the card is busy, within these lengths. The longest bounds the rounding error.
LEAST_SPAN, MOST_SPAN = 256, 8192

_TILED, _DIRECT = (
    by_dtype("conv/convolution_grad.cu", f"conv_weight_grad_{kind}<{{}}>", FLOATS)
    for kind in ("tiled", "direct")
)


@lru_cache(maxsize=1024)
def _plan(x: Shape, g: Shape, window: Shape, *settings: Any) -> tuple[Plan, int] | None:
    """With the number of parts."""
    found = geometry(x, g, window, False, *settings)
    if found is None:
        return None
    windows, filters = found
    terms, weights = filters.batch * windows.outputs, filters.groups * filters.outputs * filters.output_step
    if filters.outputs < LEAST_TILED:
        parts, teams = -(-terms // MOST_SPAN), teams_for(terms, 1, 32)
        shared = windows.packed, words(*filters), words(terms, MOST_SPAN, weights), parts * weights
        return Plan(_DIRECT, teams.threads(parts * weights), (*shared, words(*teams))), parts
    down, across = tiles(filters.outputs), tiles(filters.output_step)
    count = filters.groups * down * across
    span = min(max(tiles(terms * count * MAX_THREADS // BUSY_THREADS) * TILE, LEAST_SPAN), MOST_SPAN)
    parts = -(-terms // span)
    shared = windows.packed, words(*filters), words(terms, span, weights), parts * count
    return Plan(_TILED, parts * count * MAX_THREADS, (*shared, divisor(down), divisor(across))), parts


def _weight_grad(out: Tensor, x: Tensor, g: Tensor, shape: Shape, *settings: Any) -> None:
    if not out._numel or not g._numel:
        copy(out, 0)
        return
    found = _plan(x._shape, g._shape, out._shape[2:], *settings)
    if found is None:
        run_composite("conv_weight_grad", (out,), x, g, shape, *settings)
        return
    plan, parts = found
    x, g, partials = dense(x), dense(g), partial_sums(out, parts)
    backend_of(out).launch(
        plan.kernels[x.dtype], plan.threads, *plan.arguments, *map(address, (partials, x, g))
    )
    add_parts(out, partials)


OPS["conv_weight_grad"].register(KIND, FLOATS, _weight_grad)
