"""While a model is traced for export, an op that ONNX lacks runs as its composite."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from dygrad._binding.operands import in_dtype
from dygrad._capture.recording import untraced
from dygrad._capture.size import Size
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import DType, float32, int64
from dygrad.kernels.core.modes import TRACER, Mode, current_tracer, swap_mode
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.dispatch.write import InPlace, update
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.copy import clone, full
from dygrad.kernels.ops.math import maximum
from dygrad.kernels.ops.view import broadcast
from dygrad.onnx._export.table import TABLE


def common_dtype(op: Elementwise, operands: Sequence[Any], result: DType) -> DType:
    """That in which an elementwise op computes."""
    if op.result is None:
        return result
    with untraced():
        common: Any = full((), False, "bool", CPU)
        for x in operands:
            x = full((1,) * min(x.ndim, 1), 0, x.dtype, CPU) if isinstance(x, Tensor) else x
            x = x.sample if isinstance(x, Size) else x
            common = maximum(common, type(x)(0) if type(x) is int else x)
    dtype: DType = common.dtype
    if dtype not in op.dtypes:
        return float32
    return int64 if dtype.is_integer and not all(isinstance(x, Tensor) for x in operands) else dtype


def _as_composite(op: Op, args: tuple[Any, ...], results: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    if isinstance(op, Elementwise):
        dtype = common_dtype(op, args, results[0].dtype)
        args = tuple(
            x if name.endswith("bool") or type(x) in (int, float) else _as_tensor(x, dtype, results[0])
            for name, x in zip(op.operands, args)
        )
    assert op.composite is not None
    made = op.composite(*[widen(x) if isinstance(x, Tensor) else x for x in args])
    made = [made] if isinstance(made, Tensor) else made
    return tuple(clone(_fitted(new, old)) for new, old in zip(made, results, strict=True))


def _as_tensor(x: Any, dtype: DType, like: Tensor) -> Tensor:
    return in_dtype(x, dtype) if isinstance(x, Tensor) else full((), x, dtype, like._device)


def _fitted(new: Tensor, old: Tensor) -> Tensor:
    with untraced():  # A step whose shape is read stays in the program.
        is_whole = new._shape == old._shape
    return in_dtype(new if is_whole else broadcast(new, old.shape), old.dtype)


class _Expansion(Mode):
    def __init__(self, opset: int) -> None:
        self.opset = opset

    def __call__(self, op: Op, args: tuple[Any, ...]) -> Any:
        if isinstance(op, InPlace) and op.op.name not in TABLE and current_tracer() is not None:
            with expanding_composites(self.opset):
                return update(op.name, op.op, args, {})
        result = op(*args)  # For its checks and dtypes. If nothing uses its step, that is dropped.
        is_direct = op.name in TABLE and TABLE[op.name].since <= self.opset
        if is_direct or op.composite is None or current_tracer() is None:
            return result
        results = result if type(result) is tuple else (result,)
        if any(isinstance(x, Tensor) and x.dtype.is_complex for x in (*args, *results)):
            return result
        with expanding_composites(self.opset):
            made = _as_composite(op, args, results)
        return made if type(result) is tuple else made[0]


def expanding_composites(opset: int) -> Swapped:
    """A block in which the tracer gets an op that ONNX lacks as its composite."""
    return Swapped((partial(swap_mode, TRACER + 1), _Expansion(opset)))
