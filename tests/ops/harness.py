"""Turns a sample into tensors of one dtype and layout, and compares results with the reference."""

import itertools
import re
import warnings
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pytest

from dygrad.kernels.core.device import CPU, as_device
from dygrad.kernels.core.dtype import (
    DType,
    as_dtype,
    bfloat16,
    bool_,
    float16,
    float32,
    float64,
    int64,
    uint8,
)
from dygrad.kernels.core.errors import NotFoundError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.devices.plugin import PRIMITIVES
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops import view
from tests.ops import table

HALVES = (float16, bfloat16)
EPSILON = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-52}
EPSILON |= {"complex64": EPSILON["float32"], "complex128": EPSILON["float64"]}
STRIDED = ("transposed", "stepped", "negative", "offset", "mixed")
MIXED = ("contiguous", "stepped", "transposed", "negative")


def for_each_case(condition=lambda case: True):
    return pytest.mark.parametrize("case", [c for c in table.load() if condition(c)], ids=lambda c: c.name)


def map_nest(convert, value):
    if isinstance(value, dict):
        return {key: map_nest(convert, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map_nest(convert, item) for item in value)
    return convert(value)


def flatten(value):
    items = []
    map_nest(items.append, value)
    return items


def is_variable(value):
    return isinstance(value, np.ndarray) and value.dtype == np.float64


def takes_dtype(value):
    return is_variable(value) or isinstance(value, table.Constant) or value is table.DTYPE


def in_dtype(array, dtype):
    """The values that stand for a float64 array in `dtype`."""
    if dtype.is_floating_point:
        with np.errstate(over="ignore"):
            return array.astype(dtype.numpy)
    if dtype.is_complex:
        return np.asarray(array + 0.5j * np.flip(array)).astype(dtype.numpy)
    if dtype is bool_:
        return np.asarray(array > 0)
    array = np.nan_to_num(array, posinf=100, neginf=-100)
    if not np.array_equal(array, np.round(array)):
        array = np.sign(array) * np.ceil(3 * np.abs(array))
    limit = min(np.iinfo(dtype.numpy).max, 2**62)
    return np.asarray(np.clip(np.abs(array) if dtype is uint8 else array, -limit, limit)).astype(dtype.numpy)


def widened(array):
    is_float = array.dtype.kind == "f" or array.dtype.name == "bfloat16"
    return array.astype(np.float64 if is_float else np.complex128 if array.dtype.kind == "c" else array.dtype)


def strided_tensor(array, layout, device):
    """A tensor equal to `array`. The memory between its elements holds values that spoil a stray read."""

    def padding(shape):
        return np.full(shape, 77 if array.dtype.kind in "biu" else np.nan).astype(array.dtype)

    if layout == "offset":
        memory = from_numpy(np.concatenate([padding(1), array.ravel(), padding(1)]), None, device)
        return view.reshape(view.subscript(memory, (slice(1, -1),)), array.shape)
    if layout == "contiguous" or array.ndim == 0:
        return from_numpy(array, None, device)
    if layout == "transposed":
        return view.transpose(from_numpy(array.T.copy(), None, device), tuple(reversed(range(array.ndim))))
    key = (slice(1, None, 2) if layout == "stepped" else slice(None, None, -1),) * array.ndim
    spread = layout == "stepped"
    memory = padding([2 * size + 1 for size in array.shape] if spread else array.shape)
    memory[key] = array
    return view.subscript(from_numpy(memory, None, device), key)


def is_optional_for_plugins(failure):
    """Whether this is the refusal of a complex dtype, or of an op that only a library computes."""
    found = isinstance(failure, NotFoundError) and re.search(r"(\w+) has no kernel for (\w+)", str(failure))
    if not found or found[1] not in OPS:
        return False
    op, dtype = OPS[found[1]], as_dtype(found[2])
    return dtype.is_complex or (dtype in op.dtypes and op.name not in PRIMITIVES)


class Call:
    """One sample of a case, in one dtype and layout, on one device."""

    def __init__(self, case, sample, dtype, device):
        self.case, self.sample, self.dtype, self.layout = case, sample, dtype, "contiguous"
        self.device = as_device(device)
        self.items = flatten([sample.args, sample.kwargs])

    def __str__(self):
        def brief(value):
            value = value.array if isinstance(value, table.Constant) else value
            is_array = isinstance(value, np.ndarray)
            return table.Placeholder(f"{value.dtype}{list(value.shape)}") if is_array else value

        args, kwargs = map_nest(brief, [self.sample.args, self.sample.kwargs])
        listed = ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())])
        return f"{self.case.name}({listed}) in {self.dtype.name}, {self.layout}, on {self.device.name}"

    @contextmanager
    def labelled(self):
        """Put the sample into any failure, since one test loops over many."""
        __tracebackhide__ = True
        try:
            yield self
        except Exception as failure:
            if not (self.device.place.is_custom_place() and is_optional_for_plugins(failure)):
                raise AssertionError(f"{self}: {failure}") from failure

    def _arguments(self, items):
        """The sample's (args, kwargs), with these items in place of its own."""
        remaining = iter(items)
        return map_nest(lambda _: next(remaining), [self.sample.args, self.sample.kwargs])

    @cached_property
    def _values(self):
        """The items, with each array in the dtype that it is passed in."""
        return [
            in_dtype(item.array if isinstance(item, table.Constant) else item, self.dtype)
            if takes_dtype(item) and item is not table.DTYPE
            else item
            for item in self.items
        ]

    def _tensor(self, value, layout):
        if isinstance(value, np.ndarray):
            return strided_tensor(value, layout, self.device)
        return self.dtype if value is table.DTYPE else self.device if value is table.DEVICE else value

    def _array(self, value):
        if isinstance(value, np.ndarray):
            return widened(value)
        if value is table.DTYPE:
            return widened(np.zeros(0, self.dtype.numpy)).dtype
        return CPU if value is table.DEVICE else value

    def tensors(self):
        """The function's arguments, as (args, kwargs)."""
        layouts = itertools.cycle(MIXED if self.layout == "mixed" else [self.layout])
        return self._arguments(map(self._tensor, self._values, layouts))

    def variables(self):
        return [item for item in self.items if is_variable(item)]

    def apply(self, variables, function=None):
        """Call with these tensors in place of the sample's float64 arrays."""
        given = iter(variables)
        args, kwargs = self._arguments(
            next(given) if is_variable(item) else self._tensor(value, self.layout)
            for item, value in zip(self.items, self._values, strict=True)
        )
        return (function or self.case.function)(*args, **kwargs)

    @cached_property
    def reference(self):
        """The expected outputs, and the arrays as the reference left them."""
        arrays = [self._array(value) for value in self._values]
        args, kwargs = self._arguments(arrays)
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = self.case.reference(*args, **kwargs)
        outputs = [np.asarray(item) for item in flatten(result) if item is not None]
        return outputs, [array for array in arrays if isinstance(array, np.ndarray)]

    def result_dtypes(self, expected):
        result = self.case.result
        if result is not None:
            result = result(self.dtype) if callable(result) else result
            return list(result) if isinstance(result, (list, tuple)) else [result] * len(expected)
        named = [item for item in self.items if isinstance(item, DType)]
        named += [as_dtype(item) for item in self.items if isinstance(item, str) and item in EPSILON]
        given = [as_dtype(item.dtype) for item in self.items if isinstance(item, np.ndarray)]
        tested = [self.dtype] if any(map(takes_dtype, self.items)) else given
        candidates = [*named, *tested, float32]
        by_reference = {
            "float64": next(dtype for dtype in candidates if dtype.is_floating_point),
            "complex128": next((dtype for dtype in candidates if dtype.is_complex), None),
            "uint64": int64,
        }
        return [by_reference.get(array.dtype.name) or as_dtype(array.dtype) for array in expected]

    def assert_close(self, tensor, expected, what, rounds_once):
        """A kernel rounds a half type once. A function of several ops may round a few times."""
        actual = widened(tensor.numpy())
        assert actual.shape == expected.shape, f"{what} has shape {actual.shape}, not {expected.shape}"
        if (actual == expected).all():
            return
        assert tensor.dtype.name in EPSILON, f"{what} is\n{actual}\nand not\n{expected}"
        epsilon = EPSILON[tensor.dtype.name]
        if tensor.dtype in HALVES:
            rtol, atol = (epsilon, 8 * EPSILON["float32"]) if rounds_once else (3 * epsilon, 2 * epsilon)
        else:
            rtol = atol = 8 * epsilon
        # Rounding the reference also gives it the dtype's overflow to infinity.
        with np.errstate(over="ignore", invalid="ignore"):
            expected = widened(expected.astype(tensor.dtype.numpy))
            if (np.abs(actual - expected) < rtol * np.abs(actual) + atol).all():
                return
        # A result that cancels to near zero keeps the rounding error of terms the size of its neighbours.
        finite = np.abs(expected[np.isfinite(expected)])
        typical = max(1.0, float(np.median(finite))) if finite.size else 1.0
        rtol, atol = rtol * self.case.tolerance, atol * typical * self.case.tolerance
        np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=what)

    def determined(self, outputs):
        """What every device must agree on. The CPU has NumPy's signs too."""
        return outputs if self.device is CPU or not self.case.invariants else self.case.invariants(*outputs)

    def check_values(self, function=None):
        """Check the outputs' values, dtypes and device, and that only a procedure changes its inputs."""
        expected, expected_inputs = self.reference
        args, kwargs = self.tensors()
        inputs = tensors_in([args, kwargs])
        before = [tensor.numpy().tobytes() for tensor in inputs]
        outputs = tensors_in((function or self.case.function)(*args, **kwargs))
        is_procedure = self.case.is_op and not self.case.function.outputs
        outputs = [] if is_procedure else outputs
        rounds_once = self.case.is_op and function is None
        assert len(outputs) == len(expected), f"{len(outputs)} outputs, not {len(expected)}"
        for i, (output, dtype) in enumerate(zip(outputs, self.result_dtypes(expected), strict=True)):
            assert output.dtype is dtype, f"output {i} is {output.dtype.name}, not {dtype.name}"
            assert output._device is self.device, f"output {i} is on {output._device.name}"
        for i, (output, array) in enumerate(zip(self.determined(outputs), self.determined(expected))):
            self.assert_close(output, array, f"output {i}", rounds_once)
        for i, (tensor, old, array) in enumerate(zip(inputs, before, expected_inputs, strict=True)):
            if is_procedure:
                self.assert_close(tensor, array, f"input {i} after the call", rounds_once)
            else:
                assert tensor.numpy().tobytes() == old, f"input {i} was changed"


def tensors_in(value):
    return [item for item in flatten(value) if isinstance(item, Tensor)]


def calls(case, device, layouts=("contiguous",), dtypes=None):
    """Each sample in each of its dtypes. One with no float64 array has nothing to vary, and runs once."""
    for sample in case.samples:
        own = [dtype for dtype in case.dtypes if sample.only is None or dtype in sample.only]
        if not any(map(takes_dtype, flatten([sample.args, sample.kwargs]))):
            own = [float64]
        for dtype in own:
            if dtypes is None or dtype in dtypes:
                call = Call(case, sample, dtype, device)
                for layout in layouts:
                    call.layout = layout  # One object serves all layouts, so the reference runs once.
                    yield call


def inplace_form(case):
    """The op's `inplace`, or the function's namesake with a trailing underscore, or None."""
    if case.is_op:
        return case.function.inplace if case.function.outputs else None
    namespace = getattr(getattr(case.function, "__wrapped__", case.function), "__globals__", {})
    return namespace.get(case.function.__name__ + "_")


def fits_in_place(call):
    """Whether the only result has the shape and dtype of the first argument."""
    args, kwargs = call.tensors()
    result = call.case.function(*args, **kwargs)
    if not (args and isinstance(args[0], Tensor) and isinstance(result, Tensor)):
        return False
    return result.shape == args[0].shape and result.dtype is args[0].dtype
