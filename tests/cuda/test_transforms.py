"""dygrad.func on whole layers gives the CPU's values. tests/ops runs vmap and jvp on each op."""

import numpy as np
import pytest

import dygrad
from dygrad import func, nn
from tests.cuda.test_kernels import assert_like_cpu, normal

pytestmark = pytest.mark.training

LAYERS = {
    "convolution": lambda: nn.Sequential(nn.Conv1D(3, 4, 2), nn.GroupNorm(2, 4), nn.MaxPool1D(2), nn.Tanh()),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 6, 0.0, "gelu"),
    "projected lstm": lambda: nn.LSTM(4, 3, proj_size=2),
    "gru": lambda: nn.GRU(4, 3, direction="bidirect"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_nested_transforms(name):
    def results(x):
        dygrad.seed(0)
        layer = LAYERS[name]()
        parameters = {key: value.detach() for key, value in layer.named_parameters()}

        def loss(parameters, x):
            out = func.functional_call(layer, parameters, (x[None],))
            return ((out[0] if isinstance(out, tuple) else out) - 0.3).sin().sum()

        each = func.vmap(func.grad(loss), (None, 0))(parameters, x)
        second = func.hessian(loss, 1)(parameters, x[0])
        return [
            dygrad.concat([g.flatten() for g in each.values()]),
            second,
            func.jacfwd(loss, 1)(parameters, x[1]),
        ]

    assert_like_cpu(results, normal(2, 3, 4), tolerance=2e-5)


def test_a_bad_index_in_one_example_is_reported():
    func.vmap(lambda x, i: x[i])(dygrad.ones([2, 3]), dygrad.to_tensor([2, 3]))
    with pytest.raises(IndexError, match="out of range"):
        dygrad.device.synchronize()


def test_functions_of_factors_and_their_derivatives_do_not_depend_on_signs():
    def terms(x):
        u, s, vh = dygrad.linalg.svd(x)
        values, vectors = dygrad.linalg.eigh(x + x.mT)
        roots, basis = dygrad.linalg.eig(x)
        q, r = dygrad.linalg.qr(x)
        exponential = (basis * roots.exp()) @ dygrad.linalg.inv(basis)
        found = (
            (u * s.sqrt()) @ vh
            + (vectors * values.tanh()) @ vectors.mT
            + q @ (r * r * r)
            + exponential.real()
        )
        return found + dygrad.linalg.pinv(x, 0.5) + dygrad.linalg.det(x)

    def results(x):
        return [func.vmap(terms)(x), func.vmap(func.jacrev(terms))(x), func.jacfwd(terms)(x[0])]

    x = normal(2, 3, 3).astype("float64")
    assert_like_cpu(results, x, tolerance=1e-11)


def test_the_emulator_has_other_signs_than_numpy(emulator):
    x = normal(3, 3)
    for name, slot in ("svd", 0), ("eigh", 1), ("qr", 0):
        ours, numpys = getattr(dygrad.linalg, name)(dygrad.to_tensor(x)), getattr(np.linalg, name)(x)
        np.testing.assert_allclose(ours[slot].numpy(), numpys[slot] * [-1, 1, -1], 0, 1e-5)
