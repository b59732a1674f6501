"""Ops that make tensors from numbers and sizes."""

import math
from typing import Any, Literal

import dygrad
from dygrad._capture.known import Known
from dygrad._capture.table import Metadata, Number, Numbers, Unconverted
from dygrad._paddle_programs.ops.table import maps, scalar
from dygrad.kernels.core.dtype import DType, bool_, float32, int32, int64
from dygrad.kernels.core.tensor import Tensor


@maps("full", "full_with_tensor")
def full(value: Unconverted, shape: Numbers, *, dtype: DType) -> Tensor:
    number = scalar(value)
    if isinstance(number, Tensor):
        return dygrad.broadcast_to(number.reshape([]).astype(dtype), shape)
    if type(number) is float and (dtype.is_integer or dtype is bool_):
        # A float cannot hold the largest int64, which ends a slice.
        number = bool(number) if dtype is bool_ else min(int(number), dygrad.iinfo(dtype).max)
    return dygrad.full(shape, number, dtype)


@maps("full_like")
def full_like(x: Metadata, value: Unconverted, *, dtype: DType | None = None) -> Tensor:
    return full(value, x.shape, dtype=dtype or x.dtype)


@maps("full_batch_size_like")
def full_for_batch(
    x: Metadata, *, value: float, shape: list[int], dtype: DType, input_dim_idx: int, output_dim_idx: int
) -> Tensor:
    sizes = list(shape)
    sizes[output_dim_idx] = x.shape[input_dim_idx]
    return full(value, sizes, dtype=dtype)


@maps("full_int_array")
def integers(*, value: list[int], dtype: DType) -> Tensor:
    return dygrad.to_tensor(value, dtype)


@maps("assign_value")
def literal(target: Metadata = None, *, values: list[Any], shape: list[int], dtype: DType) -> Tensor:
    return dygrad.to_tensor(values, dtype).reshape(shape)


@maps("shape")
def shape_of(x: Metadata) -> Known:
    return Known([len(x.shape)], int32, list(x.shape))


@maps("shape64")
def wide_shape_of(x: Metadata) -> Known:
    return Known([len(x.shape)], int64, list(x.shape))


@maps("numel")
def numel(x: Metadata) -> Known:
    return Known([], int64, [math.prod(x.shape)])


@maps("arange")
def arange(start: Unconverted, end: Number, step: Number, *, dtype: DType | None = None) -> Tensor:
    return dygrad.arange(scalar(start), end, step, dtype or start.dtype)


@maps("linspace")
def linspace(start: Number, stop: Number, count: Number, *, dtype: DType) -> Tensor:
    return dygrad.linspace(start, stop, count, dtype)


@maps("eye")
def eye(num_rows: Number, num_columns: Number = -1, *, dtype: DType) -> Tensor:
    rows, columns = (int(n) if type(n) is float else n for n in (num_rows, num_columns))
    return dygrad.eye(rows, None if type(columns) is int and columns == -1 else columns, dtype)


@maps("gaussian", is_random=True)
def gaussian(
    shape: Numbers, *, mean: float = 0, std: float = 1, seed: Literal[0] = 0, dtype: DType = float32
) -> Tensor:
    return dygrad.randn(shape, dtype) * std + mean


@maps("uniform", is_random=True)
def uniform(
    shape: Numbers, min: Number, max: Number, *, seed: Literal[0] = 0, dtype: DType = float32
) -> Tensor:
    return dygrad.uniform(shape, dtype, min, max)
