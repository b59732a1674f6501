"""Forward checks of every line in the table. They run in both builds."""

import dataclasses
import re
from functools import partial

import numpy as np
import pytest

from dygrad.kernels.core.dtype import ALL, float32
from dygrad.kernels.core.errors import DygradError
from dygrad.kernels.core.layout import parse_axes
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.dispatch.reduction import Reduction
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.view import broadcast
from tests.ops import table
from tests.ops.harness import (
    HALVES,
    STRIDED,
    Call,
    calls,
    fits_in_place,
    flatten,
    for_each_case,
    inplace_form,
    map_nest,
    tensors_in,
)


def test_every_op_has_samples():
    covered = {case.function.name for case in table.load() if case.is_op}
    assert sorted(set(OPS) - covered) == [], "these ops need a line in tests/ops/"


@for_each_case()
def test_contiguous(case, device):
    for call in calls(case, device):
        with call.labelled():
            call.check_values()


@for_each_case()
def test_strided(case, device):
    for call in calls(case, device, STRIDED):
        with call.labelled():
            call.check_values()


def emptied(sample, axis):
    """The sample with one axis cut to nothing, in every array that matches the first one's size there."""
    arrays = [item for item in flatten(sample.args) if isinstance(item, np.ndarray)]
    if not arrays or arrays[0].ndim == 0:
        return None

    def cut(value):
        if isinstance(value, table.Constant):
            return table.Constant(cut(value.array))
        if isinstance(value, np.ndarray) and value.ndim and value.shape[axis] == arrays[0].shape[axis]:
            return np.take(value, [], axis)
        return value

    return dataclasses.replace(sample, args=map_nest(cut, sample.args), kwargs=map_nest(cut, sample.kwargs))


@for_each_case()
def test_emptied_samples_give_the_reference_or_a_typed_error(case, device):
    samples = [cut for sample in case.samples for axis in (0, -1) if (cut := emptied(sample, axis))]
    dtypes = [float32] if float32 in case.dtypes else case.dtypes[:1]
    for call in calls(dataclasses.replace(case, samples=samples), device, dtypes=dtypes):
        with call.labelled():
            args, kwargs = call.tensors()
            try:
                case.function(*args, **kwargs)
                if call.device.backend is not None:
                    call.device.backend.synchronize()
                _ = call.reference
            except DygradError:
                continue
            except (ValueError, IndexError, ZeroDivisionError):
                # NumPy refuses some empty input that has an answer. The function itself must not raise these.
                case.function(*args, **kwargs)
                continue
            call.check_values()


def run_composite(op, *args):
    """Call the composite as the dispatcher does, which also gives its results their shapes and dtypes."""
    if not op.outputs:
        return op.composite(*args)
    kernel_results = tensors_in(op(*args))
    if isinstance(op, Reduction):
        args = args[0], parse_axes(args[1], args[0].ndim, op.name), args[2]
    pairs = zip(tensors_in(op.composite(*args)), kernel_results, strict=True)
    return [cast(broadcast(result, like._shape), like.dtype) for result, like in pairs]


@for_each_case(lambda case: case.is_op and case.function.composite is not None)
def test_composite_agrees_with_the_kernel_and_the_reference(case, device):
    for call in calls(case, device, dtypes=[dtype for dtype in ALL if dtype not in HALVES]):
        with call.labelled():
            call.check_values(partial(run_composite, case.function))


@for_each_case(inplace_form)
def test_inplace(case, device):
    for call in calls(case, device, ("contiguous", "stepped")):
        with call.labelled():
            if not fits_in_place(call):
                continue
            args, kwargs = call.tensors()
            others = tensors_in([args[1:], kwargs])
            before = [tensor.numpy().tobytes() for tensor in others]
            assert inplace_form(case)(*args, **kwargs) is args[0]
            call.assert_close(args[0], call.reference[0][0], "the target", case.is_op)
            assert [tensor.numpy().tobytes() for tensor in others] == before, "another input was changed"


@for_each_case(lambda case: case.errors)
def test_errors(case, device):
    for error in case.errors:
        dtypes = error.sample.only or case.dtypes
        call = Call(case, error.sample, float32 if float32 in dtypes else dtypes[0], device)
        with call.labelled():
            args, kwargs = call.tensors()
            inputs = tensors_in([args, kwargs])
            before = [tensor.numpy().tobytes() for tensor in inputs]
            match = error.match
            with pytest.raises(error.kind) as raised:
                case.function(*args, **kwargs)
                if call.device.backend is not None:
                    # A device may report an error when it is next waited for. A bad index then names the
                    # primitive that met it.
                    match = "out of range" if issubclass(error.kind, LookupError) else match
                    call.device.backend.synchronize()
                raise AssertionError(f"no {error.kind.__name__} was raised")
            assert isinstance(raised.value, DygradError), f"{raised.value!r} is not a dygrad error"
            assert re.search(match, str(raised.value)), f"{match!r} is not in {raised.value}"
            assert [tensor.numpy().tobytes() for tensor in inputs] == before, (
                "a failed call changed its input"
            )
