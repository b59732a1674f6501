"""Autograd, settings, containers, and the random functions, whose values differ by design."""

import numpy as np

from tests.parity.table import case, each, fixed, functional, integers, layer, normal, uniform


def described(tensor):
    return tensor.shape, tensor.dtype, tensor.stop_gradient


def moments(tensor):
    """The mean and the deviation of many draws, to within the case's tolerance."""
    values = tensor.numpy().astype("float64")
    return described(tensor), np.array([values.mean(), values.std()])


MANY = [400, 500]
for draw in (
    lambda p: p.rand(MANY),
    lambda p: p.randn(MANY),
    lambda p: p.standard_normal(MANY, "float64"),
    lambda p: p.uniform(MANY, min=1, max=4),
    lambda p: p.normal(2.0, 3.0, MANY),
    lambda p: p.randint(2, 9, MANY),
    lambda p: p.randperm(1000),
    lambda p: p.rand_like(p.zeros(MANY)),
    lambda p: p.randn_like(p.zeros(MANY)),
    lambda p: p.randint_like(p.zeros(MANY), 5),
    lambda p: p.bernoulli(p.full(MANY, 0.3)),
    lambda p: p.multinomial(p.to_tensor([1.0, 0.0, 3.0]), 100_000, True),
    lambda p: functional(p).dropout(p.ones(MANY), 0.3),
    lambda p: functional(p).dropout(p.ones(MANY), 0.3, mode="downscale_in_infer"),
    lambda p: functional(p).dropout2d(p.ones([*MANY, 1, 2]), 0.2),
    lambda p: functional(p).dropout3d(p.ones([*MANY, 1, 1, 2]), 0.2),
    lambda p: p.nn.Linear(*MANY).weight,
    lambda p: p.nn.Embedding(*MANY).weight,
    lambda p: p.create_parameter(MANY, "float32"),
):
    case(lambda p, draw=draw: moments(draw(p)), tolerance=0.02, label=draw.__code__.co_names[0])
for initializer in (
    lambda i: i.Constant(2.0),
    lambda i: i.Normal(1.0, 2.0),
    lambda i: i.TruncatedNormal(0.0, 1.0),
    lambda i: i.Uniform(-2, 3),
    lambda i: i.XavierNormal(2, 3),
    lambda i: i.XavierUniform(gain=30),
    lambda i: i.KaimingNormal(),
    lambda i: i.KaimingUniform(negative_slope=0.5, nonlinearity="leaky_relu"),
    lambda i: i.Orthogonal(20.0),
):
    case(
        lambda p, make=initializer: moments(
            p.nn.Linear(*MANY, p.ParamAttr(initializer=make(p.nn.initializer))).weight
        ),
        tolerance=0.02,
        label=initializer.__code__.co_names[0],
    )
case(lambda p: [described(p.empty([2], "int32")), described(p.empty_like(p.ones([3])))])


def repeats(p):
    p.seed(5)
    state, first = p.get_rng_state(), p.rand([3])
    p.set_rng_state(state)
    second = p.rand([3])
    p.manual_seed(5)
    return [p.equal_all(first, second), p.equal_all(first, p.rand([3])), p.Generator().initial_seed()]


def modes(p, x):
    with p.no_grad():
        seen = [(x * 2).stop_gradient, p.is_grad_enabled()]
        with p.enable_grad():
            seen.append((x * 2).stop_gradient)
    with p.set_grad_enabled(False):
        return [*seen, p.is_grad_enabled()]


def settings(p):
    p.disable_static()
    p.disable_signal_handler()
    p.set_printoptions(precision=8)
    p.set_flags({"FLAGS_check_nan_inf": False})
    p.set_default_dtype("float64")
    try:
        seen = [p.get_default_dtype(), p.ones([1]), p.nn.Linear(1, 1).weight.dtype]
    finally:
        p.set_default_dtype("float32")
    places = [p.set_device("cpu"), p.CPUPlace()]
    return seen, [*map(str, places)], p.get_device(), p.get_flags("FLAGS_check_nan_inf"), p.in_dynamic_mode()


def custom_layer(p, x):
    class Cube(p.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, g):
            return g * 3 * ctx.saved_tensor()[0] ** 2

    return Cube.apply(x)


def hooked(p, x):
    y = x * 2
    y.register_hook(lambda g: g * 5)
    return y * y


case(lambda p: isinstance(p.ones([1]).place, p.CUDAPinnedPlace))
case(repeats)
case(modes, normal(1))
case(settings)
case(custom_layer, normal(3))
case(hooked, normal(3))
case(lambda p, x: p.grad(p.tanh(x * x), x, create_graph=True), normal(4))
case(lambda p, x: [p.autograd.jacobian(x * x, x)[:], p.autograd.hessian((x * x * x).sum(), x)[:]], normal(3))


def functional_derivatives(p, x, y):
    def f(*xs):
        return p.tanh(xs[0]) * xs[-1]

    autograd = p.incubate.autograd
    return [
        autograd.vjp(f, [x, y]),
        autograd.jvp(f, [x, y], [y, x]),
        autograd.Jacobian(f, [x, y])[:],
        autograd.Jacobian(f, [x, y], is_batched=True)[:, 1],
        autograd.Hessian(lambda *xs: f(*xs).sum(), [x, y])[:],
    ]


case(functional_derivatives, normal(2, 3), normal(2, 3))
case(
    lambda p: [p.finfo("float16").eps, p.finfo(p.bfloat16).max, p.iinfo("int8").min, p.finfo("float32").tiny]
)

IDS = integers(2, 3, high=5)
each("linear", normal(2, 3), normal(3, 4), normal(4), within=functional)
each("one_hot", IDS, 6, within=functional)
case(lambda p, ids, table: functional(p).embedding(ids, table, padding_idx=-1), IDS, normal(5, 2))
case(
    lambda p, x: functional(p).dropout(x, 0.25, training=False, mode="downscale_in_infer"),
    fixed(normal(2, 4)),
)
layer(lambda p: p.nn.Linear(3, 4), normal(2, 5, 3))
layer(lambda p: p.nn.Linear(3, 4, p.ParamAttr("mine", trainable=False), False), normal(2, 3))
layer(lambda p: p.nn.Embedding(5, 2, padding_idx=1), IDS)
layer(lambda p: p.nn.Embedding(5, 2, sparse=True), IDS)
layer(
    lambda p: p.nn.Sequential(p.nn.Dropout(), p.nn.Dropout2D(0.1)), fixed(uniform(2, 2, 2, 2)), training=False
)
layer(lambda p: p.nn.Dropout3D(), fixed(uniform(2, 2, 2, 2, 2)), training=False)


def nested(p):
    class Nested(p.nn.Layer):
        def __init__(self):
            super().__init__()
            self.listed = p.nn.LayerList([p.nn.Linear(2, 2), p.nn.Sequential(("inner", p.nn.Linear(2, 2)))])
            self.keyed = p.nn.LayerDict({"a": p.nn.Linear(2, 2)})
            self.gains = p.nn.ParameterList([self.create_parameter([2])])
            self.offsets = p.nn.ParameterDict({"b": self.create_parameter([2], is_bias=True)})
            self.register_buffer("kept", p.ones([2]))
            self.register_buffer("dropped", p.ones([2]), persistable=False)

        def forward(self, x):
            for part in [*self.listed, self.keyed["a"]]:
                x = part(x)
            return x * self.gains[0] + self.offsets["b"] * self.kept

    return Nested()


layer(nested, normal(3, 2))
case(lambda p: described(p.nn.Parameter(p.ones([2]))))
