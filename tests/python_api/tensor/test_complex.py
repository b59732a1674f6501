import numpy as np
import pytest

import dygrad
from dygrad.errors import NotFoundError

Z = np.array([[3 + 4j, 1 - 2j], [0.5j, -1]], np.complex64)


def test_real_operands_are_promoted():
    x = dygrad.to_tensor([1.0, 2.0])
    assert (x * 1j).dtype is dygrad.complex64
    assert (x.astype("float64") + dygrad.to_tensor(Z)).dtype is dygrad.complex128
    np.testing.assert_array_equal((dygrad.to_tensor(Z) @ x).numpy(), Z @ [1, 2])
    assert dygrad.where(x > 1, 1j, 2).tolist() == [2, 1j]


def test_indexing_and_writes():
    z, expected = dygrad.to_tensor(Z), Z.copy()
    for target in z, expected:
        target[[1], [0]] = 2j
        target[abs(target) > 4] = 7
        target[:, 1] *= 1j
    z.add_(z.T)
    np.testing.assert_array_equal(z[[1, 0]].numpy(), (expected + expected.T)[[1, 0]])


def test_no_overflow_or_cancellation():
    huge = dygrad.to_tensor(np.complex64(3e30 + 4e30j))
    np.testing.assert_allclose([abs(huge).item(), (huge / huge).item()], [5e30, 1], 1e-6)
    np.testing.assert_allclose(
        dygrad.log1p(dygrad.to_tensor(np.complex64(1e-10 + 1e-10j))).item(), 1e-10 + 1e-10j, 1e-6
    )


@pytest.mark.parametrize(
    "function", [dygrad.floor, dygrad.max, dygrad.sort, dygrad.nn.functional.relu, lambda z: z < 1]
)
def test_ops_with_no_complex_meaning_refuse(function):
    with pytest.raises(NotFoundError, match="complex64"):
        function(dygrad.to_tensor(Z))


@pytest.mark.training
def test_gradients_are_conjugated():
    z, x = dygrad.to_tensor(Z, stop_gradient=False), dygrad.to_tensor([2.0, 3.0], stop_gradient=False)
    ((z * z).real().sum() + (x * (1 + 5j)).imag().sum() + z[[0, 0]].imag().sum()).backward()
    np.testing.assert_allclose(z.grad.numpy(), 2 * Z.conj() + [[2j], [0]])
    assert x.grad.dtype is dygrad.float32 and x.grad.tolist() == [5, 5]


@pytest.mark.training
@pytest.mark.parametrize("function", [dygrad.abs, dygrad.angle, dygrad.sgn, dygrad.norm, lambda z: z**2])
def test_gradient_at_zero(function):
    z = dygrad.to_tensor([0j], stop_gradient=False)
    function(z).backward()
    assert z.grad.item() == 0


@pytest.mark.training
def test_gradcheck_catches_a_missing_conjugate():
    class Square(dygrad.autograd.PyLayer):
        @staticmethod
        def forward(ctx, z):
            ctx.save_for_backward(z)
            return z * z

        @staticmethod
        def backward(ctx, g):
            return 2 * g * ctx.saved_tensor()[0]

    with pytest.raises(dygrad.testing.GradcheckError):
        dygrad.testing.gradcheck(Square.apply, dygrad.to_tensor(Z, stop_gradient=False))


def test_nan_to_num_treats_each_part():
    z = dygrad.to_tensor([complex(np.nan, 2), complex(1, np.inf)])
    assert dygrad.nan_to_num(z, 5.0, 7.0).tolist() == [5 + 2j, 1 + 7j]
