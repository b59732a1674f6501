"""Selections that give their indices too, and the like. `out` is a tensor, or a pair for a pair."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dygrad import tensor as own
from dygrad._binding.aliases import write_out
from dygrad._binding.api import api
from dygrad._binding.arguments import existing_axis, into
from dygrad._binding.numbers import integer
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.generator import default_generator
from dygrad.kernels.core.layout import parse_ints
from dygrad.kernels.core.memory import TENSOR_BYTES, require_room
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import linalg
from dygrad.kernels.ops.split import split as split_op
from dygrad.linalg._operands import matrices, narrowed
from dygrad.tensor import sets, sorting, stat
from dygrad.tensor._algorithms.lines import Lines, pick

__all__ = ["equal", "max", "median", "min", "nanmedian", "seed", "slogdet", "sort", "split", "unique"]

Out = Tensor | Sequence[Tensor] | None


class Selection(NamedTuple):
    values: Tensor
    indices: Tensor


class Determinant(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _both_into(out: Out, results: Sequence[Tensor], op: str) -> Sequence[Tensor]:
    if out is None:
        return results
    if not isinstance(out, list | tuple) or len(out) != 2:
        raise InvalidTypeError(f"{op}: out must be a pair of tensors, since there are two results.")
    return [write_out(op, result, target) for result, target in zip(results, out)]


def _extreme(op: str, x: Tensor, dim: Any, keepdim: bool, other: Tensor | None, out: Any) -> Any:
    overall, pairwise, position = _EXTREMES[op]
    if isinstance(dim, Tensor) and other is None:
        dim, other = None, dim
    if (dim is None and keepdim) or (dim is not None and other is not None):
        raise InvalidTypeError(f"{op}: give dim and perhaps keepdim, or another tensor, or neither.")
    if dim is None:
        return into(out, overall(x) if other is None else pairwise(x, other), op)
    lines = Lines(x, dim, op)
    indices = position(lines.data, -1, True)
    results = [lines.reduced(found, keepdim) for found in (pick(lines.data, indices), indices)]
    return Selection(*_both_into(out, results, op))


_EXTREMES: dict[str, tuple[Callable[..., Tensor], ...]] = {
    "max": (own.amax, own.maximum, own.argmax),
    "min": (own.amin, own.minimum, own.argmin),
}


@api(aliases=False, owns_errors=True)
def max(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
    out: Out = None,
) -> Any:
    """The largest element; along `dim`, the values and their indices; or with a tensor, `maximum`."""
    return _extreme("max", input, dim, keepdim, other, out)


@api(aliases=False, owns_errors=True)
def min(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
    out: Out = None,
) -> Any:
    """The smallest element; along `dim`, the values and their indices; or with a tensor, `minimum`."""
    return _extreme("min", input, dim, keepdim, other, out)


@api(aliases=False, owns_errors=True)
def median(input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Out = None) -> Any:
    """The lower of the middle values, and along `dim` its index too."""
    return _middle("median", stat.median(input, dim, keepdim, "min"), out)


@api(aliases=False, owns_errors=True)
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Out = None) -> Any:
    """`median` of the values that are not NaN."""
    return _middle("nanmedian", stat.nanmedian(input, dim, keepdim, "min"), out)


def _middle(op: str, found: Any, out: Any) -> Any:
    return into(out, found, op) if isinstance(found, Tensor) else Selection(*_both_into(out, found, op))


@api(aliases=False, owns_errors=True)
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False, out: Out = None
) -> Selection:
    """The sorted values, and their indices. Equal values always keep their order."""
    lines = Lines(input, dim, "sort")
    order = sorting.argsort(lines.data, -1, descending)
    return Selection(*_both_into(out, [lines.restore(pick(lines.data, order)), lines.restore(order)], "sort"))


@api(aliases=False, owns_errors=True)
def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Copies of consecutive pieces: one for each size, or all of one size but the last."""
    axis = existing_axis(tensor, dim, "split", "tensor")
    if isinstance(split_size_or_sections, list | tuple):
        sizes = parse_ints(split_size_or_sections, "split", "split_size_or_sections")
    else:
        size = integer(split_size_or_sections, "split", "split_size_or_sections", 1)
        count, rest = divmod(tensor._shape[axis], size)
        require_room(count, TENSOR_BYTES, "split", "the axis")
        sizes = (size,) * count + (rest,) * bool(rest or not count)
    return tuple(split_op(tensor, sizes, axis))


@api(aliases=False, owns_errors=True)
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """`dygrad.unique` in PyTorch's order of arguments."""
    return sets.unique(input, False, return_inverse, return_counts, dim, sorted=sorted)


@api(aliases=False, owns_errors=True)
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all the values are equal, as a Python bool."""
    shape = require_tensor(input, "equal", "input")._shape
    return shape == require_tensor(other, "equal", "other")._shape and bool((input == other).all())


@api(owns_errors=True)
def slogdet(x: Tensor, out: Out = None) -> Determinant:
    """The sign of each determinant, and the logarithm of its magnitude, as two tensors."""
    x, dtype = matrices("slogdet", x, square=True)
    return Determinant(*_both_into(out, [narrowed(part, dtype) for part in linalg.slogdet(x)], "slogdet"))


@api
def seed() -> int:
    """Restart the random numbers from a seed that the system chooses, and return it."""
    return default_generator.seed()
