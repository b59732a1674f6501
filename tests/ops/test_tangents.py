"""jvp of every line in the table: against differences, and against reverse mode where there are none."""

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core.dtype import complex128, float16, float64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.dispatch.elementwise import Elementwise
from tests.ops.harness import Call, calls, for_each_case, in_dtype, tensors_in

pytestmark = pytest.mark.training

STEP = 1e-5


def has_tangents(case):
    is_constant = case.is_op and (case.function.constant or not case.function.outputs)
    if case.name == "linalg.polar_factor":  # Its sample has tied vectors, whose tangents are NaN.
        return False
    return case.order and not is_constant and (float64 in case.dtypes or complex128 in case.dtypes)


def is_inexact(x):
    return x.dtype.is_floating_point or x.dtype.is_complex


def functions(call):
    """The call as a function of all its variables and of each alone, with their values."""
    values = [dygrad.to_tensor(in_dtype(x, call.dtype), place=call.device.place) for x in call.variables()]

    def of(chosen):
        def function(*given):
            dygrad.seed(0)
            replaced = dict(zip(chosen, given))
            outputs = tensors_in(call.apply([replaced.get(i, x) for i, x in enumerate(values)]))
            return [y for y in outputs[: 1 if call.case.name == "attention" else None] if is_inexact(y)]

        return function, tuple(values[i] for i in chosen)

    singles = [[i] for i in range(len(values))] if len(values) > 1 else []
    return [of(chosen) for chosen in [range(len(values)), *singles]] if values and of([])[0]() else []


def like(tensors, seed):
    rng = np.random.default_rng(seed)
    return tuple(
        dygrad.to_tensor(in_dtype(rng.uniform(-1, 1, x.shape), x.dtype), place=x.place) for x in tensors
    )


def check_against_differences(function, primals):
    tangents = like(primals, 1)
    values, found = dygrad.func.jvp(function, primals, tangents)
    moved = [function(*[x + t * (n * STEP) for x, t in zip(primals, tangents)]) for n in (0, -2, -1, 1, 2)]
    for value, tangent, *ys in zip(values, found, *moved, strict=True):
        y, far_left, left, right, far_right = (each.numpy() for each in ys)
        assert tangent.dtype is value.dtype
        np.testing.assert_allclose(value.numpy(), y, 1e-10, 1e-12)
        if value.dtype in (float64, complex128):
            finite = np.isfinite(y)
            with np.errstate(invalid="ignore"):
                expected = (8 * (right - left) - (far_right - far_left)) / (12 * STEP)
            noise = 1e-9 * np.abs(y[finite]).max(initial=0)
            np.testing.assert_allclose(tangent.numpy()[finite], expected[finite], 1e-6, 1e-7 + noise)


def check_against_reverse_mode(function, primals):
    tangents = like(primals, 1)
    outputs, pullback = dygrad.func.vjp(function, *primals)
    seeds = [dygrad.where(dygrad.isfinite(y), u, 0) for y, u in zip(outputs, like(outputs, 2))]
    found = dygrad.func.jvp(function, primals, tangents)[1]
    try:
        backward = sum(np.vdot(g.numpy(), t.numpy()).real for g, t in zip(pullback(seeds), tangents))
    except InvalidArgumentError as error:
        assert "not unique" in str(error) and any(t.isnan().any() for t in found)
        return
    if np.isfinite(backward):
        used = [(u.numpy(), np.where(u.numpy() != 0, t.numpy(), 0)) for u, t in zip(seeds, found)]
        np.testing.assert_allclose(sum(np.vdot(*pair).real for pair in used), backward, 1e-6, 1e-7)


def check_a_batch_of_tangents(function, primals):
    def derivative(*tangents):
        return dygrad.func.jvp(function, primals, tangents)[1]

    directions = like(primals, 1), like(primals, 2)
    found = dygrad.func.vmap(derivative, randomness="same")(*map(dygrad.stack, zip(*directions)))
    for rows, *expected in zip(found, *[derivative(*each) for each in directions], strict=True):
        np.testing.assert_allclose(rows.numpy(), dygrad.stack(expected).numpy(), 1e-6, 1e-7)


def is_smooth(call):
    return call.sample.gradient and all(np.isfinite(x).all() for x in call.variables())


@for_each_case(has_tangents)
def test_tangents(case, device):
    for call in calls(case, device, dtypes=[float64, complex128]):
        with call.labelled():
            for function, primals in functions(call):
                (check_against_differences if is_smooth(call) else check_against_reverse_mode)(
                    function, primals
                )


@for_each_case(lambda case: has_tangents(case) and case.order == 2)
def test_tangents_of_derivatives(case, device):
    for dtype in float64, complex128:
        smooth = [call for call in calls(case, device, dtypes=[dtype]) if is_smooth(call)]
        sized = [call for call in smooth if call.variables() and all(x.size for x in call.variables())]
        for call in sorted(sized, key=lambda call: call.variables()[0].size == 1)[:1]:
            with call.labelled():
                for function, primals in functions(call)[:1]:

                    def forward(*xs, function=function):
                        return dygrad.func.jvp(function, xs, like(xs, 3))[1]

                    def backward(*xs, function=function):
                        outputs, pullback = dygrad.func.vjp(function, *xs)
                        return pullback(list(like(outputs, 3)))

                    check_against_differences(forward, primals)
                    check_against_differences(backward, primals)
                    check_against_reverse_mode(forward, primals)
                    check_a_batch_of_tangents(function, primals)


@for_each_case(lambda case: has_tangents(case) and case.is_op and float16 in case.dtypes)
def test_half_tangents_agree_with_float64(case, device):
    for call in [call for call in calls(case, device, dtypes=[float16]) if is_smooth(call)][:3]:
        if call.sample.only and float64 not in call.sample.only:
            continue
        with call.labelled():
            for (function, primals), (wide, _) in zip(
                functions(call)[:1], functions(Call(case, call.sample, float64, device))
            ):
                tangents = like(primals, 1)
                outputs, found = dygrad.func.jvp(function, primals, tangents)
                widened = [tuple(x.astype(float64) for x in each) for each in (primals, tangents)]
                for y, tangent, expected in zip(outputs, found, dygrad.func.jvp(wide, *widened)[1]):
                    assert tangent.dtype is y.dtype
                    kept = np.isfinite(y.numpy()) & (np.abs(expected.numpy()) < 6e4)
                    scale = np.abs(expected.numpy()[kept]).max(initial=1)
                    np.testing.assert_allclose(tangent.numpy()[kept], expected.numpy()[kept], 0, 0.01 * scale)


@for_each_case(lambda case: has_tangents(case) and type(case.function) is Elementwise and case.function.rule)
def test_a_zero_tangent_stays_zero_at_a_pole(case, device):
    call = next(calls(case, device, dtypes=[float64]))
    for function, primals in functions(call)[:1]:
        grid = np.meshgrid(*[[0.0, 1.0, -1.0]] * len(primals))
        points = tuple(dygrad.to_tensor(x.reshape(-1, 1, 1, 1), place=call.device.place) for x in grid)
        (y,), (tangent,) = dygrad.func.jvp(function, points, tuple(map(dygrad.zeros_like, points)))
        assert not tangent.numpy()[~np.isnan(y.numpy())].any()
