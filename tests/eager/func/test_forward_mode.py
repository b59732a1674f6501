"""jvp of the public functions and layers against reverse mode, on the samples of the parity table."""

from contextlib import nullcontext

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.nesting import leaves, map_leaves
from dygrad.nn import functional as F
from tests.ops.harness import flatten
from tests.parity.table import Fixed, load

pytestmark = pytest.mark.training


def is_variable(value):
    return isinstance(value, np.ndarray) and value.dtype in (np.float64, np.complex64, np.complex128)


def is_inexact(x):
    return isinstance(x, dygrad.Tensor) and (x.is_floating_point() or x.is_complex())


def random_like(tensors, seed):
    rng = np.random.default_rng(seed)
    arrays = [
        rng.normal(size=x.shape) + (1j * rng.normal(size=x.shape) if x.is_complex() else 0) for x in tensors
    ]
    return [dygrad.to_tensor(array).astype(x.dtype) for array, x in zip(arrays, tensors)]


class Calling(dygrad.nn.Layer):
    def __init__(self, case):
        super().__init__()
        self.layer, self.call = case.function(dygrad), case.call or (lambda layer, *args: layer(*args))

    def forward(self, *args):
        return self.call(self.layer, *args)


def prepared(case, training):
    """The case as a function of its variables and parameters; those; and its buffers."""

    def tensor(array):
        return dygrad.to_tensor(array.astype(case.dtype) if array.dtype == np.float64 else array)

    def converted(value, variables):
        if isinstance(value, list | tuple):
            return type(value)(converted(item, variables) for item in value)
        if is_variable(value):
            return next(variables).clone()
        array = value.array if isinstance(value, Fixed) else value
        return tensor(array) if isinstance(array, np.ndarray) else value

    dygrad.seed(0)
    layer = Calling(case) if case.is_layer else dygrad.nn.Layer()
    layer.train() if training else layer.eval()
    named = {name: x for name, x in layer.named_parameters() if not x.stop_gradient}

    def function(variables, parameters):
        dygrad.seed(1)
        args = converted(case.inputs, iter(variables))
        if case.is_layer:
            result = dygrad.func.functional_call(layer, dict(zip(named, parameters)), args)
        else:
            result = case.function(dygrad, *args)
        return [y for y in leaves(result) if is_inexact(y)] + [dygrad.zeros([])]

    parameters = [
        x.detach() + noise * 0.1 for x, noise in zip(named.values(), random_like(named.values(), 3))
    ]
    return function, [[tensor(x) for x in flatten(case.inputs) if is_variable(x)], parameters], layer


def wide(x):
    return x.astype("complex128" if x.is_complex() else "float64").numpy()


def check(case, training):
    function, primals, layer = prepared(case, training)
    if not leaves(primals):
        return
    outputs, pullback = dygrad.func.vjp(function, *primals)
    seeds = [dygrad.where(y.isfinite(), u, 0) for y, u in zip(outputs, random_like(outputs, 1))]
    gradients, everything = leaves(pullback(seeds)), random_like(leaves(primals), 2)
    is_narrow = any(x.element_size() == 2 for x in outputs + everything)
    # All of them vary; and then, with no recording, the first alone and all but the first.
    count = len(everything)
    for block, chosen in (
        (nullcontext, range(count)),
        (dygrad.no_grad, [0]),
        (dygrad.no_grad, range(1, count)),
    ):
        if not chosen:
            continue
        function, primals, second = prepared(case, training)
        flat = leaves(primals)

        def of_chosen(*given, function=function, primals=primals, flat=flat, chosen=chosen):
            replaced = {id(flat[i]): x for i, x in zip(chosen, given)}
            return function(*map_leaves(lambda x: replaced.get(id(x), x), primals))

        with block():
            values, tangents = dygrad.func.jvp(
                of_chosen, *[tuple(xs[i] for i in chosen) for xs in (flat, everything)]
            )
        for found, expected in zip(values + second.buffers(), outputs + layer.buffers(), strict=True):
            assert found.dtype == expected.dtype
            np.testing.assert_allclose(wide(found), wide(expected), 0.02 if is_narrow else 1e-4, 1e-5)
        backward = np.concatenate(
            [(wide(gradients[i]).conj() * wide(everything[i])).real.ravel() for i in chosen]
        )
        forward = [
            np.where(wide(u) != 0, wide(u).conj() * wide(t), 0).real.ravel() for u, t in zip(seeds, tangents)
        ]
        if np.isfinite(backward).all():
            size = np.linalg.norm(backward) + np.linalg.norm(np.concatenate(forward))
            assert (
                abs(np.concatenate(forward).sum() - backward.sum())
                <= (0.03 if is_narrow else 1e-4) * size + 1e-5
            )


def is_differentiated(case):
    """A hook changes only gradients, and grad() and jacobian() need a history: see the tests below."""
    if case.name.endswith(("register_hook", "grad-tanh", "autograd-jacobian")):
        return False
    return case.gradient and (case.is_layer or any(map(is_variable, flatten(case.inputs))))


@pytest.mark.parametrize("case", list(filter(is_differentiated, load())), ids=lambda case: case.name)
def test_jvp_agrees_with_reverse_mode(case):
    for training in (True, False) if case.is_layer else (True,):
        check(case, training)


MASK = np.array([True, False, True, True])
EDGES = {
    "masked sqrt": lambda x: dygrad.sqrt(dygrad.where(dygrad.to_tensor(MASK), x * x + 1, 0)),
    "masked entropy": lambda x: dygrad.exp(dygrad.log(dygrad.where(dygrad.to_tensor(MASK), x * x + 1, 0))),
    "masked softmax": lambda x: F.softmax(x.masked_fill(dygrad.to_tensor(~MASK), -np.inf)),
    "masked logsumexp": lambda x: dygrad.logsumexp(x.masked_fill(dygrad.to_tensor(~MASK), -np.inf)),
    "masked log_softmax": lambda x: F.log_softmax(x.masked_fill(dygrad.to_tensor(~MASK), -np.inf))[::2],
    "kinks": lambda x: F.relu(x) + abs(x) + x.clip(0, 2) + F.leaky_relu(x) + dygrad.maximum(x, x.flip(0)),
    "ties": lambda x: dygrad.stack(
        [x.max(), x.amax(), x.min(), x.median(), x.cummax(0)[0].sum(), x.sort()[-1]]
    ),
    "pooled ties": lambda x: F.max_pool1d(x[None, None], 2, 1),
    "norm at zero": lambda x: (
        dygrad.linalg.norm(x[:1]) + x.prod() + x.cumprod(0).sum() + x[:1].abs().pow(2).sum()
    ),
    "a query that sees no key": lambda x: F.scaled_dot_product_attention(
        *[x.reshape([1, 2, 1, 2])] * 3, dygrad.to_tensor([[False, False], [True, True]])
    ),
    "an untied vector": lambda x: dygrad.linalg.eigh(dygrad.diag(x) + 0 * x.sum())[1][:, 0] ** 2,
    "tied values": lambda x: dygrad.linalg.svd(dygrad.diag(x))[1].sum(),
}


@pytest.mark.parametrize("function", EDGES.values(), ids=EDGES)
def test_both_modes_agree_at_edges(function):
    x = dygrad.to_tensor([0.0, 2.0, 2.0, -1.0], "float64")
    expected = dygrad.func.jacrev(function)(x).numpy()
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(dygrad.func.jacfwd(function)(x).numpy(), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("function", "matrix"),
    [
        (lambda x: dygrad.linalg.eigh(x)[1], [[1, 0], [0, 1 + 1e-15]]),
        (lambda x: dygrad.linalg.eig(x)[0], [[1, 1], [0, 1]]),
        (lambda x: dygrad.linalg.svd(x)[0], [[1, 0], [0, 1]]),
        (lambda x: dygrad.linalg.svd(x, True)[2][1:], [[1, 2, 3]]),
        (lambda x: dygrad.linalg.qr(x)[0][:, 1], [[1, 2], [2, 4], [3, 6]]),
        (lambda x: dygrad.linalg.slogdet(x)[1], [[1, 2], [2, 4]]),
    ],
)
def test_what_a_matrix_does_not_determine_has_no_tangent(function, matrix):
    x = dygrad.to_tensor(matrix, "float64")
    assert np.isnan(dygrad.func.jvp(function, (x,), (dygrad.ones_like(x),))[1].numpy()).all()


def test_grad_inside_needs_a_history():
    def slope(x, way):
        return way(dygrad.sin(x).sum(), x)

    x = dygrad.to_tensor([0.5, 1.0], "float64")
    for way in (
        lambda y, x: dygrad.grad(y, x, allow_unused=True)[0],
        lambda y, x: dygrad.autograd.jacobian(y, x)[:],
    ):
        with pytest.raises(InvalidArgumentError, match="has a tangent from jvp, but no history"):
            dygrad.func.jvp(lambda x, way=way: slope(x, way), (x,), (x,))
        tangent = dygrad.func.jvp(lambda x, way=way: slope(x.requires_grad_(), way), (x,), (x,))[1]
        np.testing.assert_allclose(tangent.numpy(), (-x * x.sin()).numpy())


@pytest.mark.parametrize("block", [nullcontext, dygrad.no_grad])
@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: (x * 2).copy_(x * 3), 3),
        (lambda x: dygrad.assign(x * 3, x * 2), 3),
        (lambda x: dygrad.distribution.Laplace(x, 1.0).sample(), 0),
        (lambda x: dygrad.distribution.Laplace(x, 1.0).rsample(), 1),
    ],
)
def test_a_tangent_is_not_taken_for_a_trainable_leaf_or_a_recording(function, slope, block):
    x = dygrad.ones([2])
    with block():
        assert dygrad.func.jvp(function, (x,), (x,))[1].tolist() == [slope] * 2


@pytest.mark.parametrize("randomness", ["same", "different"])
def test_attention_drops_the_same_weights_from_its_tangent(randomness):
    def pair(x):
        y, tangent = dygrad.func.jvp(lambda v: F.scaled_dot_product_attention(x, x, v, None, 0.5), (x,), (x,))
        return y, tangent  # It is linear in the values.

    y, tangent = dygrad.func.vmap(pair, randomness=randomness)(dygrad.randn([3, 2, 5, 2, 4], "float64"))
    np.testing.assert_allclose(tangent.numpy(), y.numpy(), atol=1e-12)


def test_layers_under_autocast():
    dygrad.seed(0)
    nn = dygrad.nn
    layers = [nn.Conv1D(4, 4, 1), nn.BatchNorm1D(4), nn.Conv1D(4, 4, 1), nn.GroupNorm(2, 4)]
    model = nn.Sequential(*layers, nn.TransformerEncoderLayer(8, 2, 8, 0.0, "gelu"), nn.LSTM(8, 4))
    x, parameters = (
        dygrad.randn([3, 4, 8]),
        {name: p.detach() for name, p in model.named_parameters() if p.trainable},
    )
    primals = parameters, x

    def tangent():
        return dygrad.func.jvp(lambda *args: dygrad.func.functional_call(model, *args)[0], primals, primals)[
            1
        ]

    with dygrad.amp.auto_cast(dtype="float16"):
        found = tangent()
    assert 0 < np.abs(wide(found) - wide(tangent())).max() < 0.02
