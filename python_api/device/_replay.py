"""Runs one sample on the CPU and on a device, in the same layout, and compares all that it could change."""

from __future__ import annotations

from typing import Any

import numpy as np

from dygrad.device._samples import Array, Exact, Sample, in_dtype
from dygrad.kernels.core.device import CPU, Device
from dygrad.kernels.core.dtype import DType, as_dtype, float64
from dygrad.kernels.core.errors import DygradError
from dygrad.kernels.core.nesting import map_leaves
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.dispatch.op import OPS, Op
from dygrad.kernels.ops.view import subscript, transpose

LAYOUTS = ("contiguous", "transposed", "reversed with gaps")

_TOLERANCES = {"float16": 2.0**-9, "bfloat16": 2.0**-6, "float32": 2.0**-17, "float64": 2.0**-44}
_TOLERANCES |= {"complex64": _TOLERANCES["float32"], "complex128": _TOLERANCES["float64"]}


class Mismatch(Exception):
    """The device's answer is wrong."""


def describe(sample: Sample) -> str:
    def brief(value: object) -> str:
        if isinstance(value, Exact):
            return f"{value.array.dtype}{list(value.array.shape)}"
        if isinstance(value, np.ndarray):
            return f"{'array' if value.dtype == np.float64 else value.dtype}{list(value.shape)}"
        if isinstance(value, list | tuple):
            return f"({', '.join(map(brief, value))})"
        return "device" if isinstance(value, Device) else "dtype" if value is float64 else repr(value)

    return brief(sample)


class Arguments:
    """A sample as tensors. Making and reading them takes no kernel, so a fault is blamed on the right op."""

    def __init__(self, sample: Sample, dtype: DType, layout: str, device: Device) -> None:
        self.dtype, self.layout, self.device = dtype, layout, device
        self._memories: list[Tensor] = []
        self.values = map_leaves(self._convert, sample)

    def _convert(self, value: object) -> object:
        if isinstance(value, Exact):
            return self._tensor(value.array)
        if isinstance(value, np.ndarray):
            return self._tensor(in_dtype(value, self.dtype) if value.dtype == np.float64 else value)
        return self.dtype if value is float64 else self.device if value is CPU else value

    def _tensor(self, array: Array) -> Tensor:
        if self.layout == "contiguous":
            return self._upload(array)
        if self.layout == "transposed":
            return transpose(self._upload(array.T), tuple(reversed(range(array.ndim))))
        memory = np.full([2, *[2 * size + 1 for size in array.shape]], 77).astype(array.dtype)
        key: tuple[Any, ...] = (1, *[slice(2 * size - 1, 0, -2) for size in array.shape])
        memory[key] = array
        return subscript(self._upload(memory), key)

    def _upload(self, array: Array) -> Tensor:
        self._memories.append(from_numpy(array, None, self.device))
        return self._memories[-1]

    def memories(self) -> list[Array]:
        """The buffers under the arguments, with the gaps that a stray write would land in."""
        return [memory.numpy() for memory in self._memories]


def _outcome(op: Op, arguments: Arguments) -> list[tuple[str, Array]]:
    result = op(*arguments.values)
    outputs = [item for item in (result if type(result) is tuple else [result]) if item is not None]
    fresh = [item.numpy() for item in outputs if not any(item is value for value in arguments.values)]
    return [("the result", x) for x in fresh] + [("an argument's memory", x) for x in arguments.memories()]


def compare(op: Op, sample: Sample, dtype: DType, layout: str, device: Device) -> bool:
    """Raise Mismatch if the device differs. False if the sample does not apply to this dtype or device."""
    kept = [item.array for item in sample if isinstance(item, Exact)]
    kept += [item for item in sample if isinstance(item, np.ndarray) and item.dtype != np.float64]
    if not all(OPS["copy"].has_kernel(device, as_dtype(array.dtype)) for array in kept):
        return False
    try:
        expected = _outcome(op, Arguments(sample, dtype, layout, CPU))
    except DygradError:
        return False
    found = _outcome(op, Arguments(sample, dtype, layout, device))
    for (what, actual), (_, wanted) in zip(found, expected, strict=True):
        require_close(actual, wanted, what)
    return True


def require_close(actual: Array, expected: Array, what: str) -> None:
    tolerance = _TOLERANCES.get(expected.dtype.name)
    if tolerance is None:
        agrees = (
            actual.view(np.uint8) == expected.view(np.uint8) if expected.dtype == bool else actual == expected
        )
    else:
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        actual, expected = actual.astype(wide), expected.astype(wide)
        # A result that cancels to near zero keeps the rounding error of terms the size of its neighbours.
        sizes = np.abs(expected[np.isfinite(expected)])
        typical = max(float(np.median(sizes)), 1.0) if sizes.size else 1.0
        agrees = np.isclose(actual, expected, tolerance, tolerance * min(typical, 1e3), equal_nan=True)
    if not agrees.all():
        at = tuple(np.argwhere(~agrees)[0].tolist())
        raise Mismatch(f"{what} at {list(at)} is {actual[at]}, and should be {expected[at]}")
