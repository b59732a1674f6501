import numpy as np
import pytest

import dygrad
from dygrad.autograd import hessian, jacobian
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
