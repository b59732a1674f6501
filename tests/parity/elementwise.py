import numpy as np

from tests.parity.table import booleans, case, each, fixed, functional, integers, layer, normal, uniform

each("abs atan asinh ceil cos cosh erf exp expm1 floor neg round sigmoid sign sin sinh", normal(3, 4))
each("square stanh tanh trunc frac deg2rad rad2deg nan_to_num", normal(3, 4))
each("acos asin atanh tan", uniform(3, 4, low=-0.9, high=0.9))
each("acosh log log10 log1p log2 reciprocal rsqrt sqrt", uniform(3, 4, low=1.1, high=4))
each("logit", uniform(5, low=0.1, high=0.9))
each("isnan isinf isfinite isneginf isposinf signbit", fixed([1.0, np.nan, -np.inf, -0.0]))
each("add subtract multiply divide maximum minimum fmax fmin atan2 logaddexp hypot", normal(3, 4), normal(4))
each("copysign heaviside", normal(3, 4), fixed(normal(3, 4)))
each("remainder floor_divide", fixed(normal(3, 4) * 5), fixed(normal(4)))
each("add subtract multiply divide remainder floor_divide", integers(6, low=-9), integers(6, low=1))
each(
    "equal not_equal less_than less_equal greater_than greater_equal",
    integers(9, high=3),
    integers(9, high=3),
)
each("equal_all allclose isclose", fixed([1.0, 2.0]), fixed([1.0, 2.1]))
each("logical_and logical_or logical_xor", booleans(8), booleans(2, 8))
each("bitwise_and bitwise_or bitwise_xor", integers(8), integers(2, 8))
each("logical_not bitwise_not", booleans(8))
case(lambda p, x, y: [p.pow(x, y), p.pow(x, 2), x**0.5, 2**y], uniform(5, low=0.5, high=2), normal(5))
case(lambda p, x: [1 - x, 2 / x, x * 3, -x, x % 0.7, x >= 0], normal(5))
case(lambda p, x: [x + 1, x + 1.5, x / 2, x // 2, x % 3, x**2], integers(5, low=-5))
case(lambda p, x: [p.clip(x, -0.5, 0.5), p.clip(x, min=0.1), x.clip(max=0.2)], normal(9))
case(lambda p, x: [p.scale(x, 2.0, 1.0), p.scale(x, 2.0, 1.0, bias_after_scale=False)], normal(4))
case(lambda p, x: p.round(x, 2), fixed(normal(9)))
case(lambda p, x, y: [p.lerp(x, y, 0.3), p.add_n([x, y, x])], normal(4), normal(4))
case(lambda p, x: p.increment(x, 2.0), fixed([1.0]))
case(lambda p, c, x, y: [p.where(c, x, y), p.where(c, x, 0.0)], booleans(3, 4), normal(3, 4), normal(4))
case(lambda p, x, mask: p.masked_fill(x, mask, 2.0), normal(3, 4), booleans(4))
case(lambda p, x: p.nan_to_num(x, 1.0, 2.0, -3.0), fixed([np.nan, np.inf, -np.inf]))
case(lambda p, x, y: [p.isclose(x, y, rtol=0.1), p.allclose(x, y, atol=0.2)], fixed([1.0]), fixed([1.05]))
case(lambda p, x: (x * 1).scale_(2.0).add_(x).clip_(-0.5, 0.9), normal(6))


each(
    "relu relu6 elu selu celu gelu silu swish mish softplus softsign softshrink",
    normal(20) * 4,
    within=functional,
)
each("hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid", normal(20) * 4, within=functional)
each("tanhshrink thresholded_relu glu softmax log_softmax", normal(3, 4), within=functional)
case(lambda p, x: [functional(p).gelu(x, approximate=True), functional(p).elu(x, 0.3)], normal(9))
case(lambda p, x: [functional(p).hardsigmoid(x, 0.2, 0.4), functional(p).softplus(x, 2, 1)], normal(9) * 3)
case(lambda p, x: [functional(p).softmax(x, 0), functional(p).log_softmax(x, 1, "float64")], normal(2, 3, 4))
case(lambda p, x, w: functional(p).prelu(x, w, "NLC"), normal(2, 4, 3), normal(3))
case(lambda p, x: functional(p).maxout(x, 2), normal(2, 4, 3, 3))
case(lambda p, x: functional(p).rrelu(x, 0.1, 0.3, training=False), fixed(normal(9)))
case(lambda p, x: functional(p).relu(x), fixed([np.nan]), differs="Activations")
case(lambda p, x: functional(p).log_softmax(x), fixed([0.0, -200.0]), differs="`log_softmax`, `logsumexp`")

ACTIVATIONS = """
    ReLU ReLU6 ELU SELU CELU GELU Silu SiLU Swish Mish Softplus Softsign Softshrink Hardshrink Hardsigmoid
    Hardswish Hardtanh LeakyReLU LogSigmoid Tanhshrink ThresholdedReLU GLU Softmax LogSoftmax Sigmoid Tanh
    Softmax2D Identity Flatten
"""
for name in ACTIVATIONS.split():
    layer(lambda p, name=name: getattr(p.nn, name)(), normal(2, 3, 4) * 3, label=name)
layer(lambda p: p.nn.LeakyReLU(0.3), normal(9))
layer(lambda p: p.nn.Softmax(0), normal(3, 4))
layer(lambda p: p.nn.PReLU(3, 0.1), normal(2, 3, 4))
layer(lambda p: p.nn.Maxout(2), normal(2, 4, 3, 3))
layer(lambda p: p.nn.RReLU(0.1, 0.2), normal(9), training=False, gradient=False)
each("bitwise_left_shift bitwise_right_shift", integers(8), integers(8, high=4))
each("positive negative sgn", normal(4))
each("true_divide mul div sub", normal(4), normal(4))
