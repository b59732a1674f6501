"""Gradients of the ops that have one index for each element."""

from dygrad.eager.accumulation.partial import PartialGradient
from dygrad.eager.rule import joint_rule, rule, unchanged
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import along_axis as ops, reduction
from dygrad.kernels.ops._axes import along, flip, widen
from dygrad.kernels.ops.along_axis import flat, flat_positions, take_along
from dygrad.kernels.ops.along_axis_grad import put_along_grad
from dygrad.kernels.ops.complex import conj
from dygrad.kernels.ops.copy import cast, concat, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import index_add, index_put, take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.sort import argsort
from dygrad.kernels.ops.view import broadcast, reshape

Gradients = tuple[Tensor | None, None, Tensor | None]


class AlongAxis(PartialGradient):
    """`where` is an index for each value, and its axis."""

    __slots__ = ()

    def add_to(self, total: Tensor) -> Tensor:
        index, axis = self.where
        values = self.values if self.values.dtype is total.dtype else cast(self.values, total.dtype)
        if ops.add_along.has_kernel(total._device, total.dtype):
            return ops.add_along.inplace(total, index, values, axis)
        index_add.inplace(flat(total), flat_positions(total, index, axis), values, 0)
        return total

    def to_dense(self) -> Tensor:
        """Out of place, the indices need no pass of their own for a check."""
        (index, axis), values = self.where, self.values
        if not ops.add_along.has_kernel(values._device, values.dtype):
            return super().to_dense()
        return ops.add_along(
            broadcast(full((), 0, values.dtype, values._device), self.shape), index, values, axis
        )


def _of_put(g: Tensor, index: Tensor, axis: int) -> Gradients:
    x_grad, values_grad = put_along_grad(g, index, axis)
    return x_grad, None, values_grad


def _earlier_factors(places: Tensor, factors: Tensor) -> Tensor:
    products = along(ops.products_in_runs(places, factors), 0, 0, -1)
    earlier = where(along(places, 0, 1) == along(places, 0, 0, -1), products, True)
    return concat(full((1,), 1, factors.dtype, factors._device), earlier, 0)


def _other_factors(x: Tensor, index: Tensor, values: Tensor, out: Tensor, axis: int) -> Tensor:
    """For each value, the product of all else that meets at its place."""
    if not values._numel:
        return values
    if out._device.is_host and x.dtype.itemsize > 2:
        # Far from zero and from overflow, a division gives that.
        products = take_along(out, index, axis)
        sizes = abs(products.detach())
        if (
            float(reduction.min(sizes, None, False)) > 1e-30
            and float(reduction.max(sizes, None, False)) < 1e30
        ):
            return products / values
    places = concat(arange(x._numel, int64, x._device), flat(flat_positions(x, index, axis)), 0)
    order = argsort(places, True)
    places, factors = take(places, order, 0), take(widen(concat(flat(x), flat(values), 0)), order, 0)
    others = _earlier_factors(places, factors) * flip(_earlier_factors(flip(places, 0), flip(factors, 0)), 0)
    return reshape(along(index_put(others, order, others, 0), 0, x._numel), values._shape)


def _of_multiplied(g: Tensor, index: Tensor, values: Tensor, axis: int) -> Tensor:
    return ops.multiply_along(g, index, conj(values), axis)


def _of_factors(g: Tensor, x: Tensor, index: Tensor, values: Tensor, out: Tensor, axis: int) -> Tensor:
    return take_along(g, index, axis) * conj(_other_factors(x, index, values, out, axis))


def _of_extremes(
    g: Tensor, x: Tensor, index: Tensor, values: Tensor, out: Tensor, axis: int, include_self: bool,
    needs: tuple[bool, ...],
) -> Gradients:  # fmt: skip
    """Ties share the gradient evenly. Where there are NaNs, they are the extreme."""
    g = widen(g)
    chosen, stays = (values == take_along(out, index, axis)) | (values != values), (x == out) | (x != x)
    if not include_self:
        nothing = broadcast(full((), False, stays.dtype, g._device), values._shape)
        stays = ops.put_along.inplace(stays, index, nothing, axis)
    shares = g / ops.add_along.inplace(cast(stays, g.dtype), index, cast(chosen, g.dtype), axis)
    return (
        where(stays, shares, 0.0) if needs[0] else None,
        None,
        where(chosen, take_along(shares, index, axis), 0.0) if needs[2] else None,
    )


rule(
    take_along,
    x=lambda g, x_shape, index, axis: AlongAxis(g, x_shape, (index, axis)),
    index=None,
    complex=True,
)
joint_rule(ops.put_along, _of_put, complex=True)
rule(
    ops.add_along,
    x=unchanged,
    index=None,
    values=lambda g, index, axis: take_along(g, index, axis),
    complex=True,
)
rule(ops.multiply_along, x=_of_multiplied, index=None, values=_of_factors, complex=True)
joint_rule(ops.extreme_along, _of_extremes)
