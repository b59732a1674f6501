import math

import numpy as np
import pytest

import dygrad
from dygrad import distribution as D
from dygrad.nn import functional as F

PAIRS = {
    "Normal": lambda: (D.Normal([1.0, -2.0], 0.5), D.Normal(0, 2)),
    "Uniform": lambda: (D.Uniform([0.0, 1.0], 3), D.Uniform(-1, 4)),
    "Bernoulli": lambda: (D.Bernoulli([0.2, 0.7]), D.Bernoulli(0.4)),
    "Gumbel": lambda: (D.Gumbel([0.0, 1.0], 0.5), None),
    "Independent": lambda: (D.Independent(D.Normal([[1.0, -2.0]], 0.5), 1), None),
}


@pytest.mark.parametrize("name", PAIRS)
def test_samples_agree_with_the_formulas(name):
    dygrad.seed(0)
    p, q = PAIRS[name]()
    x = p.sample([40000])
    assert tuple(x.shape) == (40000, *p.batch_shape, *p.event_shape)
    pairs = [(x, p.mean), ((x - p.mean) ** 2, p.variance), (-p.log_prob(x), p.entropy())]
    if q is not None:
        pairs.append((p.log_prob(x) - q.log_prob(x), D.kl_divergence(p, q)))
    if hasattr(p, "cdf"):
        pairs.append((x <= 0.5, p.cdf(dygrad.to_tensor(0.5))))
    for draws, expected in pairs:
        found = draws.mean(0)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=0.025)


def test_categorical_reads_logits_as_logits():
    dygrad.seed(0)
    p = D.Categorical(dygrad.to_tensor([[1.0, 3.0], [2.0, 2.0]]))
    np.testing.assert_allclose(p.sample([100, 200]).mean([0, 1]).numpy(), [0.881, 0.5], atol=0.015)
    np.testing.assert_allclose(p.probs(dygrad.to_tensor([[1], [0]])).numpy(), [[0.8808], [0.5]], atol=1e-4)
    assert p.sample().shape == [2] and p.sample([0]).shape == [0, 2]


@pytest.mark.training
def test_masked_classes_add_nothing():
    logits = dygrad.to_tensor([0.0, -math.inf, 0.0], stop_gradient=False)
    p = D.Categorical(logits)
    total = p.entropy() + p.kl_divergence(p)
    total.backward()
    assert total.item() == pytest.approx(math.log(2))
    np.testing.assert_allclose(logits.grad.numpy(), 0, atol=1e-7)


@pytest.mark.training
@pytest.mark.parametrize("kind", [D.Normal, D.Uniform, D.Gumbel])
def test_rsample_is_differentiable(kind):
    first, second = (dygrad.to_tensor(values, stop_gradient=False) for values in ([0.1, 0.2], [1.5]))
    dygrad.testing.gradgradcheck(lambda a, b: kind(a, b).rsample([3]), [first, second])


def test_a_seed_fixes_the_sample():
    for p in D.Normal(0, 1), D.Uniform(0, 1):
        assert p.sample([3], seed=5).tolist() == p.sample([3], seed=5).tolist() != p.sample([3]).tolist()


def test_registered_formulas_and_errors():
    class Point(D.Distribution):
        pass

    with pytest.raises(NotImplementedError, match="register_kl"):
        D.kl_divergence(D.Normal(0, 1), Point())
    D.register_kl(D.Distribution, Point)(lambda p, q: dygrad.to_tensor(math.inf))
    assert D.kl_divergence(D.Normal(0, 1), Point()) == math.inf
    with pytest.raises(TypeError, match="scale"):
        D.Normal(0, "1")
    with pytest.raises(TypeError, match="loc must be real"):
        D.Normal([1j], 1)
    with pytest.raises(dygrad.errors.InvalidArgumentError, match="lists of equal lengths"):
        D.Normal([[0], [0, 1]], 1)
    with pytest.raises(ValueError, match="Normal"):
        D.Normal([0, 1], [1, 2, 3])


@pytest.mark.training
def test_gumbel_softmax_draws_classes_and_passes_the_soft_gradient():
    x = dygrad.log(dygrad.to_tensor([[0.2], [0.8]])).tile([1, 20000]).requires_grad_()
    gradients = []
    for hard in False, True:
        dygrad.seed(0)
        y = F.gumbel_softmax(x, 0.5, hard, 0)
        gradients.append(dygrad.grad(y[0], x)[0].numpy())
    assert y.unique().tolist() == [0, 1]
    np.testing.assert_allclose(y.mean(1).numpy(), [0.2, 0.8], atol=0.01)
    np.testing.assert_array_equal(*gradients)
    assert gradients[0][0].mean() > 0.1


@pytest.mark.parametrize("batch", [(), (1,), (3,), (2, 3)])
@pytest.mark.parametrize("shape", [(), (1,), (3,), (2, 3)])
def test_categorical_gives_each_sample_its_own_log_prob(batch, shape):
    logits = dygrad.randn([*batch, 3])
    p = D.Categorical(logits)
    classes = p.sample(shape)
    logs = np.broadcast_to(F.log_softmax(logits).numpy(), (*shape, *batch, 3))
    expected = np.take_along_axis(logs, classes.numpy()[..., None], -1)[..., 0]
    np.testing.assert_array_equal(p.log_prob(classes).numpy(), expected, strict=True)


def test_categorical_refuses_what_is_no_sample():
    p = D.Categorical(dygrad.zeros([2, 3]))
    for value, error in ([0, -1], ValueError), ([0, 3], IndexError), ([0, 1, 2], ValueError):
        with pytest.raises(error):
            p.log_prob(dygrad.to_tensor(value))


def test_bernoulli_is_certain_at_the_ends_and_refuses_logits():
    p = D.Bernoulli(dygrad.to_tensor([0.0, 1.0], "bfloat16"))
    assert p.sample([2000]).astype("float32").mean(0).tolist() == p.mean.tolist() == [0, 1]
    with pytest.raises(ValueError, match="sigmoid"):
        D.Bernoulli([0.5, 2.0])
