"""Sparse tensors give what their dense forms give, in values and in two orders of gradients."""

import copy
import pickle

import numpy as np
import pytest

import dygrad
from dygrad import sparse
from dygrad._variant import INFERENCE_ONLY
from dygrad.errors import DygradError
from dygrad.kernels.ops.sparse import sampled_matmul, sparse_matmul

trains = pytest.mark.skipif(INFERENCE_ONLY, reason="needs gradients")
SHAPE = (2, 3, 4)


def normal(*shape, seed=0):
    return dygrad.to_tensor(np.random.default_rng(seed).standard_normal(shape))


def made(kind, seed):
    """A function from values to a sparse tensor, and some values. Entries are shuffled, and some repeated."""
    rng = np.random.default_rng(seed)
    depth, count = {"blocks": 1, "rows": 2}.get(kind, 3), 0 if kind == "empty" else 12
    indices = np.stack([rng.integers(0, size, count) for size in SHAPE[:depth]])

    def build(values):
        x = sparse.sparse_coo_tensor(indices, values, SHAPE, stop_gradient=values.stop_gradient)
        return x.to_sparse_csr() if kind == "csr" else x

    def dense(values):
        zeros = dygrad.zeros(SHAPE, "float64")
        return dygrad.scatter_nd_add(zeros, dygrad.to_tensor(indices.T), values)

    return build, dense, normal(count, *SHAPE[depth:], seed=seed)


def swapped(p, x):
    return p.transpose(x, [0, 2, 1])


FUNCTIONS = {
    "tanh": lambda p, x, y: p.tanh(x),
    "pow": lambda p, x, y: p.pow(x, 3),
    "add": lambda p, x, y: x + y,
    "subtract": lambda p, x, y: -x - 2 * y / 3,
    "multiply": lambda p, x, y: x * y + x * x,
    "transpose": lambda p, x, y: p.transpose(x, [2, 0, 1]),
    "reshape": lambda p, x, y: p.reshape(x, [0, 2, -1]),
    "regroup": lambda p, x, y: p.reshape(x, [3, 8]),
    "slice": lambda p, x, y: p.slice(x, [0, -1], [1, -3], [5, 3]),
    "sum": lambda p, x, y: p.sum(x, 1),
    "sum of axes": lambda p, x, y: p.sum(x, [0, 2], keepdim=True),
    "sum of all": lambda p, x, y: p.sum(x, keepdim=True),
    "by sparse": lambda p, x, y: x @ swapped(p, y),
    "by dense": lambda p, x, y: x @ swapped(dygrad, y.to_dense()),
    "of dense": lambda p, x, y: x.to_dense() @ swapped(p, y),
    "mv": lambda p, x, y: p.mv(p.reshape(x, [6, 4]), y.to_dense().sum([0, 1])),
    "addmm": lambda p, x, y: p.addmm(normal(6, 6), p.reshape(x, [6, 4]), y.to_dense().reshape([4, 6]), 2, 3),
}


def derivatives(function, leaves):
    out = function(*leaves).to_dense()
    if INFERENCE_ONLY:
        return [out]
    first = dygrad.grad((out * normal(*out.shape)).sin().sum(), leaves, create_graph=True, allow_unused=True)
    first = [g for g in first if g is not None]
    second = dygrad.grad(sum(g.square().sum() for g in first), leaves, allow_unused=True)
    return [out, *first, *(g for g in second if g is not None)]


@pytest.mark.parametrize("kinds", ["coo coo", "csr csr", "blocks rows", "rows csr", "empty coo"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_agrees_with_the_dense_one(name, kinds):
    (x, dense_x, a), (y, dense_y, b) = (made(kind, seed) for seed, kind in enumerate(kinds.split()))
    a.stop_gradient = b.stop_gradient = INFERENCE_ONLY
    found = derivatives(lambda a, b: FUNCTIONS[name](sparse, x(a), y(b)), [a, b])
    expected = derivatives(lambda a, b: FUNCTIONS[name](dygrad, dense_x(a), dense_y(b)), [a, b])
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-9, strict=True)


@pytest.mark.parametrize("kind", ["coo", "csr", "rows"])
def test_a_masked_product_is_the_product_at_the_entries(kind):
    build, _, values = made(kind, 0)
    mask, x, y = build(values), normal(2, 3, 5), normal(2, 5, 4, seed=1)
    x.stop_gradient = y.stop_gradient = INFERENCE_ONLY
    expected = derivatives(lambda x, y: (x @ y) * (mask.to_dense() != 0), [x, y])
    for function in (lambda x, y: sparse.masked_matmul(x, y, mask), lambda x, y: sparse.mask_as(x @ y, mask)):
        for ours, theirs in zip(derivatives(function, [x, y]), expected, strict=True):
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-9)


@pytest.mark.parametrize("dtype", ["int64", "float16", "complex64"])
def test_products_in_other_dtypes(dtype):
    x = np.array([[0, 2], [3, 0]]).astype(dtype) * (1 + 1j if dtype == "complex64" else 1)
    tensor = dygrad.to_tensor(x)
    np.testing.assert_array_equal((tensor.to_sparse_csr() @ tensor).numpy(), x @ x, strict=True)


@pytest.mark.parametrize("width", [1, 7, 64, 16 * 15 + 3])
def test_large_products_have_the_same_bits_in_any_order_of_rows(width):
    rng = np.random.default_rng(0)
    rows, columns, values = rng.integers(0, 900, 20000), rng.integers(0, 700, 20000), rng.random(20000, "f")
    dense, order, matrix = (
        rng.random((700, width), "f"),
        np.argsort(rows, kind="stable"),
        np.zeros((900, 700)),
    )
    np.add.at(matrix, (rows, columns), values)
    shuffled, ordered = (
        sparse_matmul(*map(dygrad.to_tensor, (values[key], dense, rows[key], columns[key])), 900).numpy()
        for key in (slice(None), order)
    )
    np.testing.assert_array_equal(shuffled, ordered)
    np.testing.assert_allclose(ordered, matrix @ dense, rtol=1e-5)
    sampled = sampled_matmul(*map(dygrad.to_tensor, (ordered, dense, rows, columns)))
    np.testing.assert_allclose(sampled.numpy(), (ordered.astype("d") @ dense.T)[rows, columns], rtol=1e-5)


def test_nothing_makes_the_dense_form():
    n = 10**6
    x = sparse.sparse_coo_tensor([[n - 1, 5], [5, n - 1]], [2.0, 3.0], [n, n])
    square = (x @ x + sparse.transpose(x, [1, 0])).to_sparse_csr()
    assert square.values().tolist() == [6, 2, 3, 6]
    assert (x @ dygrad.ones([n, 2])).sum().item() == 10
    assert sparse.masked_matmul(dygrad.ones([n, 2]), dygrad.ones([2, n]), x).values().tolist() == [2, 2]


@trains
def test_a_gradient_is_sparse_and_counts_a_repeated_place_once():
    x = sparse.sparse_coo_tensor([[2, 0, 2]], [1.0, 2.0, 3.0], stop_gradient=False)
    x.register_hook(lambda g: g * 10)
    sparse.square(x).backward(dygrad.to_tensor([1.0, 5.0, 2.0]), retain_graph=True)
    assert x.grad.is_sparse_coo() and x.grad.numpy().tolist() == [40, 0, 160]
    x.clear_grad()
    assert not x.grad.numpy().any()


@trains
def test_grad_takes_and_gives_sparse_tensors():
    x = dygrad.to_tensor([[0.0, 2.0], [3.0, 0.0]]).to_sparse_csr()
    x.stop_gradient = False
    seed = sparse.sparse_coo_tensor([[1, 0], [0, 0]], [2.0, 7.0], [2, 2])
    (first,) = dygrad.grad(x**3, x, seed, create_graph=True)
    assert first.is_sparse_csr() and first.numpy().tolist() == [[0, 0], [54, 0]]
    dygrad.autograd.backward([first])
    assert x.grad.values().tolist() == [0, 36]


@trains
def test_a_result_has_flags_of_its_own():
    values = dygrad.to_tensor([1.0], stop_gradient=False)
    assert sparse.sparse_coo_tensor([[0]], values).stop_gradient
    x = sparse.sparse_coo_tensor([[0]], values, stop_gradient=False).coalesce()
    for result in (x.coalesce(), x.clone(), sparse.cast(x), sparse.transpose(x, [0]), sparse.reshape(x, [1])):
        result.stop_gradient = True
    assert not x.stop_gradient and not values.stop_gradient


def test_indices_are_copies():
    indices = dygrad.to_tensor([[0, 1]])
    x = sparse.sparse_coo_tensor(indices, [1.0, 2.0])
    indices.fill_(9), x.indices().fill_(9)
    assert x.numpy().tolist() == [1, 2]


@pytest.mark.parametrize("kind", ["coo", "csr", "rows", "empty"])
def test_copies_and_pickles(kind):
    build, _, values = made(kind, 0)
    x = sparse.cast(build(values), "int32")
    for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x), copy.copy(x)):
        assert isinstance(twin, dygrad.Tensor) and twin.is_sparse() and repr(twin) == repr(x)
        assert (twin.cols() if kind == "csr" else twin.indices()).dtype is dygrad.int32


@pytest.mark.parametrize(
    "call",
    [
        dygrad.exp,
        dygrad.mean,
        dygrad.to_tensor,
        dygrad.nn.functional.softmax,
        np.asarray,
        bool,
        lambda x: dygrad.concat([x, x]),
        lambda x: dygrad.matmul(x, x),
        lambda x: x.to_dense() + x,
        lambda x: x.to_dense() == x,
        lambda x: x.to_dense().set_value(x),
        lambda x: x.exp(),
        lambda x: x[0],
    ],
)
def test_a_dense_op_refuses_a_sparse_tensor(call):
    with pytest.raises(TypeError, match="sparse tensor cannot be used here") as caught:
        call(dygrad.eye(2).to_sparse_csr())
    assert isinstance(caught.value, DygradError)


@pytest.mark.parametrize(
    ("function", "args", "match"),
    [
        (sparse.sparse_coo_tensor, ([[0], [5]], [1.0], [9, 5]), "need sizes"),
        (sparse.sparse_coo_tensor, ([[-1]], [1.0], [3]), "negative"),
        (sparse.sparse_coo_tensor, ([[0.5]], [1.0]), "integers"),
        (sparse.sparse_coo_tensor, ([[0, 1]], [1.0]), "nnz"),
        (sparse.sparse_coo_tensor, ([[0]], [[1.0, 2.0]], [3, 3]), "and then"),
        (sparse.sparse_csr_tensor, ([0, 2, 1], [0], [1.0], [2, 2]), "must rise"),
        (sparse.sparse_csr_tensor, ([0, 1], [0], [1.0], [2, 2]), "one more number"),
        (sparse.sparse_csr_tensor, ([0, 1], [2], [1.0], [1, 2]), "need sizes"),
    ],
)
def test_bad_entries_are_refused(function, args, match):
    with pytest.raises(DygradError, match=match):
        function(*args)


@pytest.mark.parametrize("entries", [9, 60, 900], ids=["fewer than rows", "few", "more than cells"])
def test_merging_and_squaring_at_any_density(entries):
    rng, dense = np.random.default_rng(0), np.zeros((20, 20))
    places, values = rng.integers(0, 20, (2, entries)), rng.random(entries) + 1
    np.add.at(dense, tuple(places), values)
    x = sparse.sparse_coo_tensor(places, values, [20, 20], "float64")
    for found, expected in (x.coalesce(), dense), (sparse.matmul(x, x), dense @ dense):
        np.testing.assert_array_equal(found.indices().numpy(), expected.nonzero())
        np.testing.assert_allclose(found.values().numpy(), expected[expected != 0])
