"""Tangents of the factorisations whose gradients refuse the parts that a matrix does not determine.

A tangent cannot know whether those parts will be used, so theirs is NaN.
"""

import math
from typing import Any

from dygrad.eager.rules import _spectra as spectra
from dygrad.eager.transforms.reverse import Pullback
from dygrad.eager.transforms.tangent_rules import Tangents
from dygrad.eager.transforms.tangents import tangent_rule
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops import linalg, reduction
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops._matrices import (
    adjoint,
    as_row,
    diagonal_numbers,
    transposed,
)
from dygrad.kernels.ops.copy import cast, concat, full, zeros_like
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.scan import cumsum
from dygrad.kernels.ops.view import broadcast


def _of_outputs(op: Op, tangent: Tensor, args: tuple[Any, ...], out: Any, *slots: int) -> list[Tensor]:
    """The adjoint of the gradient, for a loss that uses just these outputs."""
    with Pullback([zeros_like(out[slot]) for slot in slots]) as forward:
        given = dict(zip(slots, forward.inputs))
        forward.record([op.rule.apply_formula(0, tuple(map(given.get, range(len(out)))), args, out)])
    return forward([tangent])


def _unless_loose(tangent: Tensor, is_loose: Tensor) -> Tensor:
    """`is_loose` is a row for the leading columns. Any further ones only complete a basis."""
    rest = (*is_loose._shape[:-1], tangent._shape[-1] - is_loose._shape[-1])
    return where(concat(is_loose, full(rest, True, is_loose.dtype, is_loose._device), -1), math.nan, tangent)


def _is_tied(values: Tensor, conditions: Tensor | int = 1) -> Tensor:
    return reduction.sum(spectra.ties(values, conditions), -2, True) > 0


@tangent_rule(linalg.eigh, linalg.eig)
def _eigen(op: Op, tangents: Tangents, out: Any, x: Tensor) -> Any:
    if not x._numel:
        return None
    of_values, of_vectors = (_of_outputs(op, tangents[0], (x,), out, slot)[0] for slot in (0, 1))
    if op is linalg.eigh:
        return of_values, _unless_loose(of_vectors, _is_tied(out[0]))
    vectors = out[1].detach()
    is_defective = spectra.is_defective(vectors)
    duals = where(is_defective, diagonal_numbers(vectors) == 0, adjoint(vectors))
    conditions = spectra.column_norms(linalg.inverse(duals))
    is_loose = _is_tied(out[0], conditions * transposed(conditions)) | is_defective
    return where(is_defective[..., 0], math.nan, of_values), _unless_loose(of_vectors, is_loose)


@tangent_rule(linalg.svd)
def _svd(op: Op, tangents: Tangents, out: Any, x: Tensor, is_full: bool) -> Any:
    if not x._numel:
        return None
    (ds,), (du, dvh) = (_of_outputs(op, tangents[0], (x, is_full), out, *slots) for slots in ((1,), (0, 2)))
    is_tied, is_zero = _is_tied(out[1]), spectra.vanishes(as_row(out[1]), out[1])
    rows, columns = x._shape[-2:]
    left, right = (
        is_tied | is_zero if more or x.dtype.is_complex else is_tied
        for more in (rows > columns, columns > rows)
    )
    return _unless_loose(du, left), ds, transposed(_unless_loose(transposed(dvh), right))


@tangent_rule(linalg.qr)
def _qr(op: Op, tangents: Tangents, out: Any, x: Tensor, is_full: bool) -> Any:
    if not x._numel:
        return None
    dq, dr = _of_outputs(op, tangents[0], (x, is_full), out, 0, 1)
    size = min(x._shape[-2:])
    is_loose = cumsum(cast(spectra.dependent_columns(out[1][..., :size, :size]), int64), x.ndim - 1) > 0
    rest = broadcast(along(is_loose, -1, -1), (*is_loose._shape[:-1], dr._shape[-1] - size))
    return _unless_loose(dq, is_loose), where(concat(is_loose, rest, -1), math.nan, dr)


@tangent_rule(linalg.slogdet)
def _slogdet(op: Op, tangents: Tangents, out: Any, x: Tensor) -> Any:
    of_sign, of_size = _of_outputs(op, tangents[0], (x,), out, 0, 1)
    return of_sign, where(out[1] == -math.inf, math.nan, of_size)
