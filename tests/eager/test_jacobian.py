import numpy as np
import pytest

import dygrad
from dygrad import incubate
from dygrad.autograd import PyLayer, hessian, jacobian
from tests.support import assert_values, const, leaf

MATRIX = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])


@pytest.mark.parametrize(
    "key", [slice(None), 1, -2, (slice(None), 0), (0, -1), (..., 1), slice(None, None, -1), slice(0, 0)]
)
def test_indexing_is_that_of_the_whole_matrix(key):
    x = leaf([1.0, 1.0, 1.0])
    found = jacobian(const(MATRIX) @ x, x)
    assert found.shape == [2, 3]
    assert_values(found[key], MATRIX[key])


def test_only_the_rows_asked_for_are_computed():
    x, calls = leaf(np.ones(50)), []
    x.register_hook(calls.append)
    found = jacobian(x * x, x)
    assert (found[7, 7].item(), found[7, 8].item(), len(calls)) == (2, 0, 1)
    with pytest.raises(IndexError):
        found[50]
    with pytest.raises(ValueError, match="InvalidArgument.*step"):
        found[::0]


def test_lists_give_tuples_and_unused_inputs_zeros():
    a, b = leaf([2.0]), leaf(3.0)
    (a_a, a_b), (b_a, b_b) = jacobian([a * a, (a * b).sum()], [a, b])
    assert [found[...].tolist() for found in (a_a, a_b, b_a, b_b)] == [[[4]], [0], [3], 2]


def test_batches_and_second_derivatives():
    points = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    x = leaf(points)
    y = x[:, :1] ** 2 * x[:, 1:]
    assert_values(jacobian(y, x, batch_axis=0)[:, 0, 1], points[:, 0] ** 2)
    expected = [[[2 * b, 2 * a], [2 * a, 0]] for a, b in points]
    assert_values(hessian(y, x, batch_axis=0) + 0, expected)


def test_a_jacobian_can_be_trained_through():
    x, w = leaf([1.0, 2.0]), leaf(3.0)
    dygrad.sum(jacobian(w * w * x, x)).backward()
    assert w.grad.item() == 12


def test_the_hessian_of_a_linear_function_is_zero():
    x = leaf([1.0, 2.0])
    assert_values(hessian((x * 2).sum(), x)[:], np.zeros((2, 2)))


def test_bad_arguments():
    x = leaf([1.0, 2.0])
    with pytest.raises(ValueError, match="one number"):
        hessian(x * x, x)
    with pytest.raises(ValueError, match="batch_axis"):
        jacobian(x, x, batch_axis=1)
    with pytest.raises(ValueError, match="same first size"):
        jacobian(x[:1], x, batch_axis=0)
    with pytest.raises(ValueError, match="stop_gradient"):
        jacobian(x, const([1.0]))[:]


class NumPySquare(PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.x = x.numpy()
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return dygrad.to_tensor(2 * ctx.x * gradient.numpy())


@pytest.fixture
def passes(monkeypatch):
    calls, grad = [], dygrad.autograd.grad
    monkeypatch.setattr(
        "dygrad.autograd._jacobian.grad", lambda *args, **keywords: calls.append(1) or grad(*args, **keywords)
    )
    return calls


def test_many_rows_take_one_pass_and_can_be_trained_through(passes):
    values = np.arange(1.0, 41.0).reshape(2, 20)
    x, w = leaf(values), leaf(3.0)
    found = jacobian((w * x * x).cumsum(1), x, batch_axis=0)
    assert_values(found[:, 3], 6 * values * (np.arange(20) <= 3))
    assert_values(found[:], 6 * values[:, None] * np.tri(20))
    assert len(passes) == 2
    found[:, -1].sum().backward()
    assert w.grad.item() == 2 * values.sum()


def test_a_large_graph_takes_fewer_rows_at_a_time(passes):
    x = leaf(np.ones(16))
    assert_values(jacobian((x * dygrad.ones([8192, 1])).sum(0), x)[:], 8192 * np.eye(16))
    assert len(passes) == 2


def test_hooks_and_py_layers_get_one_plain_gradient_at_a_time():
    x, seen = leaf(np.arange(10.0)), []
    assert_values(jacobian(NumPySquare.apply(x), x)[:], np.diag(2 * np.arange(10.0)))
    y = x * 3
    y.register_hook(seen.append)
    assert_values(jacobian(y + 1, x)[:], 3 * np.eye(10))
    assert_values(dygrad.stack(seen), np.eye(10))


@pytest.mark.parametrize("run", [lambda f, x: f(x), dygrad.autograd.recompute])
def test_every_row_has_the_same_dropout_mask(run):
    x = leaf(np.ones(30))
    y = run(lambda x: dygrad.nn.functional.dropout(x) * x, x)
    assert_values(jacobian(y, x)[:], np.diag(2 * y.numpy()))


def test_incubate_products():
    a, b = leaf([1.0, 2.0]), const([3.0, 4.0])
    value, slopes = incubate.autograd.vjp(lambda a, b: a * a * b, [a, b])
    assert (value.tolist(), [g.tolist() for g in slopes]) == ([3, 16], [[6, 16], [1, 4]])
    slopes[0].sum().backward()
    assert_values(a.grad, [6, 8])
    assert_values(incubate.autograd.vjp(lambda a: [a, a * a], a, (b, b))[1], [9, 20])
    assert_values(incubate.autograd.jvp(dygrad.multiply, (a, a))[1], [2, 4])
    assert [t.tolist() for t in incubate.autograd.jvp(lambda a: [a * a, a], a, b)[1]] == [[6, 16], [3, 4]]
    with pytest.raises(ValueError, match="v must hold 2"):
        incubate.autograd.jvp(dygrad.multiply, (a, a), b)
    with pytest.raises(ValueError, match="shapes"):
        incubate.autograd.vjp(dygrad.sin, a, b[:1])


def test_incubate_matrices_join_all_arguments_and_results():
    a, b = const([[1.0], [2.0]]), leaf([3.0, 4.0])
    found = incubate.autograd.Jacobian(lambda a, b: (a[:, 0] * b, b.sum()), [a, b])
    assert found.shape == [3, 4]
    assert_values(found[:], [[3, 0, 1, 0], [0, 4, 0, 2], [0, 0, 1, 1]])
    found = incubate.autograd.Hessian(lambda a, b: a * a * b[:, None], [a, b], is_batched=True)
    assert_values(found[:], [[[6, 2], [2, 0]], [[8, 4], [4, 0]]])
    found[:].sum().backward()
    assert_values(b.grad, [2, 2])
    assert a.stop_gradient
    with pytest.raises(ValueError, match="one number"):
        incubate.autograd.Hessian(dygrad.sin, b)
    with pytest.raises(ValueError, match="same first size"):
        incubate.autograd.Jacobian(dygrad.sum, b, is_batched=True)
