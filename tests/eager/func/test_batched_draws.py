"""Random numbers under vmap, and checks on the values of a batch."""

import itertools

import numpy as np
import pytest

import dygrad
from dygrad import distribution as D
from dygrad.func import grad, jacrev, vmap
from dygrad.nn import functional as F

pytestmark = pytest.mark.training


def attention(x):
    x = x.reshape([1, 16, 2, 2])
    return F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)


def sample(make, how="sample"):
    return lambda x: getattr(make(x), how)([3])


# Each takes 64 numbers between 0 and 1.
DIFFERENTIABLE = {
    "dropout": F.dropout,
    "dropout on an axis": lambda x: F.dropout(x.reshape([32, 2]), axis=0),
    "dropout2d": lambda x: F.dropout2d(x.reshape([2, 32, 1, 1])),
    "alpha_dropout": F.alpha_dropout,
    "feature_alpha_dropout": lambda x: F.feature_alpha_dropout(x.reshape([2, 32, 1])),
    "rrelu": lambda x: F.rrelu(-x),
    "gumbel_softmax": F.gumbel_softmax,
    "attention": attention,
    "Normal": sample(lambda x: D.Normal(x, x), "rsample"),
    "Gamma": sample(lambda x: D.Gamma(x, x), "rsample"),
    "Beta": sample(lambda x: D.Beta(x + 1, x + 2), "rsample"),
    "Dirichlet": sample(lambda x: D.Dirichlet(x + 1), "rsample"),
}
IN_PLACE = {
    **{
        name: lambda x, name=name: getattr(x.clone(), name)()
        for name in ("uniform_", "normal_", "bernoulli_", "exponential_", "cauchy_", "log_normal_", "random_")
    },
    "geometric_": lambda x: x.clone().geometric_(x),
    "dropout in place": lambda x: F.dropout(x.clone(), inplace=True),
}
DRAWS = {
    **DIFFERENTIABLE,
    **IN_PLACE,
    "rand": lambda x: dygrad.rand([5]),
    "randn": lambda x: dygrad.randn([5], "float64"),
    "randint": lambda x: dygrad.randint(0, 1000, [5]),
    "randperm": lambda x: dygrad.randperm(20),
    "randperm of many": lambda x: dygrad.randperm(5000),
    "uniform": lambda x: dygrad.uniform([5]),
    "log_normal": lambda x: dygrad.log_normal(x, x),
    "normal": lambda x: dygrad.normal(x, x),
    "rand_like": dygrad.rand_like,
    "randn_like": dygrad.randn_like,
    "randint_like": lambda x: dygrad.randint_like(x, 0, 100),
    "bernoulli": dygrad.bernoulli,
    "poisson": lambda x: dygrad.poisson(30 * x),
    "binomial": lambda x: dygrad.binomial(dygrad.full([64], 40), x),
    "standard_gamma": dygrad.standard_gamma,
    "multinomial": lambda x: dygrad.multinomial(x, 10),
    "multinomial with replacement": lambda x: dygrad.multinomial(x, 10, True),
    "top_p_sampling": lambda x: dygrad.tensor.top_p_sampling(
        F.softmax(x).expand([12, 64]), dygrad.full([12], 0.9, x.dtype)
    )[1],
    "svd_lowrank": lambda x: dygrad.linalg.svd_lowrank(x.reshape([8, 8]), 2, 0)[1],
    **{
        name: sample(lambda x, name=name: getattr(D, name)(x))
        for name in ("Bernoulli", "ContinuousBernoulli", "Exponential", "Geometric", "Poisson", "Chi2")
    },
    **{
        name: sample(lambda x, name=name: getattr(D, name)(x, x + 1))
        for name in ("Cauchy", "Gumbel", "Laplace", "LogNormal", "Uniform")
    },
    "Categorical": lambda x: D.Categorical(x).sample([20]),
    "Multinomial": sample(lambda x: D.Multinomial(50, x)),
    "Binomial": sample(lambda x: D.Binomial(20, x)),
    "StudentT": sample(lambda x: D.StudentT(x + 2, x, x)),
    "MultivariateNormal": sample(lambda x: D.MultivariateNormal(x, dygrad.diag(x))),
    "LKJCholesky": sample(lambda x: D.LKJCholesky(3, x[0] + 1)),
}


@pytest.fixture
def x():
    dygrad.seed(0)
    return dygrad.uniform([64], "float64", 0.2, 0.8)


def copies(x, *sizes):
    return x.expand([*sizes, 64]).clone()


def assert_varies(results, randomness):
    """Along the first axis."""
    for one, other in itertools.combinations(results, 2):
        assert np.allclose(one, other, 1e-9, 1e-12) == (randomness == "same")


@pytest.mark.parametrize("name", DRAWS)
def test_same_gives_what_one_call_draws(name, x):
    batch = dygrad.stack([x, x.flip(0), x * x])
    dygrad.seed(1)
    found = vmap(DRAWS[name], randomness="same")(batch)
    for result, example in zip(found, batch):
        dygrad.seed(1)
        np.testing.assert_allclose(result.numpy(), DRAWS[name](example).numpy(), 1e-9, 1e-12)


@pytest.mark.parametrize("name", DRAWS)
def test_error_is_the_default(name, x):
    with pytest.raises(RuntimeError, match="randomness='different'"):
        vmap(DRAWS[name])(copies(x, 2))


@pytest.mark.parametrize("inner", ["same", "different"])
@pytest.mark.parametrize("outer", ["same", "different"])
@pytest.mark.parametrize("name", DRAWS)
def test_each_level_has_its_own_randomness(name, outer, inner, x):
    draw = DRAWS[name]
    functions = [draw] if name in IN_PLACE else [draw, lambda _: draw(x)]
    for function in functions:
        found = vmap(vmap(function, randomness=inner), randomness=outer)(copies(x, 2, 3)).numpy()
        assert found.shape == (2, 3, *draw(x).shape)
        for column in found.swapaxes(0, 1):
            assert_varies(column, outer)
        for row in found:
            assert_varies(row, inner)


@pytest.mark.parametrize("randomness", ["same", "different"])
@pytest.mark.parametrize("name", DRAWS)
def test_chunks_and_empty_batches(name, randomness, x):
    mapped = vmap(DRAWS[name], randomness=randomness, chunk_size=2)
    assert_varies(mapped(copies(x, 5)).numpy(), randomness)
    assert mapped(copies(x, 0)).shape == [0, *DRAWS[name](x).shape]


def test_different_draws_follow_each_example_s_law():
    dygrad.seed(0)
    means = dygrad.to_tensor([0.1, 0.5, 0.9], "float64")
    for draw in dygrad.bernoulli, dygrad.poisson, dygrad.standard_gamma, F.dropout:
        found = vmap(lambda mean, draw=draw: draw(mean.expand([20000])).mean(), randomness="different")(means)
        np.testing.assert_allclose(found.numpy(), means.numpy(), atol=0.03)


def test_different_draws_cannot_fill_a_shared_tensor(x):
    with pytest.raises(RuntimeError, match="not batched"):
        vmap(lambda _: x.normal_(), randomness="different")(copies(x, 2))


@pytest.mark.parametrize("inner", ["same", "different"])
@pytest.mark.parametrize("outer", ["same", "different"])
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_backward_repeats_the_draw(name, outer, inner, x):
    def loss(x):
        return DIFFERENTIABLE[name](x).sin().sum()

    def mapped(function, batch):
        dygrad.seed(1)
        return vmap(vmap(function, randomness=inner), randomness=outer)(batch)

    batch = copies(x, 2, 3)
    outside = grad(lambda batch: mapped(loss, batch).sum())(batch).numpy()
    for inside in grad(loss), lambda x: jacrev(lambda x: loss(x)[None])(x)[0]:
        np.testing.assert_allclose(mapped(inside, batch).numpy(), outside, 1e-8, 1e-10)
    if name not in ("Gamma", "Beta", "Dirichlet"):  # Their gradients are implicit, and no slope of the draw.
        step = 1e-6 * dygrad.randn([64], "float64")
        change = (mapped(loss, batch + step) - mapped(loss, batch - step)) / 2
        np.testing.assert_allclose(outside @ step.numpy(), change.numpy(), 1e-5, 1e-12)
    shared = mapped(lambda _: grad(loss)(x), batch).numpy()
    np.testing.assert_allclose(shared, outside, 1e-8, 1e-10)


TABLE = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize(
    ("function", "good", "bad", "match"),
    [
        (lambda x, i: x[i], [2], [3], "out of range"),
        (lambda x, i: x.index_add(i, 0, x[:1]), [-3], [-4], "out of range"),
        (lambda x, i: F.embedding(i, x), [2], [-1], "out of range"),
        (lambda x, i: F.embedding(i, x), [2], [3], "out of range"),
        (lambda x, i: F.cross_entropy(x, i), [0, 1, 3], [0, 1, 4], "out of range"),
        (lambda x, i: F.cross_entropy(x, i), [0.0, 1, 3], [0, 1.5, 3], "whole"),
        (lambda x, i: F.one_hot(i, 4), [3], [4], "run from 3 to 4"),
        (lambda x, i: 7 // i, [3], [0], "division by zero"),
        (lambda x, a: dygrad.linalg.inv(a), [[1.0]], [[0.0]], "singular"),
        (lambda x, a: dygrad.linalg.cholesky(a), [[1.0]], [[-1.0]], "positive definite"),
        (lambda x, p: D.Bernoulli(p).entropy(), [0.5], [1.5], "probs"),
        (lambda x, q: x.quantile(q), [0.5], [1.5], "q must"),
        (lambda x, m: x[0].masked_scatter(m, x[1, :1]), [True] + [False] * 3, [True] * 4, "needs 4"),
    ],
)
@pytest.mark.parametrize("table_axis", [None, 0])
def test_one_bad_example_is_refused(function, good, bad, match, table_axis):
    table = dygrad.to_tensor(TABLE if table_axis is None else np.stack([TABLE] * 3))
    mapped = vmap(function, (table_axis, 0))
    expected = function(dygrad.to_tensor(TABLE), dygrad.to_tensor(good))
    np.testing.assert_allclose(mapped(table, dygrad.to_tensor([good] * 3))[1].numpy(), expected.numpy(), 1e-6)
    with pytest.raises((ValueError, IndexError), match=match):
        mapped(table, dygrad.to_tensor([good, bad, good]))


@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"scale_grad_by_freq": True}])
@pytest.mark.parametrize("padding_idx", [None, 1])
def test_gradients_of_an_embedding_stay_per_example(options, padding_idx):
    table, ids = dygrad.to_tensor(TABLE), dygrad.to_tensor([[0, 0, 1], [2, 1, 1]])
    gradient = grad(lambda table, ids: F.embedding(ids, table, padding_idx, **options).sin().sum())
    expected = [gradient(table, example).numpy() for example in ids]
    np.testing.assert_allclose(vmap(gradient, (None, 0))(table, ids).numpy(), expected)


def test_print_shows_all_examples():
    texts = []
    vmap(vmap(lambda x: texts.append(str(x)) or x))(dygrad.arange(12).reshape([2, 3, 2]))
    assert texts[0].startswith("Tensor(shape=[2], batch=[2, 3], dtype=int64")
    assert "[10, 11]" in texts[0]
