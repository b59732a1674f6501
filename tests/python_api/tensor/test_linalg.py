import math

import numpy as np
import pytest

import dygrad
from dygrad.kernels.ops.norm import euclidean_norm


def leaf(values, dtype="float64"):
    return dygrad.to_tensor(np.asarray(values, dtype), stop_gradient=False)


def test_the_operator_takes_vectors():
    matrix, vector = dygrad.to_tensor([[1.0, 2.0], [3.0, 4.0]]), dygrad.to_tensor([1.0, 10.0])
    assert (matrix @ vector).tolist() == [21, 43]
    assert (vector @ matrix).tolist() == [31, 42]
    assert (vector @ vector).tolist() == 101


def test_t_is_a_view_and_has_an_in_place_form():
    x = dygrad.to_tensor([[1.0, 2.0, 3.0]])
    x.t()[2, 0] = 7.0
    assert x.t_() is x
    assert x.tolist() == [[1], [2], [7]]
    assert dygrad.t_(x[:, 0]).tolist() == [1, 2, 7]
    with pytest.raises(ValueError, match="at most 2 axes"):
        x[None].t_()


@pytest.mark.parametrize(("name", "batch"), [("addmm", ()), ("baddbmm", (2,))])
def test_in_place_products_may_read_their_target(name, batch):
    values = np.arange(9.0).reshape(3, 3) * np.ones((*batch, 1, 1))
    x = dygrad.to_tensor(values)
    assert getattr(x, name + "_")(x, x, beta=2, alpha=3) is x
    np.testing.assert_array_equal(x.numpy(), 2 * values + 3 * values @ values)


def test_an_in_place_product_does_not_broadcast_its_target():
    target, x = dygrad.to_tensor([1.0, 2.0]), dygrad.to_tensor([[1.0, 0.0], [0.0, 1.0]])
    with pytest.raises(ValueError, match=r"\[2, 2\]"):
        target.addmm_(x, x)
    assert target.tolist() == [1, 2]


@pytest.mark.training
def test_an_in_place_product_keeps_its_history():
    start, x, y = leaf([[1.0]]), leaf([[2.0, 3.0]]), leaf([[5.0], [7.0]])
    (start * 1).addmm_(x, y, beta=0.5, alpha=2).backward()
    assert (start.grad.tolist(), x.grad.tolist(), y.grad.tolist()) == ([[0.5]], [[10, 14]], [[4], [6]])


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("float16", 1e3), ("float32", 1e30), ("float32", 1e-30), ("float64", 1e300), ("float64", 1e-300)],
)
@pytest.mark.parametrize("axis", [0, 1])
def test_powers_in_a_norm_do_not_overflow_or_underflow(dtype, scale, axis):
    values = np.tile([[3.0, -4.0], [4.0, 3.0]], (20, 20))
    x = dygrad.to_tensor((values * scale).astype(dtype))
    tolerance = 8 * np.finfo(dtype).eps
    for p in (2, 3, 12.5, -12.5):
        expected = np.linalg.norm(values, p, axis) * scale
        np.testing.assert_allclose(x.norm(p, axis).numpy(), expected, rtol=tolerance)
    composed = euclidean_norm.composite(x, (axis,), False)
    np.testing.assert_allclose(composed.numpy(), np.linalg.norm(values, 2, axis) * scale, rtol=tolerance)


@pytest.mark.parametrize("shape", [(3_000_000,), (300_000, 10), (2, 700_001)], ids=str)
def test_a_long_norm_is_accurate(shape):
    x = dygrad.to_tensor(np.full(shape, 0.1, "float32"))
    result = x.norm(axis=int(np.argmax(shape))).numpy()
    np.testing.assert_allclose(result, float(np.float32(0.1)) * math.sqrt(max(shape)), rtol=1e-6)


@pytest.mark.parametrize("p", [2, 1, 3, 0.5, -1, math.inf, -math.inf])
def test_a_norm_of_special_values(p):
    values = np.array(
        [[math.inf, 1], [math.inf, -math.inf], [math.nan, 1], [math.nan, math.inf], [0, 2], [0, 0]]
    )
    with np.errstate(all="ignore"):
        expected = np.linalg.norm(values, p, 1)
    np.testing.assert_allclose(dygrad.to_tensor(values).norm(p, 1).numpy(), expected, rtol=1e-14)


@pytest.mark.training
@pytest.mark.parametrize("p", [2, 1, 3, 1.5, 0.5, -1, math.inf])
def test_a_norm_has_a_zero_subgradient_at_zero(p):
    x = leaf([[0, 0, 0], [0, 0, -2]])
    x.norm(p, 1).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), [[0, 0, 0], [0, 0, -1 if p > 0 else 0]], rtol=1e-14)


@pytest.mark.training
def test_the_euclidean_norm_has_second_derivatives_beside_zeros():
    x = leaf([[0, 0], [0, 2]])
    (slope,) = dygrad.grad(x.norm(axis=1).sum(), x, create_graph=True)
    assert dygrad.grad(slope.sum(), x)[0].tolist() == [[0, 0], [0.5, 0]]


def test_norm_casts_first_and_writes_to_out():
    x, out = dygrad.to_tensor([3, 4]), dygrad.to_tensor(0.0)
    assert x.norm().dtype is dygrad.float32
    assert dygrad.linalg.norm(x, dtype="float64").dtype is dygrad.float64
    assert dygrad.norm(x, out=out) is out
    assert out.item() == 5
