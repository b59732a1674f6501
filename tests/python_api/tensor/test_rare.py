"""The rarer functions, at the edges of their dtypes and where they change a tensor."""

import itertools
import math

import numpy as np
import pytest

import dygrad
from dygrad import errors, linalg, to_tensor


def edges(dtype):
    limits = np.finfo(dtype)
    sizes = [
        0,
        limits.smallest_subnormal,
        limits.tiny,
        0.75,
        1,
        np.nextafter(dtype(64), dtype(0)),
        limits.max,
        np.inf,
    ]
    return np.array([*sizes, *np.negative(sizes), np.nan], dtype)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_digits_of_floats_are_exact(dtype):
    values = edges(dtype)
    x = to_tensor(values)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(x[:, None].nextafter(x).numpy(), np.nextafter(values[:, None], values))
        for found, expected in zip(x.frexp(), np.frexp(values)):
            np.testing.assert_array_equal(found.numpy(), expected)
        powers = np.array([-5000, -270, -140, -1, 0, 7, 130, 270, 1100, 5000])
        wide = values.astype(np.promote_types(dtype, np.float32))
        np.testing.assert_array_equal(
            x[:, None].ldexp(to_tensor(powers)).numpy(), np.ldexp(wide[:, None], powers)
        )


def test_divisors_of_large_integers():
    x, y = [7540113804746346429, 3 * 2**61, -(2**63)], [4660046610375530309, 2**60, 6]
    assert dygrad.gcd(to_tensor(x), to_tensor(y)).tolist() == list(map(math.gcd, x, y))
    assert dygrad.lcm(to_tensor(3 * 2**61), to_tensor(2**60)).item() == 3 * 2**61


def test_incomplete_gamma_keeps_its_digits_in_the_tails_and_for_large_shapes():
    def upper(a, x):
        return dygrad.gammaincc(to_tensor(a, "float64"), to_tensor(x, "float64")).item()

    assert upper(1, 600) == pytest.approx(math.exp(-600), rel=1e-12, abs=0)
    assert upper(0.5, 100) == pytest.approx(math.erfc(10), rel=1e-12, abs=0)
    assert dygrad.gammainc(to_tensor(1.0), to_tensor(1e-20)).item() == pytest.approx(1e-20, rel=1e-6, abs=0)
    for a in 1e6, 1e6 + 1, 1e300:
        assert upper(a, a) == pytest.approx(0.5 - 1 / (3 * math.sqrt(2 * math.pi * a)), rel=1e-11)
    for x in 997e3, 1005e3:  # One method ends at a million, and another begins.
        assert upper(1e6 + 1e-9, x) == pytest.approx(upper(1e6, x), rel=1e-10, abs=0)


@pytest.mark.parametrize(("size", "r"), [(0, 1), (3, 3), (3, 4), (1, 3), (24, 22)])
def test_combinations_cost_what_their_result_does(size, r):
    x = dygrad.arange(size)
    assert x.combinations(r).tolist() == list(map(list, itertools.combinations(range(size), r)))
    repeated = itertools.combinations_with_replacement(range(min(size, 2)), r)
    assert x[:2].combinations(r, True).tolist() == list(map(list, repeated))


def test_a_tensor_takes_other_memory():
    source, x = dygrad.arange(6.0), dygrad.zeros([1])
    x.set_(source, [2], [2], 4).fill_(9)
    assert source.tolist() == [0, 9, 2, 9, 4, 5] and x._is_shared_buffer_with(source)
    with pytest.raises(errors.DygradError):
        x.set_(source, [7])
    x.get_tensor().set(np.arange(3), dygrad.CPUPlace())
    assert np.array(x.get_tensor()).tolist() == [0, 1, 2] and x.dtype is dygrad.int64
    assert x.cast_("bool") is x and x.tolist() == [False, True, True] and x.set_().shape == [0]
    assert dygrad.asarray(source, copy=False).data_ptr() == source.data_ptr()
    with pytest.raises(ValueError, match="copy is False"):
        dygrad.asarray(source, dtype="int32", copy=False)


def test_geometric_values_count_trials():
    dygrad.seed(0)
    counts = dygrad.zeros([40000]).geometric_(0.25).long().bincount().numpy()[:4] / 40000
    np.testing.assert_allclose(counts, [0, 0.25, 0.1875, 0.1406], atol=0.01)
    assert dygrad.zeros([2]).geometric_(1).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 0.625, 0.375, 0]),
        ({"threshold": dygrad.full([20000], 0.35)}, [0, 1, 0, 0]),
        ({"mode": "non-truncated"}, [0, 5 / 8.4, 3.4 / 8.4, 0]),
    ],
)
def test_top_p_sampling(options, expected):
    x = to_tensor([[0.1, 0.5, 0.34, 0.06]]).tile([20000, 1])
    values, ids, _, top = x.top_p_sampling(dygrad.full([20000], 0.8), seed=1, k=2, return_top=True, **options)
    np.testing.assert_allclose(ids.flatten().bincount(minlength=4).numpy() / 20000, expected, atol=0.012)
    assert values.equal_all(x.take_along_axis(ids, 1)) and top[0].tolist() == [1, 2]


def test_top_p_sampling_gives_each_row_its_seed():
    ids = dygrad.full([3, 999], 1 / 999).top_p_sampling(dygrad.ones([3]), topp_seed=to_tensor([5, 6, 5]))[1]
    assert ids[0] == ids[2] != ids[1]


def test_lu_without_pivoting_and_of_singular_matrices():
    packed, pivots = linalg.lu(to_tensor([[1.0, 2], [3, 4]]), pivot=False)
    assert packed.tolist() == [[1, 2], [3, -2]] and pivots.tolist() == [1, 2]
    assert linalg.lu(dygrad.ones([3, 3]), get_infos=True)[2].item() == 2
    with pytest.raises(ValueError, match="without pivoting"):
        linalg.lu(to_tensor([[0.0, 1], [1, 0]]), pivot=False)
    with pytest.raises(ValueError, match="pivot must be a row"):
        linalg.lu_unpack(packed, pivots - 1)


def test_low_rank_factors_give_the_matrix_back():
    x = dygrad.randn([2, 9, 2], "float64") @ dygrad.randn([2, 2, 7], "float64")
    u, s, v = linalg.svd_lowrank(x + 1, 2, M=dygrad.ones([7], "float64"))
    np.testing.assert_allclose((u * s[:, None] @ v.mT).numpy(), x.numpy(), atol=1e-9)


def test_istft_inverts_stft_or_says_why_not():
    x, window = dygrad.randn([2, 3, 64], "float64"), to_tensor(np.hanning(16))
    spectra = dygrad.signal.stft(x, 16, window=window)
    np.testing.assert_allclose(spectra.istft(16, window=window).numpy(), x.numpy(), atol=1e-12)
    with pytest.raises(ValueError, match="gap"):
        spectra.istft(16, window=window, center=False)


def test_compat_writes_pairs_and_seeds():
    out = dygrad.zeros([1]), dygrad.zeros([1])
    assert dygrad.compat.max(to_tensor([[1.0, 5]]), dim=1, out=out).indices is out[1]
    assert out[0].tolist() == [5] and out[1].tolist() == [1]
    assert dygrad.compat.seed() == dygrad.random.initial_seed()


def test_checks_of_values_and_releases(capsys):
    debugging, utils = dygrad.amp.debugging, dygrad.utils
    with pytest.raises(errors.NonFiniteError, match="x of op has 1 NaN"):
        debugging.check_numerics(to_tensor([1, math.nan]), "op", "x")
    counts, _ = debugging.check_numerics(to_tensor([math.inf]), "op", "x", debugging.DebugMode.CHECK_NAN_INF)
    assert counts.tolist() == [0, 1, 0] and "1 infinite" in capsys.readouterr().out
    debugging.enable_tensor_checker(debugging.TensorCheckerConfig(True))
    try:
        with pytest.raises(errors.NonFiniteError):
            to_tensor(-1.0).log()
    finally:
        debugging.disable_tensor_checker()
    utils.require_version("2.6", "3.3.1")
    for versions in ("3.10",), ("2", "3.3"):
        with pytest.raises(RuntimeError, match="follows"):
            utils.require_version(*versions)
    with pytest.warns(FutureWarning, match="since 2.0. Use new"):
        assert utils.deprecated("new", "2.0", level=1)(lambda: 3)() == 3
    with pytest.raises(RuntimeError, match="deprecated"):
        utils.deprecated(level=2)(lambda: 3)()
    utils.run_check()
    dygrad.version.show()
    assert "works on cpu.\nfull_version: 3.3.1" in capsys.readouterr().out


@pytest.mark.training
def test_attention_over_nothing_takes_no_time_for_each_head():
    x = dygrad.empty([2**36, 2, 0, 0], requires_grad=True)
    dygrad.compat.nn.functional.scaled_dot_product_attention(x, x, x).sum().backward()
    assert x.grad.shape == x.shape
