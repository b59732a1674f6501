"""Tensors beside NumPy's operators and functions, and shapes beside lists and tuples."""

import copy
import json
import operator
import pickle
import warnings

import numpy as np
import pytest

import dygrad

VALUES = np.array([[3.0, 0.0, -2.5], [1.0, 5.0, 2.0]], "float32")
OPERATORS = "add sub mul truediv floordiv mod pow matmul and_ or_ xor lshift rshift eq ne lt le gt ge"
REDUCTIONS = "sum prod mean max min amax amin any all var std"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_an_array_on_either_side_of_an_operator_gives_a_tensor(name):
    apply, left, right = getattr(operator, name), np.array([[8, 3], [2, 5]]), np.array([[1, 3], [4, 2]])
    for result in (apply(left, dygrad.to_tensor(right)), apply(dygrad.to_tensor(left), right)):
        assert isinstance(result, dygrad.Tensor)
        np.testing.assert_allclose(result.numpy(), apply(left, right))


def test_a_numpy_scalar_counts_as_a_number():
    x = dygrad.to_tensor([0.1])
    assert (np.float64(2) * x).dtype is dygrad.float32
    assert (np.float64(0.1) == x).tolist() == [True]


def test_an_array_is_updated_in_place():
    totals = np.zeros((2, 3), "float32")
    for row in totals:
        row += dygrad.ones([3])
        row *= dygrad.to_tensor(2.0)
    assert (totals == 2).all()


def test_numpy_does_not_write_into_a_copy_of_a_tensor():
    x = dygrad.zeros([2])
    for write in (lambda: np.exp(np.ones(2), out=x), lambda: np.add.at(x, [0], 1)):
        with pytest.raises(TypeError, match="cannot write into a tensor"):
            write()


@pytest.mark.parametrize("name", REDUCTIONS.split())
@pytest.mark.parametrize("options", [{}, {"axis": 1, "keepdims": True}, {"axis": ()}, {"out": None}])
def test_numpy_reductions(name, options):
    reduce = getattr(np, name)
    result, expected = np.asarray(reduce(dygrad.to_tensor(VALUES), **options)), reduce(VALUES, **options)
    assert result.shape == expected.shape
    np.testing.assert_allclose(result, expected, rtol=1e-6)


@pytest.mark.parametrize("function", [np.nonzero, np.argwhere, np.real, np.imag, np.exp, np.sort, np.ptp])
def test_numpy_functions_keep_their_own_meaning(function):
    np.testing.assert_array_equal(function(dygrad.to_tensor(VALUES)), function(VALUES), strict=True)


@pytest.mark.training
def test_numpy_keeps_the_gradient_or_refuses():
    w = dygrad.to_tensor([1.0, 3.0], stop_gradient=False)
    (np.max(w) + np.var(w, ddof=1) + np.float32([10, 20]) @ w).backward()
    assert w.grad.tolist() == [8, 23]
    total = np.zeros(2)
    with pytest.raises(ValueError, match="cannot hold the tensor's gradient"):
        total += w
    with dygrad.no_grad():
        total += w
    assert total.tolist() == [1, 3]


def test_augmented_assignment_to_a_parameter_gets_one_hint():
    layer = dygrad.nn.Linear(2, 1)
    before = layer.weight.numpy()
    with warnings.catch_warnings(record=True) as caught, dygrad.no_grad():
        warnings.simplefilter("always")
        for p in layer.parameters():
            p -= 1
            p += 1  # An ordinary tensor by now.
    assert [(w.filename, "p.subtract_(x)" in str(w.message)) for w in caught] == [(__file__, True)]
    np.testing.assert_array_equal(layer.weight.numpy(), before)


def test_a_shape_is_compared_and_joined_with_lists_and_tuples():
    x = dygrad.zeros([2, 3, 4])
    for kind in (list, tuple):
        assert x.shape == kind([2, 3, 4]) == x.size() and x.shape[1:] == kind([3, 4])
        assert (x.shape != kind([2, 3, 4]), x.shape != kind([2, 3])) == (False, True)
        assert x.shape + kind([1]) == [2, 3, 4, 1] and kind([1]) + x.shape == [1, 2, 3, 4]
    sizes = alias = [1]
    sizes += x.shape
    assert alias == [1, 2, 3, 4] and x.shape.numel() == 24 and isinstance(x.shape, dygrad.Size)


def test_a_shape_is_stored_as_a_plain_list():
    shape = dygrad.zeros([2, 3]).shape
    assert repr(shape) == json.dumps(shape) == "[2, 3]"
    assert b"dygrad" not in pickle.dumps(shape)
    for twin in (pickle.loads(pickle.dumps(shape)), copy.deepcopy(shape)):
        assert type(twin) is list and twin == [2, 3]
    yaml = pytest.importorskip("yaml")
    assert yaml.dump(shape) == yaml.safe_dump(shape) == yaml.dump([2, 3])
