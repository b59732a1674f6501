"""The arguments of the reductions that the op table does not vary."""

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F


@pytest.fixture
def x():
    return dygrad.to_tensor([[1.5, 2.5, 3.0], [4.0, -1.5, 2.0]])


@pytest.mark.parametrize(
    ("call", "dtype", "expected"),
    [
        (lambda x: x.sum(1, "float64"), "float64", [7, 4.5]),
        (lambda x: x.sum(1, "int32"), "int32", [6, 5]),
        (lambda x: x.sum(1, True), "float32", [[7], [4.5]]),
        (lambda x: x.sum(1, False, "float64"), "float64", [7, 4.5]),
        (lambda x: x.sum(dim=[0], keepdim=True), "float32", [[5.5, 1, 5]]),
        (lambda x: x.sum(dygrad.to_tensor([0])), "float32", [5.5, 1, 5]),
        (lambda x: x.sum([]), "float32", 11.5),
        (lambda x: (x > 2).sum(dtype="float32"), "float32", 3),
        (lambda x: (x > 2).mean(), "float32", 0.5),
        (lambda x: x.mean(0, dtype="float64"), "float64", [2.75, 0.5, 2.5]),
        (lambda x: x.prod(1, False, "int32"), "int32", [6, -8]),
        (lambda x: x.argmax(1, dtype="int32"), "int32", [2, 0]),
        (lambda x: x.cumsum(0, "int16"), "int16", [[1, 2, 3], [5, 1, 5]]),
        (lambda x: x.cumprod(dim=0, dtype="float64"), "float64", [[1.5, 2.5, 3], [6, -3.75, 6]]),
        (lambda x: dygrad.to_tensor([1, 2]).var(), "float32", 0.5),
        (lambda x: dygrad.to_tensor([3]).logsumexp(), "float32", 3),
        (lambda x: F.softmax(dygrad.to_tensor([3, 3]), dtype="float64"), "float64", [0.5, 0.5]),
    ],
)
def test_arguments(x, call, dtype, expected):
    result = call(x)
    assert (result.dtype.name, result.tolist()) == (dtype, expected)


@pytest.mark.parametrize("function", [dygrad.sum, dygrad.mean, dygrad.prod, dygrad.amax, dygrad.logsumexp])
def test_out(x, function):
    out = dygrad.to_tensor([0.0, 0.0])
    assert function(x, 1, out=out) is out
    assert out.tolist() == function(x, 1).tolist()


def test_float16_variance_does_not_overflow_on_the_way():
    assert dygrad.to_tensor(np.float16([-1000, 1000])).std(unbiased=False).item() == 1000


@pytest.mark.parametrize(
    "name",
    ["sum", "mean", "prod", "max", "all", "argmax", "logsumexp", "cumsum", "var", "std", "count_nonzero"],
)
def test_errors_name_the_function(x, name):
    with pytest.raises(TypeError, match=name):
        getattr(dygrad, name)("x")
    with pytest.raises(IndexError, match=name):
        getattr(dygrad, name)(x, 2)
    with pytest.raises(TypeError, match=name):
        getattr(dygrad, name)(x, 0.5)


def test_an_integer_mean_is_refused(x):
    with pytest.raises(TypeError, match="floating"):
        x.mean(dtype="int64")


@pytest.mark.parametrize("function", [dygrad.max, dygrad.min])
def test_pytorchs_form_that_returns_a_pair_is_refused(x, function):
    with pytest.raises(TypeError, match="dim"):
        function(x, dim=1)
