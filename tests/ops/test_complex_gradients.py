"""Derivatives of the lines of the table that take or give complex numbers."""

from functools import partial

import pytest

import dygrad
from dygrad.kernels.core.dtype import complex128, float64
from dygrad.kernels.ops.complex import complex_dtype
from tests.ops.harness import calls, for_each_case, in_dtype, tensors_in

pytestmark = pytest.mark.training


def inexact_outputs(call, variables):
    return [x for x in tensors_in(call.apply(variables)) if x.dtype in (float64, complex128)]


def has_complex_gradient(case):
    is_constant = case.is_op and (case.function.constant or not case.function.outputs)
    return case.order and not is_constant and (complex128 in case.dtypes or case.result is complex_dtype)


@for_each_case(has_complex_gradient)
def test_complex_derivatives(case, device):
    check = dygrad.testing.gradgradcheck if case.order == 2 else dygrad.testing.gradcheck
    for call in calls(
        case, device, dtypes=[complex128, float64] if case.result is complex_dtype else [complex128]
    ):
        arrays = [in_dtype(x, call.dtype) for x in call.variables()]
        with call.labelled():
            leaves = [dygrad.to_tensor(x, place=call.device.place, stop_gradient=False) for x in arrays]
            if call.sample.gradient and leaves and inexact_outputs(call, leaves):
                check(partial(inexact_outputs, call), [leaves], rtol=1e-6, atol=1e-7)
