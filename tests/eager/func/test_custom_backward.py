"""PyLayer, recompute, hooks and the other modes, inside and around vmap and jvp."""

import gc
import itertools
import weakref

import numpy as np
import pytest

import dygrad
from dygrad.autograd import PyLayer
from dygrad.kernels.core.errors import (
    InvalidArgumentError,
    NonFiniteError,
    PreconditionNotMetError,
    UnimplementedError,
)
from dygrad.nn import functional as F

pytestmark = pytest.mark.training


def normal(*shape, seed=0, stop_gradient=True):
    return dygrad.to_tensor(np.random.default_rng(seed).normal(size=shape), stop_gradient=stop_gradient)


def close(found, expected):
    np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=1e-9, atol=1e-11)


def with_jvp(f, x):
    return dygrad.func.jvp(f, (x,), (dygrad.cos(x),))[1]


def with_vmap(f, x):
    return (dygrad.func.vmap(f)(dygrad.stack([x, x * 0.5])) ** 2).sum(0)


def with_grad(f, x):
    return dygrad.func.grad(lambda x: dygrad.sin(f(x)).sum())(x)


def with_jacrev(f, x):
    return dygrad.func.jacrev(f)(x) @ x


def with_jacfwd(f, x):
    return dygrad.func.jacfwd(f)(x) @ x


STEPS = with_jvp, with_vmap, with_grad, with_jacrev, with_jacfwd
NESTS = [nest for depth in (1, 2) for nest in itertools.product(STEPS, repeat=depth)]
NESTS += itertools.permutations(STEPS[:3])
in_every_nest = pytest.mark.parametrize(
    "nest", NESTS, ids=lambda nest: "-".join(f.__name__[5:] for f in nest)
)


def nested(nest, f):
    for step in reversed(nest):
        f = lambda x, step=step, f=f: step(f, x)  # noqa: E731
    return f


def assert_alike(nest, f, expected):
    """For functions of an input and a weight: the values, with and without a recording, and backward."""
    results = []
    for each in f, expected:
        x, w = normal(3, stop_gradient=False), normal(3, seed=1, stop_gradient=False)
        function = nested(nest, lambda x, each=each, w=w: each(x, w))
        dygrad.seed(0)
        with dygrad.no_grad():
            unrecorded = function(x)
        y = function(x)
        dygrad.cos(y).sum().backward()
        results.append((unrecorded, y, x.grad, w.grad))
    for pair in zip(*results):
        close(*pair)


class Exp(PyLayer):
    """exp(x * w), whose forward has no derivative. It keeps inputs and an output, in both ways."""

    @staticmethod
    def forward(ctx, x, name, w):
        y = dygrad.exp(x * w).detach()
        ctx.save_for_backward(x, y)
        ctx.w = w
        return y, dygrad.argmax(y)

    @staticmethod
    def backward(ctx, g, unused):
        x, y = ctx.saved_tensor()
        return g * y * ctx.w, g * y * x


class ExpWithJvp(Exp):
    @staticmethod
    def forward(ctx, x, name, w):
        y, position = Exp.forward(ctx, x, name, w)
        ctx.save_for_forward(y, x)
        return y, position

    @staticmethod
    def jvp(ctx, dx, name, dw):
        assert name is None
        y, x = ctx.saved_tensors
        return y * (dx * ctx.w + x * dw), None


class Round(PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.passes = not x.stop_gradient
        return x.round_()

    @staticmethod
    def backward(ctx, g):
        return g.scale_(2.0) if ctx.passes else None


@in_every_nest
@pytest.mark.parametrize("layer", [Exp, ExpWithJvp])
def test_a_py_layer_nests(layer, nest):
    assert_alike(nest, lambda x, w: layer.apply(x * 0.3, "exp", w=w)[0], lambda x, w: dygrad.exp(x * 0.3 * w))


@in_every_nest
def test_a_py_layer_that_writes_its_input(nest):
    def in_place(x, w):
        y = x * w
        assert Round.apply(y) is y
        return dygrad.sin(y)

    assert_alike(nest, in_place, lambda x, w: dygrad.sin(2 * x * w + ((x * w).round() - 2 * x * w).detach()))


class NumpySine(PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return dygrad.to_tensor(np.sin(x.numpy()))

    @staticmethod
    def backward(ctx, g):
        return dygrad.to_tensor(g.numpy() * np.cos(ctx.saved_tensor()[0].numpy()))


class NumpySineWithJvp(NumpySine):
    @staticmethod
    def jvp(ctx, t):
        return t * dygrad.to_tensor(np.cos(ctx.saved_tensor()[0].numpy()))


class UnrecordedSine(NumpySine):
    @staticmethod
    def backward(ctx, g):
        with dygrad.no_grad():
            return g * dygrad.cos(ctx.saved_tensor()[0])


class KeptSlope(PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(dygrad.cos(x))
        return dygrad.sin(x)

    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensor()[0]


@pytest.mark.parametrize("layer", [NumpySine, UnrecordedSine])
def test_a_backward_outside_the_graph_gives_no_tangent(layer):
    with pytest.raises(PreconditionNotMetError, match="needs a static jvp"):
        with_jvp(layer.apply, normal(3))


@pytest.mark.parametrize("layer", [NumpySineWithJvp, KeptSlope])
def test_an_unknown_second_derivative_raises(layer):
    x = normal(3)
    for step in with_jvp, with_jacfwd:
        close(step(layer.apply, x), step(dygrad.sin, x))
    for nest in itertools.product((with_jvp, with_grad), repeat=2):
        with pytest.raises(PreconditionNotMetError, match="no second derivative"):
            nested(nest, layer.apply)(x)


def test_an_intermediate_serves_a_batch_once():
    x = normal(3)
    for nest in itertools.permutations((with_vmap, with_grad)):
        close(nested(nest, KeptSlope.apply)(x), nested(nest, dygrad.sin)(x))
    for nest in itertools.permutations((with_vmap, with_grad, with_grad)):
        with pytest.raises(PreconditionNotMetError, match="no second derivative"):
            nested(nest, KeptSlope.apply)(x)


def test_a_py_layer_draws_for_each_example():
    class Noise(PyLayer):
        @staticmethod
        def forward(ctx, w):
            ctx.noise = dygrad.rand(w.shape, w.dtype)
            return w * ctx.noise

        @staticmethod
        def backward(ctx, g):
            return g * ctx.noise

    w = normal(3, stop_gradient=False)
    y = dygrad.func.vmap(lambda x: Noise.apply(w), randomness="different")(normal(4))
    y.sum().backward()
    assert len(np.unique(y.numpy())) == 12
    close(w.grad, (y / w).sum(0))


def test_what_a_py_layer_cannot_keep_raises():
    class Graph(KeptSlope):
        @staticmethod
        def forward(ctx, x):
            with dygrad.enable_grad():
                ctx.save_for_backward(dygrad.sin(x))
            return dygrad.sin(x)

    class Writer(PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.x = x
            return x * 2

        @staticmethod
        def backward(ctx, g):
            return ctx.x.add_(g)

    with pytest.raises(UnimplementedError, match="cannot keep a graph"):
        nested((with_grad, with_vmap), Graph.apply)(normal(3))
    with pytest.raises(PreconditionNotMetError, match="reached only a copy"):
        nested((with_grad, with_vmap), Writer.apply)(normal(3))


def test_a_tangent_of_another_shape_is_refused():
    class Short(KeptSlope):
        @staticmethod
        def jvp(ctx, t):
            return t[:1]

    with pytest.raises(InvalidArgumentError, match=r"jvp gave the shape \[1\] for a tensor of shape \[3\]"):
        with_jvp(Short.apply, normal(3))


def test_the_graph_of_a_py_layer_needs_no_collector():
    class Marker:
        pass

    class Marked(Exp):
        @staticmethod
        def forward(ctx, *args):
            ctx.marker = Marker()
            markers.append(weakref.ref(ctx.marker))
            return Exp.forward(ctx, *args)

    markers, w = [], normal(3, stop_gradient=False)
    gc.disable()
    try:
        y = nested((with_vmap, with_jvp), lambda x: Marked.apply(x, "", w)[0])(normal(3))
        assert markers[0]() is not None
        del y
        assert markers[0]() is None
    finally:
        gc.enable()


def block(x, w):
    return F.softmax(dygrad.tanh(x * w)[::-1] * dygrad.cumprod(x, 0)) * w


def through_numpy(f):
    def hooked(*args):
        with dygrad.autograd.saved_tensors_hooks(lambda x: x.numpy().copy(), dygrad.to_tensor):
            return f(*args)

    return hooked


def recomputed(f):
    return lambda *args: dygrad.autograd.recompute(f, *args)


@in_every_nest
@pytest.mark.parametrize("mode", [recomputed, through_numpy])
def test_saving_otherwise_inside(mode, nest):
    assert_alike(nest, mode(block), block)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("mode", [recomputed, through_numpy])
def test_saving_otherwise_around(mode, step):
    def f(x, w):
        return step(lambda x: block(Exp.apply(x, "", w)[0], w), x)

    for nest in (), (with_jacrev,):
        assert_alike(nest, mode(f), f)


@pytest.mark.parametrize("randomness", ["same", "different"])
def test_recompute_repeats_the_draws_of_a_batch(randomness):
    def f(x):
        return dygrad.sin(F.dropout(x, 0.5) + dygrad.rand([8], x.dtype))

    def results(f):
        dygrad.seed(1)
        x, batched = normal(4, 8), dygrad.func.vmap(f, randomness=randomness)
        each = dygrad.func.vmap(dygrad.func.grad(lambda x: f(x).sum()), randomness=randomness)
        return each(x), dygrad.func.jacrev(batched)(x), dygrad.rand([2])

    for pair in zip(results(recomputed(f)), results(f)):
        close(*pair)


@pytest.mark.parametrize("step", [with_vmap, with_jvp])
def test_recompute_frees_memory_inside(step):
    def deep(x):
        for _ in range(20):
            x = dygrad.nn.functional.softmax(x)  # A chain of elementwise ops might store nothing anyway.
        return x

    def held(f):
        x = normal(1000, stop_gradient=False)
        before = dygrad.device.memory_allocated()
        y = step(f, x)
        return dygrad.device.memory_allocated() - before, y

    assert held(recomputed(deep))[0] < held(deep)[0] / 3


def test_recompute_updates_running_statistics_once():
    means = []
    for mode in recomputed, lambda f: f:
        norm, x = dygrad.nn.BatchNorm1D(3).astype("float64"), normal(5, 3, stop_gradient=False)
        (with_jvp(mode(norm), x) ** 2).sum().backward()
        means.append((norm._mean, x.grad))
    for pair in zip(*means):
        close(*pair)


@pytest.mark.parametrize("depth", [1, 2])
def test_a_hook_sees_the_gradient_of_one_example(depth):
    def f(x):
        y = dygrad.sin(x)
        y.register_hook(lambda g: g / g.norm())
        y.register_hook(lambda g: g * 0).remove()
        return (y * y).sum()

    x = normal(2, 4, 3)[0 if depth == 1 else slice(None)]
    expected = dygrad.stack([dygrad.func.grad(f)(row) for row in x.reshape([-1, 3])]).reshape(x.shape)
    batched, each = f, dygrad.func.grad(f)
    for _ in range(depth):
        batched, each = dygrad.func.vmap(batched), dygrad.func.vmap(each)
    close(each(x), expected)
    close(dygrad.func.grad(lambda x: batched(x).sum())(x), expected)
    if depth == 1:
        through_jvp = dygrad.func.grad(lambda x: dygrad.func.jvp(batched, (x,), (x,))[0].sum())
        close(through_jvp(x), expected)


@pytest.mark.parametrize("part", [lambda x: x, lambda x: (x * 2)[:2]])
def test_a_hook_that_cannot_run_outside_raises(part):
    def f(x):
        y = part(x)
        y.register_hook(lambda g: -g)
        return y.sum()

    x = normal(4, 3, stop_gradient=False)
    assert dygrad.func.vmap(dygrad.func.grad(f))(x).numpy()[0, 0] < 0
    with pytest.raises(UnimplementedError, match="Register it on a clone"):
        dygrad.func.vmap(f)(x).sum().backward()
    x.sum().backward()


def test_retain_grads_inside():
    def gradient(x):
        y = dygrad.sin(x * w)
        y.retain_grads()
        (y * y).sum().backward()
        return y.grad

    x, w = normal(3), normal(3, seed=1)
    expected = lambda x: 2 * dygrad.sin(x * w)  # noqa: E731

    def from_leaf(x):
        x = x.detach()
        x.stop_gradient = False
        return gradient(x)

    close(with_vmap(from_leaf, x), with_vmap(expected, x))


@pytest.mark.parametrize("step", [with_vmap, with_jvp])
def test_autocast_reaches_inside(step):
    def f(x):
        y = dygrad.matmul(x, w)
        assert y.dtype == dygrad.bfloat16
        return y.astype("float32")

    x, w = normal(2, 3).astype("float32"), normal(3, 3).astype("float32")
    expected = step(lambda x: (x.astype("bfloat16") @ w.astype("bfloat16")).astype("float32"), x)
    with dygrad.amp.auto_cast(dtype="bfloat16"):
        close(step(f, x), expected)
    close(step(dygrad.amp.auto_cast(dtype="bfloat16")(f), x), expected)


@in_every_nest
def test_a_loaded_model_nests(nest, loaded):
    model, translated = loaded
    assert_alike(nest, lambda x, w: translated(x * w), lambda x, w: model(x * w))


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    class Model(dygrad.nn.Layer):
        def __init__(self):
            super().__init__()
            self.linear = dygrad.nn.Linear(3, 3).astype("float64")

        def forward(self, x):
            return F.gelu(self.linear(x)) * x.detach() + dygrad.arange(3).astype(x.dtype)

    path, model = str(tmp_path_factory.mktemp("loaded") / "model"), Model()
    dygrad.jit.save(model, path, [dygrad.static.InputSpec([3], "float64")])
    return model, dygrad.jit.load(path)


@pytest.mark.parametrize("step", [with_vmap, with_jvp])
def test_a_loaded_model_takes_parameters_from_inside(step, loaded):
    def of_bias(model):
        return lambda bias: dygrad.func.functional_call(model, {"linear.bias": bias}, (normal(3),))

    model, translated = loaded
    with dygrad.no_grad():
        close(step(of_bias(translated), normal(3, seed=2)), step(of_bias(model), normal(3, seed=2)))
    close(translated(normal(3)), model(normal(3)))


@pytest.mark.parametrize("step", [with_vmap, with_jvp, with_jacfwd])
def test_the_nan_check_looks_inside(step):
    x = dygrad.to_tensor([1.0, -1.0])
    dygrad.set_flags({"FLAGS_check_nan_inf": True})
    try:
        step(lambda x: F.softmax(dygrad.exp(x)), x)
        with pytest.raises(NonFiniteError, match="log gave NaN"):
            step(dygrad.log, x)
    finally:
        dygrad.set_flags({"FLAGS_check_nan_inf": False})


@in_every_nest
def test_sparse_embedding_gradients(nest):
    def lookup(sparse):
        ids = dygrad.to_tensor([2, 0, 2])
        return lambda x, w: F.embedding(ids, x[:, None] * w, padding_idx=1, sparse=sparse).sum(1).sin()

    assert_alike(nest, lookup(True), lookup(False))


@in_every_nest
def test_sparse_tensors(nest):
    rows, columns = [0, 1, 2], [2, 0, 2]

    def by_sparse(x, w):
        matrix = dygrad.sparse.sparse_coo_tensor([rows, columns], x, [3, 3], stop_gradient=x.stop_gradient)
        return dygrad.sparse.matmul(dygrad.sparse.sin(matrix), (w * x)[:, None])[:, 0]

    assert_alike(nest, by_sparse, lambda x, w: dygrad.sin(x) * (w * x)[columns])


@pytest.mark.parametrize("step", [with_vmap, with_jvp])
def test_the_profiler_sees_ops_inside(step):
    with dygrad.profiler.Profiler() as profiler:
        step(dygrad.tanh, normal(3))
    rows = [line.split() for line in profiler.summary().splitlines()[1:]]
    assert [row[1:3] for row in rows if row[0] == "tanh"] == [["forward", "1"]]
