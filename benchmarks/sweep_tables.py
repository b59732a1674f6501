"""An entry for each op and function of tests/ops and tests/parity, so a new line there is timed too."""

import re
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

import dygrad
from benchmarks.calls import Bind, Entry, Framework, Input, found_in, is_torch, layer, map_nest, plain
from benchmarks.growth import lengths_in
from dygrad.kernels.core.device import CPU
from tests.ops import table as op_table
from tests.ops.harness import in_dtype
from tests.parity import table as parity_table

MODULES = ("", "nn.functional", "linalg", "fft", "special", "ops.aten")
# These lines of tests/parity compare settings, files and whole models, or run a backward pass themselves.
NOT_CALLS = re.compile(r"(data|devices|framework|loops|models|optimizers):|vision:.*(resnet|models)|.*-grad-")


def _lookup(p: Framework, module: str, name: str) -> Any:
    return reduce(lambda owner, part: getattr(owner, part, None), [*filter(None, module.split(".")), name], p)


def _by_name(function: Any, name: str) -> Bind:
    """PyTorch runs its function of the same name. Whether that does the same is seen from its result.

    Paddle has its turn in tests/parity's lines. Arguments that are not meant for it can corrupt its memory.
    """
    modules = sorted(MODULES, key=lambda module: _lookup(dygrad, module, name) is not function)

    def bind(p: Framework, args: Any, kwargs: Any) -> Callable[[], Any]:
        if p is not dygrad and not is_torch(p):
            raise NotImplementedError(name)
        namesakes = (_lookup(p, module, name.replace("_grad", "_backward")) for module in modules)
        return partial(function if p is dygrad else next(filter(callable, namesakes)), *args, **kwargs)

    return bind


def _input(value: Any, dtype: Any, grad: bool) -> Any:
    """As in both tables, a float64 array takes the dtype and has a gradient, unless it is marked."""
    if value is op_table.DTYPE or value is op_table.DEVICE:
        return dtype if value is op_table.DTYPE else CPU
    array = value.array if isinstance(value, op_table.Constant | parity_table.Fixed) else value
    if not isinstance(array, np.ndarray):
        return value
    if array.dtype != np.float64:
        return Input(array, array.dtype.name, False)
    is_float = dtype.is_floating_point
    grad = grad and array is value and (is_float or dtype.is_complex)
    return Input(array if is_float else in_dtype(array, dtype), dtype.name, grad)


def _entry(bind: Bind, inputs: Any, dtype: Any, grad: bool) -> Entry:
    return Entry(bind, partial(map_nest, partial(_input, dtype=dtype, grad=grad), inputs), grows=True)


def _ordinary(sample: Any) -> tuple[bool, ...]:
    arrays = [getattr(item, "array", item) for item in found_in(sample.args, np.ndarray | op_table.Constant)]
    if not arrays:
        return (bool(lengths_in(sample.args)),)
    is_finite = all(array.size and np.isfinite(array).all() for array in arrays)
    is_varied = all(np.unique(array).size == array.size for array in arrays if array.dtype == np.float64)
    return is_finite, sample.only is None, sample.gradient, is_varied, any(x.ndim > 1 for x in arrays)


def _op_entries() -> Iterator[tuple[str, Entry]]:
    for case in op_table.load():
        sample = max(case.samples, key=_ordinary)
        dtypes = sample.only or case.dtypes
        dtype = next((dtype for dtype in (dygrad.float32, dygrad.complex64) if dtype in dtypes), dtypes[0])
        bind = _by_name(case.function, re.sub(r"^(api|complex|linalg)\.", "", case.name))
        is_forward = not case.is_op or (bool(case.function.outputs) and not case.function.training)
        grad = case.order > 0 and sample.gradient and is_forward
        yield "op." * case.is_op + case.name, _entry(bind, [sample.args, sample.kwargs], dtype, grad)


def _parity_entries() -> Iterator[tuple[str, Entry]]:
    seen = set()
    for case in parity_table.load():
        label = case.name.partition("-")[2]
        key = case.function.__code__, label  # Of the same call with other arguments, the first is timed.
        if case.inputs and not case.differs and not NOT_CALLS.match(case.name) and key not in seen:
            seen.add(key)
            bind = layer(case.function, case.call, case.training) if case.is_layer else plain(case.function)
            yield case.name, _entry(bind, case.inputs, getattr(dygrad, case.dtype), case.gradient)


def load() -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for name, entry in [*_op_entries(), *_parity_entries()]:
        while name in entries:
            name += "'"
        entries[name] = entry
    return entries
