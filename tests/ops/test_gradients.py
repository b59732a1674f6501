"""Derivatives of every line in the table, checked with dygrad.testing."""

from functools import partial

import numpy as np
import pytest

import dygrad
from dygrad._variant import INFERENCE_ONLY
from dygrad.kernels.core.dtype import FLOATS, float32, float64
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.dispatch.write import overlaps_itself
from dygrad.kernels.ops import view
from dygrad.kernels.ops.complex import complex_dtype
from tests.ops.harness import (
    Call,
    calls,
    fits_in_place,
    for_each_case,
    in_dtype,
    inplace_form,
    strided_tensor,
    tensors_in,
)
from tests.ops.table import has_reference

pytestmark = pytest.mark.training

TIGHT = {"rtol": 1e-6, "atol": 1e-7}


def has_gradient(case, order=1):
    """Ops that no_rule declares constant, and procedures, need no second reason in the table."""
    if INFERENCE_ONLY or case.order < order or float64 not in case.dtypes:
        return False
    if case.result is complex_dtype:  # test_complex_gradients.py has those
        return False
    return not case.is_op or (case.function.outputs and not case.function.constant)


def float_outputs(call, variables, function=None):
    return [x for x in tensors_in(call.apply(variables, function)) if x.dtype is call.dtype]


def leaves(call):
    return [dygrad.to_tensor(x, call.dtype, call.device.place, stop_gradient=False) for x in call.variables()]


def differentiable_calls(case, device):
    """The float64 calls at which the function has a derivative."""

    def has_outputs(call):
        with call.labelled():
            return bool(float_outputs(call, leaves(call)))
        return True  # a plug-in may lack the op, and each test then passes over the call

    found = [
        call
        for call in calls(case, device, dtypes=[float64])
        if call.sample.gradient
        and call.variables()
        and all(np.isfinite(array).all() for array in call.variables())
        and has_outputs(call)
    ]
    assert found, f"no sample of {case.name} can be differentiated: add one, or gradient=False and why="
    return found


def test_every_op_has_a_rule_a_composite_or_a_reason():
    from dygrad.eager.rule import REASONS

    missing = [
        name
        for name, op in OPS.items()
        if op.outputs and op.rule is None and op.composite is None and not REASONS.get(name)
    ]
    assert missing == [], "these ops need rule(), joint_rule() or no_rule() in eager/rules/"


@for_each_case(has_gradient)
def test_first_derivatives(case, device):
    for call in differentiable_calls(case, device):
        with call.labelled():
            dygrad.testing.gradcheck(partial(float_outputs, call), [leaves(call)], **TIGHT)


@for_each_case(partial(has_gradient, order=2))
def test_second_derivatives(case, device):
    for call in differentiable_calls(case, device):
        with call.labelled():
            dygrad.testing.gradgradcheck(partial(float_outputs, call), [leaves(call)], **TIGHT)


@for_each_case(has_gradient)
def test_narrow_dtypes_agree_with_float64(case, device):
    def function(call, variables):
        return float_outputs(Call(case, call.sample, variables[0].dtype, device), variables)

    for call in differentiable_calls(case, device):
        test = dygrad.testing.OpTest()
        test.function, test.inputs = partial(function, call), {"variables": call.variables()}
        test.dtypes = [
            dtype for dtype in filter(has_reference, call.sample.only or case.dtypes) if dtype in FLOATS
        ]
        test.devices = [device]
        with call.labelled():
            test.check_grad()


def gradients(call, layout, seed_layout):
    """Gradients for seeds that are constant along the last axis, so that a stride of 0 can hold them."""
    variables = [
        strided_tensor(in_dtype(x, call.dtype), layout, call.device).detach() for x in call.variables()
    ]
    for variable in variables:
        variable.stop_gradient = False
    outputs = [output for output in float_outputs(call, variables) if not output.stop_gradient]
    seeds, rng = [], np.random.default_rng(0)
    for output in outputs:
        column = in_dtype(rng.uniform(0.5, 1.5, output.shape[:-1] + [1] * min(output.ndim, 1)), call.dtype)
        if seed_layout == "broadcast":
            seeds.append(view.broadcast(strided_tensor(column, "contiguous", call.device), output._shape))
        else:
            seeds.append(
                strided_tensor(np.broadcast_to(column, output.shape).copy(), seed_layout, call.device)
            )
    found = dygrad.grad(outputs, variables, seeds, allow_unused=True) if outputs else []
    return [g if isinstance(g, dygrad.Tensor) else g.to_dense() for g in found if g is not None]


@for_each_case(has_gradient)
def test_gradients_do_not_depend_on_layout(case, device):
    layouts = [("contiguous", "broadcast"), ("transposed", "stepped"), ("stepped", "negative")]
    for wide in differentiable_calls(case, device):
        call = Call(
            case, wide.sample, float32 if float32 in (wide.sample.only or case.dtypes) else float64, device
        )
        with call.labelled():
            expected = [gradient.numpy() for gradient in gradients(call, "contiguous", "contiguous")]
            for layout, seed_layout in [*layouts, ("negative", "transposed")]:
                for gradient, array in zip(gradients(call, layout, seed_layout), expected, strict=True):
                    what = f"a gradient for {layout} inputs and a {seed_layout} seed"
                    call.assert_close(gradient, array, what, rounds_once=False)


@for_each_case(has_gradient)
def test_gradients_are_the_same_after_writes_and_under_recompute(case, device):
    def gradients_of(call, run):
        variables = leaves(call)
        outputs = [y for y in run(partial(float_outputs, call), variables) if not y.stop_gradient]
        seeds = [dygrad.arange(y.size).reshape(y.shape).to(y.place, y.dtype) for y in outputs]
        found = dygrad.grad(outputs, variables, seeds, allow_unused=True) if outputs else []
        return [g if isinstance(g, dygrad.Tensor) else g.to_dense() for g in found if g is not None]

    def then_overwrite(function, variables):
        outputs = function(variables)
        for tensor in variables + outputs:
            if not overlaps_itself(tensor):
                tensor.detach().fill_(np.nan)
        return outputs

    for call in differentiable_calls(case, device):
        with call.labelled():
            dygrad.seed(0)
            expected = gradients_of(call, lambda function, variables: function(variables))
            for run in then_overwrite, dygrad.autograd.recompute:
                dygrad.seed(0)
                for gradient, wanted in zip(gradients_of(call, run), expected, strict=True):
                    call.assert_close(gradient, wanted.numpy(), run.__name__, rounds_once=False)


@for_each_case(lambda case: has_gradient(case) and inplace_form(case))
def test_inplace_derivatives(case, device):
    def write_into_a_view(call, variables):
        bases = []

        def function(target, *args, **kwargs):
            bases.append(dygrad.stack([target, target]))
            return inplace_form(case)(bases[0][1], *args, **kwargs)

        return [call.apply(variables, function), *bases]

    check = dygrad.testing.gradgradcheck if case.order == 2 else dygrad.testing.gradcheck
    for call in differentiable_calls(case, device):
        with call.labelled():
            if fits_in_place(call):
                check(partial(write_into_a_view, call), [leaves(call)], **TIGHT)
