import math

import numpy as np
import pytest

import dygrad
from dygrad import to_tensor
from dygrad.kernels.core.errors import DygradError


@pytest.mark.parametrize(
    ("call", "expected", "dtype"),
    [
        (lambda: dygrad.zeros(2, 1), [[0], [0]], "float32"),
        (lambda: dygrad.ones(1, 2, dtype="int8"), [[1, 1]], "int8"),
        (lambda: dygrad.ones(size=[to_tensor(2)]), [1, 1], "float32"),
        (lambda: dygrad.zeros(to_tensor([1, 2]), bool), [[False, False]], "bool"),
        (lambda: dygrad.ones([]), 1, "float32"),
        (lambda: dygrad.full(2, 3), [3, 3], "float32"),
        (lambda: dygrad.full([1], True), [True], "bool"),
        (lambda: dygrad.full([1], "-inf"), [-math.inf], "float32"),
        (lambda: dygrad.full([2], to_tensor([7]), "int32"), [7, 7], "int32"),
        (lambda: dygrad.full([1], 2**63 - 1, "int64"), [2**63 - 1], "int64"),
        (lambda: dygrad.zeros_like(to_tensor([5])), [0], "int64"),
        (lambda: dygrad.ones_like(to_tensor([5]), "float16"), [1], "float16"),
        (lambda: dygrad.full_like(to_tensor([5]), 2.9), [2], "int64"),
        (lambda: dygrad.empty_like(dygrad.empty(2, 0)), [[], []], "float32"),
        (lambda: to_tensor([5]).new_zeros(1, 2), [[0, 0]], "int64"),
        (lambda: to_tensor([5]).new_ones([1], dtype="bool"), [True], "bool"),
        (lambda: to_tensor([5]).new_full([1], 4), [4], "int64"),
        (lambda: dygrad.arange(3), [0, 1, 2], "int64"),
        (lambda: dygrad.arange(3.0), [0, 1, 2], "float32"),
        (lambda: dygrad.arange(to_tensor(5), 0, -2, "int32"), [5, 3, 1], "int32"),
        (lambda: dygrad.arange(5, 0), [], "int64"),
        (lambda: dygrad.arange(2**62 + 1, 2**62 + 3), [2**62 + 1, 2**62 + 2], "int64"),
        (lambda: dygrad.arange(0, 1, 0.3), np.float32([0, 0.3, 0.6, 0.9]).tolist(), "float32"),
        (lambda: dygrad.arange(0, 2, 1.0, "int64"), [0, 1], "int64"),
        (lambda: dygrad.linspace(0, 10, 4, "int32"), [0, 3, 6, 10], "int32"),
        (lambda: dygrad.linspace(2, 3, 1), [2], "float32"),
        (lambda: dygrad.linspace(2, 3, 0), [], "float32"),
        (lambda: dygrad.linspace(-1e308, 1e308, 3, "float64"), [-1e308, 0, 1e308], "float64"),
        (lambda: dygrad.linspace(0.1, 0.7, 12, "float64")[::11], [0.1, 0.7], "float64"),
        (lambda: dygrad.eye(2), [[1, 0], [0, 1]], "float32"),
        (lambda: dygrad.eye(3, 1, "int32"), [[1], [0], [0]], "int32"),
        (lambda: dygrad.eye(1, 3), [[1, 0, 0]], "float32"),
        (lambda: dygrad.assign([1, 2]), [1, 2], "int64"),
        (lambda: dygrad.assign(1.5), [1.5], "float64"),
        (lambda: dygrad.assign([to_tensor(1.0), to_tensor(2.0)]), [1, 2], "float32"),
        (lambda: dygrad.shape(dygrad.ones([2, 3])), [2, 3], "int64"),
        (lambda: dygrad.ones([2, 3]).numel(), 6, "int64"),
        (lambda: dygrad.ones([2]).fill_(to_tensor([4])), [4, 4], "float32"),
        (lambda: dygrad.ones([2]).zero_(), [0, 0], "float32"),
        (lambda: dygrad.full([2, 2], math.inf).triu(1), [[0, math.inf], [0, 0]], "float32"),
    ],
)
def test_values_and_dtypes(call, expected, dtype):
    tensor = call()
    assert (tensor.tolist(), tensor.dtype.name) == (expected, dtype)


@pytest.mark.parametrize(
    ("match", "call"),
    [
        ("zeros: shape", lambda: dygrad.zeros([-1])),
        ("ones: shape", lambda: dygrad.ones([2.0])),
        ("too large", lambda: dygrad.empty([2**40, 2**40])),
        ("fill_value", lambda: dygrad.full([1], None)),
        ("one element", lambda: dygrad.full([2], dygrad.ones([2]))),
        ("int8", lambda: dygrad.full([1], 300, "int8")),
        ("not zero", lambda: dygrad.arange(0, 1, 0)),
        ("finite", lambda: dygrad.arange(math.inf)),
        ("finite", lambda: dygrad.arange(0, math.nan)),
        ("int8", lambda: dygrad.arange(200, dtype="int8")),
        ("finite", lambda: dygrad.linspace(0, math.inf, 3)),
        ("int64", lambda: dygrad.linspace(0, 2**62 + 1, 2, "int64")),
        ("uint8", lambda: dygrad.linspace(-1, 5, 2, "uint8")),
        ("too large", lambda: dygrad.arange(0, 10**400, 0.5)),
        ("num", lambda: dygrad.linspace(0, 1, -1)),
        ("zeros_like: x", lambda: dygrad.zeros_like([1])),
        ("rectangular", lambda: dygrad.assign([[1], [1, 2]])),
    ],
)
def test_errors(match, call):
    with pytest.raises(DygradError, match=match):
        call()


def test_assign_into_a_tensor_of_another_shape():
    output = dygrad.zeros([1])
    assert dygrad.assign(np.arange(3), output) is output
    assert (output.tolist(), output.dtype) == ([0, 1, 2], dygrad.int64)


@pytest.mark.training
def test_assign_into_a_parameter_keeps_it_a_leaf():
    weight = dygrad.zeros([2], requires_grad=True)
    dygrad.assign(weight + 3, weight)
    (weight * weight).sum().backward()
    assert weight.is_leaf and weight.grad.tolist() == [6, 6]
    with pytest.raises(ValueError, match="no gradient could reach x"):
        dygrad.assign(weight + dygrad.ones([2], requires_grad=True), weight)


@pytest.mark.training
@pytest.mark.parametrize(
    "make",
    [
        lambda **k: dygrad.eye(2, **k),
        lambda **k: dygrad.arange(1.0, 3, **k),
        lambda **k: dygrad.randn([2], **k),
    ],
)
def test_requires_grad_gives_a_leaf(make):
    x = make(requires_grad=True)
    (x * 2).sum().backward()
    assert (x.grad.numpy() == 2).all()
