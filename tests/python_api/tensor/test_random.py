import math
import pickle
import threading

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core import generator
from dygrad.kernels.core.errors import DygradError

FLOATS = ["float16", "bfloat16", "float32", "float64"]
N = 100_000


@pytest.fixture(autouse=True)
def seeded():
    dygrad.seed(1)


def values(tensor):
    return tensor.numpy().astype(np.float64)


def assert_frequencies(drawn, probabilities):
    """Each count is within 4.5 deviations of its expectation."""
    p, n = np.array(probabilities), np.size(drawn)
    counts = np.bincount(np.ravel(drawn).astype(int), minlength=len(p))
    assert (np.abs(counts - n * p) <= 4.5 * np.sqrt(n * p * (1 - p))).all(), counts / n


def test_seed_and_state_repeat_the_draws():
    first = dygrad.rand([5]).tolist()
    state = pickle.loads(pickle.dumps(dygrad.get_rng_state()))
    second = dygrad.rand([5]).tolist()
    assert first != second
    dygrad.set_rng_state(state)
    assert dygrad.rand([5]).tolist() == second
    assert dygrad.Generator().manual_seed(1).initial_seed() == 1
    assert dygrad.rand([5]).tolist() == first
    dygrad.manual_seed(2**32 + 1)
    assert dygrad.rand([5]).tolist() != first


def test_a_seed_argument_leaves_the_generator_alone():
    state = dygrad.get_rng_state()
    assert dygrad.uniform([4], seed=3).tolist() == dygrad.zeros([4]).uniform_(seed=3).tolist()
    assert dygrad.get_rng_state() == state


def test_threads_never_share_a_draw():
    drawn = []

    def work():
        drawn.extend([dygrad.randint(0, 2**62).item() for _ in range(500)])

    workers = [threading.Thread(target=work) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    dygrad.seed(1)
    assert sorted(drawn) == sorted(dygrad.randint(0, 2**62).item() for _ in range(2000))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-0.3, 0.3), (100.2, 101.6), (-2, 0), (-6e4, 6e4)])
def test_uniform_stays_in_its_half_open_range(dtype, low, high):
    drawn = values(dygrad.uniform([N], dtype, low, high))
    assert low <= drawn.min() and drawn.max() < high


@pytest.mark.parametrize(("dtype", "limit"), [("float32", 3e38), ("float64", 1.7e308)])
def test_uniform_is_even_over_the_widest_range(dtype, limit):
    assert_frequencies((values(dygrad.uniform([N], dtype, -limit, limit)) / limit + 1) * 5, [0.1] * 10)


def test_uniform_on_one_point():
    assert dygrad.uniform([2], min=0.1, max=0.1).tolist() == [np.float32(0.1)] * 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_normal_has_the_right_shape_and_independent_pairs(dtype):
    drawn = values(dygrad.zeros([4 * N], dtype).normal_(3, 2))
    edges = np.arange(-3.5, 4, 0.5)
    below = [0, *(0.5 * math.erfc(-edge / math.sqrt(2)) for edge in edges), 1]
    assert_frequencies(np.digitize((drawn - 3) / 2, edges), np.diff(below))
    assert_frequencies(2 * (drawn[::2] > 3) + (drawn[1::2] > 3), [0.25] * 4)


@pytest.mark.training
def test_normal_of_tensors_passes_gradients():
    mean, std = dygrad.full([2, 3], 5.0, requires_grad=True), dygrad.full([6], 2.0, requires_grad=True)
    drawn = dygrad.normal(mean, std)
    drawn.sum().backward()
    assert mean.grad.tolist() == [[1] * 3] * 2
    np.testing.assert_allclose(std.grad.numpy(), (drawn.numpy().ravel() - 5) / 2, atol=1e-6)


def test_randint_is_even_also_where_a_remainder_would_not_be():
    assert_frequencies(dygrad.randint(-2, 5, [N], "int32").numpy() + 2, [1 / 7] * 7)
    wide = dygrad.randint(-(2**63), 2**62, [N]).numpy()
    assert_frequencies(wide // 2**62 + 2, [1 / 3] * 3)
    assert_frequencies(wide % 3, [1 / 3] * 3)
    assert_frequencies(dygrad.randint(-(2**63), 2**63, [N]).numpy() < 0, [0.5, 0.5])


def test_randperm_gives_each_order_equally_often():
    assert sorted(dygrad.randperm(1000, "int32").tolist()) == list(range(1000))
    orders = np.array([dygrad.randperm(3).tolist() for _ in range(1500)])
    assert_frequencies(2 * orders[:, 0] + (orders[:, 1] > orders[:, 2]), [1 / 6] * 6)


def test_bernoulli():
    drawn = dygrad.bernoulli(dygrad.to_tensor([0.0, 0.2, 1.0]).expand([N, 3])).numpy()
    assert not drawn[:, 0].any() and drawn[:, 2].all()
    assert_frequencies(drawn[:, 1], [0.8, 0.2])
    assert_frequencies(dygrad.zeros([N]).bernoulli_(0.7).numpy(), [0.3, 0.7])


def test_multinomial_with_replacement():
    weights = np.array([[0, 1, 0, 3, 4, 2, 0], [1e308, 0, 0, 0, 0, 0, 1e308]])
    drawn = dygrad.multinomial(dygrad.to_tensor(weights), N, replacement=True).numpy()
    assert_frequencies(drawn[0], weights[0] / 10)
    assert_frequencies(drawn[1], [0.5, 0, 0, 0, 0, 0, 0.5])


def test_multinomial_without_replacement():
    p = np.array([0.5, 0, 0.3, 0.2])
    drawn = dygrad.to_tensor(np.tile(p, (N // 4, 1))).multinomial(2).numpy()
    pairs = p[:, None] * p / (1 - p[:, None]) * (1 - np.eye(4))
    assert_frequencies(4 * drawn[:, 0] + drawn[:, 1], pairs.ravel())


def test_shapes_and_dtypes():
    half = dygrad.zeros([2, 3], "float16")
    for tensor, shape, dtype in [
        (dygrad.rand(2, 3, dtype="float64"), [2, 3], "float64"),
        (dygrad.randn(size=[]), [], "float32"),
        (dygrad.standard_normal([0, 2]), [0, 2], "float32"),
        (dygrad.rand_like(half), [2, 3], "float16"),
        (dygrad.randn_like(half, "float32"), [2, 3], "float32"),
        (dygrad.randint_like(half, 5), [2, 3], "float16"),
        (dygrad.randint(5), [1], "int64"),
        (dygrad.randperm(0), [0], "int64"),
        (dygrad.normal(half), [2, 3], "float16"),
        (dygrad.bernoulli(half, 0.5), [2, 3], "float16"),
        (dygrad.multinomial(dygrad.ones([4])), [1], "int64"),
    ]:
        assert (tensor.shape, tensor.dtype.name) == (shape, dtype)


@pytest.mark.parametrize(
    ("match", "call"),
    [
        ("seed", lambda: dygrad.seed(1.5)),
        ("64 bits", lambda: dygrad.seed(2**64)),
        ("get_rng_state", lambda: dygrad.set_rng_state([(1, -1)])),
        ("float type", lambda: dygrad.rand([2], "int32")),
        ("in order", lambda: dygrad.uniform([2], min=1, max=0)),
        ("finite in float16", lambda: dygrad.uniform([2], "float16", 0, 1e5)),
        ("finite", lambda: dygrad.uniform([2], max=math.nan)),
        ("std", lambda: dygrad.normal(0, -1, [2])),
        ("shape", lambda: dygrad.normal()),
        ("at least one", lambda: dygrad.randint(3, 3)),
        ("int32", lambda: dygrad.randint(0, 2**31 + 1, dtype="int32")),
        ("bfloat16", lambda: dygrad.randperm(300, "bfloat16")),
        ("probabilities", lambda: dygrad.bernoulli(dygrad.to_tensor([math.nan]))),
        ("negative", lambda: dygrad.multinomial(dygrad.to_tensor([1.0, -1.0]))),
        ("2 positive", lambda: dygrad.multinomial(dygrad.to_tensor([1.0, 0.0]), 2)),
    ],
)
def test_errors(match, call):
    with pytest.raises(DygradError, match=match):
        call()


def test_a_signal_handler_may_use_the_generator_that_it_interrupts():
    with generator._lock:
        assert generator._lock.acquire(timeout=1)
        generator._lock.release()
        assert dygrad.get_rng_state()[0] == generator.default_generator.get_state()
