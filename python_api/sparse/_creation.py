"""Making sparse tensors."""

import math

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import DType, DTypeLike, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, OutOfRangeError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.interop import from_data
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.view import reshape
from dygrad.sparse._pattern import Pattern, unravel
from dygrad.sparse._tensor import SparseTensor, require_sparse
from dygrad.tensor._algorithms.positions import runs


def _values(op: str, values: object, dtype: DTypeLike | None, place: PlaceLike | None) -> Tensor:
    if not isinstance(values, Tensor):
        return from_data(values, dtype, place)
    return require_tensor(values, op, "values").to(device=place, dtype=dtype)


def _indices(op: str, arg: str, data: object, rank: int, device: Device) -> tuple[Tensor, DType]:
    """An int64 copy, and the dtype that it had."""
    given = from_data(data, None, device)
    if given._numel and not given.dtype.is_integer:
        raise InvalidTypeError(f"{op}: {arg} must be integers, but it is {given.dtype.name}.")
    if given.ndim != rank:
        raise InvalidArgumentError(f"{op}: {arg} must be {rank}-D, but it is {given.shape}.")
    return given.astype(int64), given.dtype if given.dtype is int32 else int64


def _extents(op: str, coordinates: Tensor, sizes: Shape | None) -> Shape:
    """The least sizes that hold the coordinates, which must also lie within `sizes`."""
    if not coordinates._numel:
        return (0,) * coordinates._shape[0]
    if reduction.min(coordinates, None, False) < 0:
        raise OutOfRangeError(f"{op}: an index is negative.")
    extents = tuple(last + 1 for last in reduction.max(coordinates, 1, False).tolist())
    if sizes is not None and any(extent > size for extent, size in zip(extents, sizes, strict=False)):
        raise InvalidArgumentError(
            f"{op}: the indices need sizes of {list(extents)}, but shape has {list(sizes)}."
        )
    return extents


def _made(pattern: Pattern, values: Tensor, stop_gradient: bool) -> Tensor:
    values = values.detach() if stop_gradient else values
    values.stop_gradient = stop_gradient
    return SparseTensor(pattern, values)


@api
def sparse_coo_tensor(
    indices: object,
    values: object,
    shape: Integers | None = None,
    dtype: DTypeLike | None = None,
    place: PlaceLike | None = None,
    stop_gradient: bool = True,
) -> Tensor:
    """A tensor with `values[i]` at the coordinates `indices[:, i]`. Repeated entries add up.

    The default shape is the smallest that fits. Gradients reach `values` only with `stop_gradient=False`.
    """
    op = "sparse_coo_tensor"
    stored = _values(op, values, dtype, place)
    coordinates, index_dtype = _indices(op, "indices", indices, 2, stored._device)
    depth, block = coordinates._shape[0], stored._shape[1:]
    if not depth or coordinates._shape[1:] != stored._shape[:1]:
        raise InvalidArgumentError(
            f"{op}: indices must be [sparse_dim, nnz] and values [nnz, ...], but they are "
            f"{coordinates.shape} and {stored.shape}."
        )
    sizes = parse_shape(_extents(op, coordinates, None) + block if shape is None else shape, op)
    if len(sizes) < depth or sizes[depth:] != block:
        raise InvalidArgumentError(
            f"{op}: shape must be {depth} sizes and then {list(block)}, but it is {list(sizes)}."
        )
    if shape is not None:
        _extents(op, coordinates, sizes)
    return _made(Pattern(list(coordinates), sizes, index_dtype), stored, stop_gradient)


def _csr_shape(starts: Tensor, width: int) -> Shape:
    """A new matrix begins wherever the starts fall."""
    batch = 1 + int(reduction.sum(starts[1:] < starts[:-1], None, False))
    return (batch,) * (batch > 1) + (max(starts._numel // batch - 1, 0), width)


@api
def sparse_csr_tensor(
    crows: object,
    cols: object,
    values: object,
    shape: Integers | None = None,
    dtype: DTypeLike | None = None,
    place: PlaceLike | None = None,
    stop_gradient: bool = True,
) -> Tensor:
    """A matrix whose row i has the entries `crows[i]:crows[i + 1]` of `cols` and `values`.

    For a batch, the three lists of each matrix are joined. Otherwise as `sparse_coo_tensor`.
    """
    op = "sparse_csr_tensor"
    stored = _values(op, values, dtype, place)
    starts, index_dtype = _indices(op, "crows", crows, 1, stored._device)
    columns, _ = _indices(op, "cols", cols, 1, stored._device)
    if stored._shape != columns._shape:
        raise InvalidArgumentError(
            f"{op}: values must be {columns.shape}, like cols, but it is {stored.shape}."
        )
    sizes = parse_shape(
        _csr_shape(starts, *_extents(op, columns[None], None)) if shape is None else shape, op
    )
    if len(sizes) not in (2, 3) or starts._numel != math.prod(sizes[:-2]) * (sizes[-2] + 1):
        raise InvalidArgumentError(
            f"{op}: shape must have 2 or 3 axes, and crows one more number for each matrix than that has "
            f"rows, but they are {list(sizes)} and {starts._numel} numbers."
        )
    _extents(op, columns[None], sizes[-1:])
    starts = reshape(starts, (math.prod(sizes[:-2]), sizes[-2] + 1))
    counts = starts[:, 1:] - starts[:, :-1]
    faults = (starts[:, 0] != 0).any() | (counts < 0).any() | ((starts < 0) | (starts > columns._numel)).any()
    if faults or counts.sum() != columns._numel:
        raise InvalidArgumentError(
            f"{op}: crows must rise from 0 to the number of entries of each matrix, {columns._numel} in all."
        )
    rows = unravel(runs(reshape(counts, (counts._numel,)), columns._numel)[0], sizes[:-1])
    return _made(Pattern([*rows, columns], sizes, index_dtype, is_csr=True), stored, stop_gradient)


@api
def mask_as(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The elements of x at the entries of the sparse `mask`, in its layout."""
    where = require_sparse(mask, "mask_as", "mask")._distinct()
    return where._with(where._sampled(require_tensor(x, "mask_as", "x")))
