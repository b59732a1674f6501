import numpy as np
import pytest

import dygrad
from dygrad.kernels.dispatch import bodies
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.dispatch.op import OPS

X = np.array([-2.0, 0.0, 0.3, 4.0])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("t = exp(x); t / (1 + t)", np.exp(X) / (1 + np.exp(X))),
        ("x = x + y\n    x * x", (X + 0.1) ** 2),
        ("0.1 if x > 0 else 0.2", np.where(X > 0, 0.1, 0.2)),
        ("x + exp(y) * sqrt(2 / pi)", X + np.exp(0.1) * np.sqrt(2 / np.pi)),
        ("(x > 0) * y", (X > 0) * 0.1),
        ("~(x < 0) & (x < 1)", (X >= 0) & (X < 1)),
        ("y if x else x", np.where(X, 0.1, X)),
    ],
)
def test_a_composite_computes_in_the_dtype_of_its_tensors(body, expected):
    found = bodies.composite(body, "x, y", OPS)(dygrad.to_tensor(X), 0.1).numpy()
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, rtol=1e-15)


def test_a_composite_never_returns_its_input():
    x = dygrad.to_tensor(X)
    bodies.composite("x", "x", OPS)(x).add_(1)
    np.testing.assert_array_equal(x.numpy(), X)


@pytest.mark.parametrize(
    "body", ["", "x +", "z", "t = x", "x; x", "x[0]", "0 < x < 1", "x and x", "cube(x)", "'x'"]
)
def test_a_body_outside_the_language_is_refused(body):
    with pytest.raises(bodies.BodyError):
        bodies.composite(body, "x", OPS)


ELEMENTWISE = {name: op for name, op in OPS.items() if isinstance(op, Elementwise)}


def test_few_elementwise_ops_are_primitive():
    assert sum(op.composite is None for op in ELEMENTWISE.values()) <= 18


@pytest.mark.parametrize(("dtype", "rtol"), [(dygrad.float32, 4e-6), (dygrad.float64, 1e-14)], ids=str)
@pytest.mark.parametrize(
    "name", [name for name, op in ELEMENTWISE.items() if len(op.inputs) == 1 and op.composite]
)
def test_primitives_alone_give_the_kernels_relative_accuracy(name, dtype, rtol, monkeypatch):
    op = ELEMENTWISE[name]
    sizes = np.array(
        [0, 1e-30, 1e-9, 1e-4, 0.01, 0.39, 0.41, 0.999, 1, 1.001, 2.5, 5, 30, 1e12, np.inf, np.nan]
    )
    x = dygrad.to_tensor(np.concatenate([sizes, -sizes[:-1]]), dtype)
    x = x if dtype in op.dtypes else x > 1
    expected = op(x).numpy()
    for other, each in ELEMENTWISE.items():
        monkeypatch.setitem(OPS, other, each.composite or each)
    # x - tanh(x) cancels near 0, and normal_cdf's tail magnifies the rounding of x / sqrt(2).
    loose = {"tanhshrink": (rtol, rtol), "normal_cdf": (20 * rtol, 0), "gelu": (20 * rtol, 0)}
    np.testing.assert_allclose(op.composite(x).numpy(), expected, *loose.get(name, (rtol, 0)))
