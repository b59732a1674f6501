import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import nn
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.cpu import native
from dygrad.kernels.ops._fused import block_depth, pack_matrices, packed_linear
from tests.python_api.passes.data import normal, weight
from tests.support import at_thread_counts, run_python

W, B, SQUARE = weight(9, 21), weight(21), weight(9, 9)
PACKED = ["packed_linear"]
GELU = native.Activation(dygrad.kernels.ops.activation.gelu, (), dygrad.float32)


def norm(x, variance=None):
    variance = B * B + 0.5 if variance is None else variance
    return F.batch_norm(x, B + 1, variance, B - 1, B, epsilon=0.0)


CASES = {
    "bias": (lambda x: F.linear(x, W, B), PACKED),
    "transposed": (lambda x: dygrad.matmul(x, SQUARE, transpose_y=True), PACKED),
    "scales and shifts": (lambda x: 2 - ((B + x @ W) * B / 3 - B.reshape([1, 21])) / (B * B + 1), PACKED),
    "one number to add": (lambda x: F.linear(x, W, B[:1]), PACKED),
    "addmm": (lambda x: dygrad.addmm(B, x, W, beta=0.5, alpha=2.0), PACKED),
    "addend": (lambda x: dygrad.addmm(x, x, SQUARE, alpha=2.0), PACKED),
    "scaled addend": (lambda x: dygrad.addmm(x, x, SQUARE, beta=3.0), ["matmul"]),
    "ignored addend": (lambda x: dygrad.addmm(x * np.nan, x, SQUARE, beta=0.0), PACKED),
    "residual": (lambda x: F.relu(x + x @ SQUARE), PACKED),
    "two products": (lambda x: F.silu(x @ W + (x @ SQUARE) @ W), PACKED * 3),
    "batch norm": (lambda x: F.relu(norm(F.linear(x, W, B))), PACKED),
    "through a reshape": (lambda x: F.gelu((x @ W).reshape([-1, 1, 21]) + B), PACKED),
    "narrow": (lambda x: x @ W[:, :1] * 2 + 1, ["matmul"]),
    "rows mixed by a reshape": (lambda x: (x @ W).reshape([-1, 3, 7]) + B[:7], [*PACKED, "add"]),
    "activation first": (lambda x: F.relu(x @ SQUARE) + x, [*PACKED, "add"]),
    "product read twice": (lambda x: F.relu(y := x @ W + B) + y, [*PACKED, "relu", "add"]),
    "product returned": (lambda x: (y := x @ W, y + B), [*PACKED, "add"]),
    "product doubled": (lambda x: (y := x @ W) + y, [*PACKED, "add"]),
    "product as a divisor": (lambda x: B / (x * x @ (W * W)), ["multiply", *PACKED, "divide"]),
    "more axes": (lambda x: x @ W + B.reshape([1, 1, 21]), [*PACKED, "add"]),
    "wider dtype": (lambda x: x @ SQUARE + x.astype("float64"), [*PACKED, "cast", "add"]),
    "infinite scale": (lambda x: x @ W * (B * np.inf), [*PACKED, "multiply"]),
    "no variance": (lambda x: norm(x @ W, B * 0), [*PACKED, "fixed_batch_norm"]),
    "norm of another axis": (lambda x: norm(x.reshape([-1, 1, 9]).tile([1, 21, 1]) @ W), None),
    "weight from the input": (lambda x: x @ x.t(), ["matmul"]),
    "transposed input": (lambda x: dygrad.matmul(x[:1].tile([9, 1]), W, transpose_x=True), None),
}


@pytest.mark.parametrize("name", CASES)
def test_what_a_product_takes_in(serve, name):
    model, work = CASES[name]
    served = serve(model, normal(5, 9))
    assert work in (None, served.work)
    served(normal(1, 9))


@pytest.mark.parametrize(
    "name",
    ["relu", "relu6", "gelu", "silu", "tanh", "sigmoid", "leaky_relu", "hardswish", "mish", "softplus"],
)
def test_activations(serve, name):
    served = serve(lambda x: getattr(F, name)(F.linear(x, W, B)), normal(2, 3, 9) * 3, free=2)
    assert served.work == PACKED
    served(np.float32([[[np.nan] * 9, [np.inf] + [0] * 8, [1e30] + [0] * 8]]))
    served(normal(0, 3, 9))


def test_a_residual_that_broadcasts_when_it_runs(serve):
    served = serve(lambda x, y: F.gelu(F.linear(x, W, B) + y), normal(3, 4, 9), normal(3, 4, 21), free=2)
    for rows, other_rows in [((3, 4), (1, 4)), ((1, 1), (3, 4)), ((3, 1), (1, 3)), ((1, 2), (0, 2))]:
        served(normal(*rows, 9), normal(*other_rows, 21))
        assert served.work == PACKED


def test_a_constant_for_each_row_is_no_bias(serve):
    column = weight(21, 1)
    assert serve(lambda x: x @ W + column, normal(21, 9), free=0).work == [*PACKED, "add"]


@pytest.mark.parametrize(("dtype", "work"), [("float64", ["matmul", "relu"]), ("float16", None)])
def test_other_dtypes_keep_plain_ops(serve, dtype, work):
    w, b = W.astype(dtype), B.astype(dtype)
    served = serve(lambda x: F.relu((x @ w + b) * 3), normal(2, 9, dtype=dtype))
    assert served.work == (work or ["matmul", "add", "multiply", "relu"])


def test_queries_keys_and_values_come_from_one_product(serve):
    layer = nn.TransformerEncoderLayer(24, 3, 40, activation="gelu")
    served = serve(layer, normal(2, 5, 24), free=2)
    assert served.work == [*PACKED, "attention", *PACKED, "layer_norm", *PACKED * 2, "layer_norm"]
    served(normal(1, 7, 24))


def test_a_weight_is_packed_once_for_all_its_uses_and_graphs(serve):
    def model(x):
        x = dygrad.tanh(x @ (SQUARE * 2)) @ (SQUARE * 2)
        return dygrad.sin(x) if x.shape[0] > 3 else x

    served = serve(model, normal(2, 9))
    served(normal(6, 9))
    steps = [step for graph in served.graphs for step in graph.steps if step.op is packed_linear]
    assert len(steps) == 4 and len({id(step.args[1].constant) for step in steps}) == 1


def test_clones_serve_at_once(serve):
    model = nn.Sequential(nn.Linear(300, 200), nn.GELU(), nn.Linear(200, 64))
    served, batches = serve(model, normal(2, 300)), [normal(rows, 300) for rows in (1, 3, 40, 250)] * 4
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda x: served.predictors[0].clone().run([x])[0].numpy(), batches)
        for x, result in zip(batches, results):
            np.testing.assert_array_equal(result, served(x)[0])


def check_kernel(m, k, n):
    x, w, b, r = normal(m, k), normal(k, n) / k**0.5, normal(n), normal(m, n)
    x, w, b, r = map(dygrad.to_tensor, (x, w, b, r))
    packed, wanted = pack_matrices(w[None], block_depth(k)), F.gelu(x.astype("float64") @ w + b + r)

    def compute(rows=slice(None)):
        return packed_linear(x[rows], packed, b, r[rows], n, block_depth(k), GELU).numpy()

    found, *others = at_thread_counts(compute, 1, 2, 5)
    np.testing.assert_allclose(found, wanted.numpy(), rtol=0, atol=1e-5)
    for other in others:
        np.testing.assert_array_equal(other, found)
    np.testing.assert_array_equal(compute(slice(m - 1, m)), found[-1:])


SIZES = [(1, 1, 1), (1, 1100, 333), (2, 513, 200), (7, 40, 67), (200, 600, 130), (401, 64, 5), (30, 512, 700)]


@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_a_row_has_the_same_bits_in_any_batch_and_at_any_thread_count(sizes):
    check_kernel(*sizes)


@pytest.mark.parametrize("isa", [isa for isa in native.supported_isas() if isa != native.selected_isa()])
def test_the_other_instruction_sets(isa):
    code = "from tests.python_api.passes.test_linear import *\nfor sizes in SIZES: check_kernel(*sizes)"
    done = run_python(code, {**os.environ, "DYGRAD_ISA": isa, "PYTHONPATH": os.pathsep.join(sys.path)})
    assert done.returncode == 0, done.stderr


def test_the_kernel_refuses_a_weight_of_other_sizes():
    with pytest.raises(InvalidArgumentError, match="does not match"):
        packed_linear(weight(2, 900), pack_matrices(W[None], 9), None, None, 21, 9, GELU)


def test_gelu_after_a_product_is_close_everywhere():
    x = np.float32([*np.linspace(-12, 12, 100_001), 1e-30, -1e-30, 1e38, -1e38, np.inf, -np.inf, np.nan])
    ones = pack_matrices(dygrad.ones([1, 1, 17]), 1)
    found = packed_linear(dygrad.to_tensor(x[:, None]), ones, None, None, 17, 1, GELU).numpy()
    wanted = F.gelu(dygrad.to_tensor(x, "float64")).numpy()
    for column in found[:, 0], found[:, -1]:
        np.testing.assert_allclose(column, wanted, rtol=2e-7, atol=5e-8)
        np.testing.assert_allclose(column[-7:], wanted[-7:], rtol=2e-7)
