import re

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad.autograd import PyLayer
from dygrad.testing import GradcheckError, gradcheck, gradgradcheck

in_both_modes = pytest.mark.parametrize("full", [False, True], ids=["directions", "jacobian"])


def leaf(*shape, dtype="float64"):
    values = np.random.default_rng(len(shape)).uniform(0.5, 1.5, shape)
    return dygrad.to_tensor(values, dtype, stop_gradient=False)


def with_backward(forward, backward):
    """A function whose gradient is `backward(g, *inputs)`."""

    class Planted(PyLayer):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(ctx, g):
            return backward(g, *ctx.saved_tensor())

    return Planted.apply


def failure(check, *args, **kwargs):
    with pytest.raises(GradcheckError) as raised:
        check(*args, **kwargs)
    return str(raised.value)


def reported(message):
    """The output index, input index, analytic value and numeric value in a message."""
    found = re.search(r"index (\[.*?\]) with .* index (\[.*?\]) is (\S+) by backward, but (\S+) by", message)
    row, column = (tuple(map(int, re.findall(r"\d+", index))) for index in found.group(1, 2))
    return row, column, float(found[3]), float(found[4])


@in_both_modes
def test_right_gradients_pass(full):
    sin = with_backward(dygrad.sin, lambda g, x: g * dygrad.cos(x))
    assert gradcheck(sin, leaf(2, 3), full_jacobian=full) is True
    assert gradgradcheck(sin, leaf(2, 3), full_jacobian=full) is True


@in_both_modes
def test_a_wrong_sign_is_reported_with_its_input_index_and_values(full):
    cos = with_backward(dygrad.cos, lambda g, x: g * dygrad.sin(x))
    x = leaf(2, 3)
    message = failure(gradcheck, lambda scale, angle: scale * cos(angle), [2.0, x], full_jacobian=full)
    row, column, analytic, numeric = reported(message)
    assert "input 1 (angle)" in message and row == column
    assert (analytic, numeric) == pytest.approx(2 * np.sin(x.numpy()[column]) * np.array([1, -1]))


@in_both_modes
def test_a_missing_broadcast_sum_is_caught(full):
    add = with_backward(dygrad.add, lambda g, x, bias: (g, g[0]))
    message = failure(gradcheck, lambda x, bias: add(x, bias), [leaf(3, 4), leaf(4)], full_jacobian=full)
    row, column, analytic, numeric = reported(message)
    assert "input 1 (bias)" in message and row[0] > 0 and row[1:] == column
    assert (analytic, numeric) == pytest.approx((0, 1))


@in_both_modes
@pytest.mark.parametrize(
    "backward",
    [
        lambda g, x: g * F.softmax(x) * (1 - F.softmax(x)),
        lambda g, x: g * 0.0,  # right for a seed of ones, since softmax sums to a constant
        lambda g, x: F.softmax(x) * (g - (g * F.softmax(x)).sum(0, keepdim=True)),
    ],
    ids=["diagonal only", "zero", "wrong axis"],
)
def test_a_wrong_softmax_gradient_is_caught(full, backward):
    x = leaf(3, 3)
    row, column, _, numeric = reported(
        failure(gradcheck, with_backward(F.softmax, backward), x, full_jacobian=full)
    )
    p = F.softmax(x).numpy()
    assert numeric == pytest.approx((row[0] == column[0]) * p[row] * ((row == column) - p[column]), abs=1e-8)


@in_both_modes
@pytest.mark.parametrize(
    "backward",
    [
        lambda g, x: 3 * g * x * x.detach(),
        lambda g, x: 3 * g.detach() * x * x,
    ],
    ids=["by the input", "by the seed"],
)
def test_a_wrong_second_derivative_is_caught(full, backward):
    cube = with_backward(lambda x: x * x * x, backward)
    assert gradcheck(cube, leaf(4), full_jacobian=full)
    _, _, analytic, numeric = reported(failure(gradgradcheck, cube, leaf(4), full_jacobian=full))
    assert analytic in (0, pytest.approx(numeric / 2))


def test_a_backward_that_is_not_recorded_has_no_second_derivative():
    cube = with_backward(lambda x: x * x * x, lambda g, x: (3 * g * x * x).detach())
    with pytest.raises(RuntimeError, match="no second derivative"):
        gradgradcheck(cube, leaf(4))


def test_gradgradcheck_checks_the_first_order_too():
    cos = with_backward(dygrad.cos, lambda g, x: g * dygrad.sin(x))
    assert "derivative of output" in failure(gradgradcheck, cos, leaf(3))


def test_one_slightly_wrong_element_of_many_is_found_in_few_calls():
    factors, calls = np.ones((100, 100)), []
    factors[71, 13] = 1.01
    identity = with_backward(
        lambda x: calls.append(1) or x.clone(), lambda g, x: g * dygrad.to_tensor(factors)
    )
    found = reported(failure(gradcheck, identity, leaf(100, 100)))
    assert found == ((71, 13), (71, 13), pytest.approx(1.01), pytest.approx(1))
    assert len(calls) < 100


@in_both_modes
def test_a_backward_that_is_not_linear_in_its_seed_is_caught(full):
    identity = with_backward(dygrad.clone, lambda g, x: g.abs())
    assert "linear" in failure(gradcheck, identity, leaf(8), full_jacobian=full)


@in_both_modes
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_and_infinity_never_pass(full, bad):
    spoil = dygrad.to_tensor([1.0, bad, 1.0], "float64")
    in_backward = with_backward(dygrad.clone, lambda g, x: g * spoil)
    assert "input 0 at index [1]" in failure(gradcheck, in_backward, leaf(3), full_jacobian=full, atol=1e30)
    assert f"{bad} at index [1]" in failure(gradcheck, lambda x: x * spoil, leaf(3), full_jacobian=full)
    edge = dygrad.to_tensor([0.0], "float64", stop_gradient=False)
    assert "nan by finite" in failure(gradcheck, dygrad.sqrt, edge, full_jacobian=full)


@in_both_modes
def test_an_unrecorded_output_is_caught(full):
    message = failure(gradcheck, lambda x: (x * 2, x.detach() * 3), leaf(2), full_jacobian=full)
    assert "Nothing was recorded for output[1]" in message


def test_large_inputs_do_not_swallow_the_step():
    x = dygrad.to_tensor([1e12, -3e15], "float64", stop_gradient=False)
    assert gradcheck(lambda x: x * 2, x, full_jacobian=True)
    assert reported(failure(gradcheck, with_backward(dygrad.clone, lambda g, x: g * 0.0), x))[
        2:
    ] == pytest.approx((0, 1))


@in_both_modes
@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
def test_nested_arguments_and_results(check, full):
    def function(pair, index, weight, power, unused, empty):
        joined = dygrad.concat(pair)[index] * weight
        return {"power": joined**power, "rest": [joined.sum() + empty.sum(), index, None, joined.argmax()]}

    inputs = [(leaf(2), leaf(3)), dygrad.to_tensor([4, 0, 4]), dygrad.to_tensor(2.0), 3, leaf(), leaf(0, 2)]
    assert check(function, inputs, full_jacobian=full)
    assert check(lambda *, x, y: x * y.sin(), {"y": leaf(2), "x": leaf(3, 1)}, full_jacobian=full)


@in_both_modes
@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
def test_rows_gradients(check, full):
    ids = dygrad.to_tensor([3, 1, 3])
    assert check(lambda table: F.embedding(ids, table, sparse=True).tanh(), leaf(5, 2), full_jacobian=full)


@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
def test_the_callers_state_is_untouched(check):
    x, weight, counter, hooked = leaf(3, dtype="float32"), leaf(3), dygrad.zeros([1]), []
    x.sum().backward()
    x.register_hook(hooked.append)
    before = x.numpy()
    dygrad.seed(1)
    expected_draw = dygrad.rand([2]).tolist()
    dygrad.seed(1)
    with dygrad.no_grad():
        assert check(lambda x, counter: F.dropout(x * x * weight) * counter.add_(counter + 1), [x, counter])
        assert not dygrad.is_grad_enabled()
    assert x.dtype is dygrad.float32 and np.array_equal(x.numpy(), before) and x.grad.tolist() == [1, 1, 1]
    assert weight.grad is None and counter.item() == 0 and not hooked
    assert dygrad.rand([2]).tolist() == expected_draw


def test_a_function_that_differentiates_inside():
    assert gradcheck(lambda x: dygrad.grad(x.sin().sum(), x, create_graph=True)[0], leaf(3))


def test_a_function_that_reads_the_original_cannot_pass_with_zeros():
    x = leaf(3)
    with pytest.raises(ValueError, match="reads the original"):
        gradcheck(lambda _: x * 2, x)


def test_a_step_that_changes_the_output_shape_is_reported():
    x = dygrad.to_tensor([0.0, 1.0], "float64", stop_gradient=False)
    assert "shapes of the outputs" in failure(gradcheck, lambda x: x[x > 0], x)


@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
def test_bad_arguments(check):
    x = leaf(2)
    for kind, match, function, inputs, options in [
        (ValueError, "nothing to check", dygrad.sin, x.detach(), {}),
        (TypeError, "inputs must be", dygrad.sin, np.ones(2), {}),
        (TypeError, "callable", x, dygrad.sin, {}),
        (TypeError, "at least one floating", dygrad.argmax, x, {}),
        (TypeError, "too coarse", lambda x: x.astype("float32"), x, {}),
        (ValueError, "eps", dygrad.sin, x, {"eps": 0}),
        (ValueError, "atol", dygrad.sin, x, {"atol": np.inf}),
        (ValueError, "rtol", dygrad.sin, x, {"rtol": np.nan}),
        (TypeError, "rtol", dygrad.sin, x, {"rtol": "1"}),
        (ValueError, "seed", dygrad.sin, x, {"seed": -1}),
    ]:
        with pytest.raises(kind, match=f"{check.__name__}: .*{match}"):
            check(function, inputs, **options)
