import numpy as np
import pytest

import dygrad
from dygrad.kernels.core import formula
from dygrad.kernels.core.op import OPS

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
    found = formula.composite(body, "x, y", OPS)(dygrad.to_tensor(X), 0.1).numpy()
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, rtol=1e-15)


def test_a_composite_never_returns_its_input():
    x = dygrad.to_tensor(X)
    formula.composite("x", "x", OPS)(x).add_(1)
    np.testing.assert_array_equal(x.numpy(), X)


@pytest.mark.parametrize(
    "body", ["", "x +", "z", "t = x", "x; x", "x[0]", "0 < x < 1", "x and x", "cube(x)", "'x'"]
)
def test_a_body_outside_the_language_is_refused(body):
    with pytest.raises(formula.FormulaError):
        formula.composite(body, "x", OPS)
