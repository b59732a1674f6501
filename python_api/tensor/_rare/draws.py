"""Random values of more distributions, most of which fill a tensor."""

import math

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers, whole_range
from dygrad._binding.numbers import choice, integer, positive
from dygrad._binding.operands import in_dtype, number_or_tensor
from dygrad.kernels.core.dtype import float64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.generator import Generator, parse_seed
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops import math as ops, reduction
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.copy import concat, full
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.random import draw_open_unit, draw_uniform
from dygrad.kernels.ops.scan import cumsum
from dygrad.kernels.ops.view import reshape
from dygrad.tensor._algorithms.lines import pick
from dygrad.tensor.random import normal, normal_, randint_like
from dygrad.tensor.sorting import topk

__all__ = [
    "cauchy_", "exponential_", "geometric_", "log_normal", "log_normal_", "random_", "top_p_sampling",
]  # fmt: skip


def _units(x: Tensor, op: str) -> Tensor:
    if not require_tensor(x, op, "x").dtype.is_floating_point:
        raise InvalidTypeError(f"{op}: x must have a float dtype, but it is {x.dtype.name}.")
    return draw_open_unit(x._shape, x.dtype, x._device)


@api(method=True, owns_errors=True)
def cauchy_(x: Tensor, loc: float | Tensor = 0, scale: float | Tensor = 1, name: str | None = None) -> Tensor:
    """Fill x with Cauchy values."""
    loc, scale = number_or_tensor(loc, "cauchy_", "loc"), number_or_tensor(scale, "cauchy_", "scale")
    return assign(x, ops.tan((_units(x, "cauchy_") - 0.5) * math.pi) * scale + loc)


@api(method=True, owns_errors=True)
def exponential_(
    x: Tensor, lam: float = 1.0, name: str | None = None, *, lambd: float | None = None
) -> Tensor:
    """Fill x with exponential values at the rate `lam`, which PyTorch calls `lambd`."""
    rate = positive(lam if lambd is None else lambd, "exponential_", "lam")
    return assign(x, ops.log(_units(x, "exponential_")) / -rate)


@api(method=True, owns_errors=True)
def geometric_(x: Tensor, probs: float | Tensor, name: str | None = None) -> Tensor:
    """Fill x with the number of trials up to the first success, where each succeeds with `probs`."""
    units, p = _units(x, "geometric_"), number_or_tensor(probs, "geometric_", "probs")
    p = in_dtype(p.detach(), units.dtype) if isinstance(p, Tensor) else full((), p, units.dtype, x._device)
    p = checked(p, ~((p > 0) & (p <= 1)), "geometric_: probs must lie in (0, 1].")
    return assign(x, ops.floor(ops.log(units) / ops.log1p(-p)) + 1)


@api(owns_errors=True)
def log_normal(
    mean: float | Tensor = 1.0,
    std: float | Tensor = 2.0,
    shape: Integers | None = None,
    name: str | None = None,
) -> Tensor:
    """The exponential of `normal(mean, std, shape)`."""
    return ops.exp(normal(mean, std, shape))


@api(method=True, owns_errors=True)
def log_normal_(x: Tensor, mean: float = 1.0, std: float = 2.0, name: str | None = None) -> Tensor:
    """Fill x with the exponentials of normal values."""
    return ops.exp.inplace(normal_(x, mean, std))


@api(method=True, owns_errors=True)
def random_(
    x: Tensor, from_: int = 0, to: int | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Fill x with uniform integers in [from_, to), or below one bound, or with none up to the dtype's limit.

    There is one generator, so `generator` changes nothing.
    """
    if to is None and from_ == 0:
        to = max(whole_range(require_tensor(x, "random_", "x").dtype)[1], 2)
    return assign(x, randint_like(x, from_, to))


def _for_each_row(values: Tensor, rows: int, arg: str) -> Tensor:
    if require_tensor(values, "top_p_sampling", arg)._numel != rows:
        raise InvalidArgumentError(f"top_p_sampling: {arg} needs {rows} values, but it is {values.shape}.")
    return reshape(values.detach(), (rows, 1))


@api(method=True, owns_errors=True)
def top_p_sampling(
    x: Tensor,
    ps: Tensor,
    threshold: Tensor | None = None,
    topp_seed: Tensor | None = None,
    seed: int = -1,
    k: int = 0,
    mode: str = "truncated",
    return_top: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Nucleus sampling: draw from the largest probabilities of each row that add up to `ps`.

    Returns values and indices, each [rows, 1]. The probability that crosses `ps` counts only up to it, or in
    full if `mode` is "non-truncated". None below `threshold` is drawn, unless it is the largest. `topp_seed`
    has a seed for each row, and `seed` one for all. `return_top` adds the `k` largest values and their
    indices.
    """
    op = "top_p_sampling"
    choice(mode, op, "mode", "truncated", "non-truncated")
    if require_tensor(x, op, "x").ndim != 2 or not x._shape[1] >= max(integer(k, op, "k", 0), 1):
        raise InvalidArgumentError(f"{op}: x must be a matrix with k columns or more, but it is {x.shape}.")
    (rows, size), device = x._shape, x._device
    ranked, order = topk(x.detach(), size)
    weights = in_dtype(ranked, float64)
    room = _for_each_row(ps, rows, "ps") - (cumsum(weights, 1) - weights)
    weights = where(room > 0, ops.minimum(weights, room) if mode == "truncated" else weights, 0)
    if threshold is not None:
        weights = where(ranked >= _for_each_row(threshold, rows, "threshold"), weights, 0)
    if topp_seed is not None and rows:
        keys = [(parse_seed(one, op), 0) for (one,) in _for_each_row(topp_seed, rows, "topp_seed").tolist()]
        units = concat(*[draw_uniform((1, 1), 0.0, 1.0, float64, device, key) for key in keys], 0)
    else:
        key = None if seed == -1 else (parse_seed(seed, op), 0)
        units = draw_uniform((rows, 1), 0.0, 1.0, float64, device, key)
    totals = cumsum(weights, 1)
    drawn = reduction.sum(totals < units * along(totals, 1, -1), 1, True)
    top = (along(ranked, 1, 0, k), along(order, 1, 0, k)) if return_top else ()
    return pick(ranked, drawn), pick(order, drawn), *top
