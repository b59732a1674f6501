import math

import numpy as np
import pytest

import dygrad
from dygrad._variant import INFERENCE_ONLY
from tests.python_api.vision.idx import write_mnist

pytest.importorskip("matplotlib")
pytest.importorskip("tqdm")
if INFERENCE_ONLY:
    pytest.skip("needs autograd, which this build leaves out", allow_module_level=True)

from examples import private_training

pytestmark = pytest.mark.training


def test_the_network_learns_where_a_stripe_is(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    for prefix, count in [("train", 400), ("t10k", 40)]:
        images, labels = rng.integers(0, 100, (count, 28, 28)), rng.integers(0, 4, count)
        images[np.arange(count), 4 + 5 * labels] = 255
        write_mnist(tmp_path, prefix, images, labels, False)
    monkeypatch.setattr(private_training, "BATCH_SIZE", 100)
    result, spent = private_training.main(["--data", str(tmp_path), "--epochs", "8", "--seed", "0"])
    assert result >= 0.9
    assert spent == private_training.epsilon(0.25, 32, 1.0)


def test_each_gradient_is_clipped_before_the_sum(monkeypatch):
    dygrad.seed(0)
    model, images, labels = private_training.network(), dygrad.rand([4, 1, 28, 28]), dygrad.arange(4)
    rows = []
    for i in range(4):
        loss = dygrad.nn.functional.cross_entropy(model(images[i : i + 1]), labels[i : i + 1])
        rows.append(np.concatenate([g.numpy().ravel() for g in dygrad.grad(loss, model.parameters())]))
    norms = np.linalg.norm(rows, axis=1)
    monkeypatch.setattr(private_training, "LARGEST_NORM", float(np.median(norms)))
    for count in (4, 0):
        sums = private_training.clipped_sums(model, images[:count], labels[:count])
        expected = np.minimum(np.median(norms) / norms, 1)[:count] @ np.array(rows)[:count]
        np.testing.assert_allclose(
            np.concatenate([g.numpy().ravel() for g in sums.values()]), expected, atol=1e-4
        )


def test_the_noise_has_the_deviation_that_is_accounted_for():
    dygrad.seed(0)
    model = private_training.network()
    private_training.train(model, dygrad.rand([1, 1, 28, 28]), dygrad.arange(1), 1.0, 1, 50.0)
    found = np.concatenate([p.grad.numpy().ravel() for p in model.parameters()])
    assert found.std() * private_training.BATCH_SIZE == pytest.approx(
        50 * private_training.LARGEST_NORM, 0.02
    )


@pytest.mark.parametrize(("order", "rate", "noise"), [(2, 0.01, 1.0), (9, 0.05, 1.3), (5, 1, 2.0)])
def test_the_divergence_is_its_integral(order, rate, noise):
    z, step = np.linspace(-20, 30, 50_001, retstep=True)
    without = np.exp(-(z**2) / (2 * noise**2)) / (noise * math.sqrt(2 * math.pi))
    ratio = 1 - rate + rate * np.exp((2 * z - 1) / (2 * noise**2))
    expected = math.log((without * ratio**order).sum() * step) / (order - 1)
    assert private_training.renyi_divergence(order, rate, noise) == pytest.approx(expected, 1e-6)


def test_epsilon_is_a_close_upper_bound_where_the_exact_value_is_known():
    def exact_delta(epsilon, shift):
        """With no sampling, the steps are one Gaussian mechanism."""
        first, second = (math.erfc((epsilon / shift + side * shift / 2) / 2**0.5) / 2 for side in (-1, 1))
        return first - math.exp(epsilon) * second

    found = private_training.epsilon(1, 16, 8.0)
    assert exact_delta(found, 4 / 8) < private_training.DELTA < exact_delta(0.85 * found, 4 / 8)


@pytest.mark.parametrize(
    "arguments", [["--epochs", "0"], ["--noise", "nan"], ["--device", "abacus"], ["--data", "absent"]]
)
def test_bad_options_stop_before_training(arguments, capsys):
    with pytest.raises(SystemExit):
        private_training.main(arguments)
    assert arguments[1] in capsys.readouterr().err
