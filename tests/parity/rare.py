"""The rarer tensor functions, signals, and PyTorch's forms in `compat`."""

import numpy as np

from tests.parity.table import booleans, case, each, fixed, integers, layer, normal, uniform

X, VECTOR, POSITIVE, SQUARE = normal(3, 4), normal(4), uniform(3, 4, low=2, high=6), normal(2, 4, 4)
NONE, COMPAT = {"gradient": False}, {"within": lambda p: p.compat}

each("i0 i0e i1 i1e", X * 5)
each("gammainc gammaincc", fixed(POSITIVE), POSITIVE[::-1] - 1)
each("gammainc", POSITIVE, POSITIVE - 1, differs="`gammainc`, `gammaincc`")
each("multigammaln", POSITIVE, 3)
each("gcd lcm", integers(3, 4, low=-60, high=60), np.array([0, 12, -18, 35]))
each("frexp", X * 100)
each("ldexp", X, integers(4, low=-9))
each("ldexp", X, VECTOR)
each("nextafter", X, VECTOR, tolerance=0, **NONE)
each("renorm", X, 3.0, -1, 1.0)
each("reduce_as", SQUARE, fixed(normal(4, 1)))
each("vander", VECTOR, 3, **NONE)
each("vander", np.arange(3, dtype=np.int32), None, True)
each("combinations", VECTOR, 3)
each("combinations", VECTOR, 2, True)
each("cartesian_prod", [VECTOR, normal(2)])
each("as_tensor asarray", [[1, 2]])
each("tolist", integers(2, 2))
each("BoolTensor ByteTensor CharTensor ShortTensor IntTensor LongTensor", [1, 0, 2])
each("BFloat16Tensor HalfTensor FloatTensor DoubleTensor", [1, 0.5])
each("LongTensor", X, differs="`FloatTensor` and the like", **NONE)
case(lambda p: [p.range(0, 0.3, 0.1), p.range(1, 4.5), p.range(3, 0, -1, "int32"), p.short, p.int, p.long])
case(lambda p, x, i, y: p.scatter_reduce(x, 0, i, y, "sum"), X, integers(2, 4, high=3), normal(2, 4))
case(lambda p, x, w: p.histogramdd(x, [2, 3], None, True, w), normal(30, 2), uniform(30), **NONE)
case(lambda p, x: p.histogramdd(x, 2, [-1.0, 1.0, 0.0, 2.0]), normal(5, 6, 2), **NONE)
case(lambda p, x, e: p.histogramdd(x, (e, e * 2)), normal(30, 2), np.array([-1, 0, 0.5]), **NONE)
case(lambda p, x: p.cast_(x * 2, "float64"), X)
case(lambda p, x: [p.ldexp_(x, x).dtype, x.resize_([2, 8], True), x.clone().resize_([3])], integers(4))
case(lambda p, x: x.clone().set_(x, [2, 2], [4, 2], 4), fixed(X))
case(lambda p, x: [x.apply(p.exp), x.clone().apply_(p.sum), x.value().get_tensor().shape()], fixed(X))
case(lambda p, x, y: x.fill_diagonal_tensor(y, 1), X, fixed(normal(3)))
case(lambda p, x: x.split_with_sizes([1, 3], 1), X)
case(lambda p, x: [x.int16(), x.float64(), x.cfloat(), x.new_empty([2]).shape, x.layout], X, **NONE)
case(lambda p, x: p.amp.debugging.check_numerics(x, "op", "x"), X.round(), **NONE)
case(lambda p: [p.get_autocast_cpu_dtype(), p.version.cudnn(), p.inference.PlaceType.CUSTOM.value])
case(lambda p: p.from_dlpack(p.to_dlpack(p.ones([2]))))

for fill in (
    lambda p, x: x.cauchy_(1, 2),
    lambda p, x: x.exponential_(0.5),
    lambda p, x: x.log_normal_(0.5, 1.0),
    lambda p, x: x.random_(3, 1000),
    lambda p, x: p.log_normal(0.5, 1.0, x.shape),
):
    quartiles = lambda p, fill=fill: np.quantile(fill(p, p.zeros([400, 500])).numpy(), [0.25, 0.5, 0.75])  # noqa: E731
    case(quartiles, tolerance=0.05, label=fill.__code__.co_names[0])
for draw in lambda p: p.randn([400, 500], "complex128"), lambda p: p.normal(1 + 1j, 2.0, [400, 500]):
    spread = lambda p, draw=draw: [f(p.as_real(draw(p)), [0, 1]) for f in (p.mean, p.std)]  # noqa: E731
    case(lambda p, spread=spread: p.stack(spread(p)), tolerance=0.02, label="complex_normal")
case(lambda p: p.geometric_(p.zeros([999]), 0.5).min(), differs="`geometric_`")

for shape in (2, 4, 4), (3, 5), (5, 3):
    case(lambda p, x: p.linalg.lu(x, get_infos=True), normal(*shape), tolerance=1e-4)
    case(lambda p, x: p.linalg.lu_unpack(*p.linalg.lu(x)), normal(*shape), **NONE)
case(lambda p, x, b: p.linalg.lu_solve(b, *p.linalg.lu(x), "T"), SQUARE, normal(4, 2), tolerance=1e-4, **NONE)
case(lambda p, x, tau: p.linalg.householder_product(x, tau), SQUARE, uniform(2, 3), **NONE)
case(lambda p, x, tau, y: p.linalg.ormqr(x, tau, y, False, True), SQUARE, uniform(2, 4), SQUARE, **NONE)
case(lambda p, x: p.linalg.svd_lowrank(x, 3)[1], X, **NONE)
case(lambda p, x: p.linalg.pca_lowrank(x, 3)[1], X.T, **NONE)

SIGNAL, WINDOW = normal(2, 40), uniform(7, low=0.5)
case(lambda p, x, w: p.signal.stft(x, 10, 3, 7, w), SIGNAL, WINDOW)
case(lambda p, x: x.stft(9, pad_mode="constant", normalized=True, onesided=False), SIGNAL[0])
case(lambda p, x, y: p.signal.stft(p.complex(x, y), 8, center=False), SIGNAL, SIGNAL[::-1])
case(
    lambda p, x, y, w: p.signal.istft(p.complex(x, y), 10, 3, 7, w), normal(2, 6, 5), normal(2, 6, 5), WINDOW
)
case(lambda p, x, y: p.complex(x, y).istft(4, onesided=False, length=3, return_complex=True), SQUARE, -SQUARE)
for axis in 0, -1:
    case(lambda p, x, axis: p.signal.frame(x, 3, 2, axis), normal(7, 8), axis)
    case(lambda p, x, axis: p.signal.overlap_add(x, 2, axis), normal(3, 4, 5), axis)

each("max min median nanmedian sort", X, **COMPAT)
each("max min median nanmedian sort", X, 0, True, **COMPAT)
each("max min", X, VECTOR, **COMPAT)
each("equal", X, X, **COMPAT)
each("split", X, 3, 1, **COMPAT)
each("slogdet", SQUARE, tolerance=1e-4, **COMPAT)
each("unique", integers(9, high=4), True, True, True, **COMPAT)
each("expm1 logsumexp softmax", X, within=lambda p: p.special)
case(lambda p, x: p.functional.split(x, [1, 2]), X)
case(lambda p, x: p.compat.nn.functional.pad(x, [1, 0, 0, 2]), X)
case(lambda p, x: p.compat.nn.functional.pad(x, [1, 2], "reflect"), X)
case(lambda p, x: p.compat.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True), SQUARE[None])
layer(lambda p: p.compat.nn.Linear(4, 2), X)
layer(lambda p: p.compat.nn.Softmax(), SQUARE)
layer(lambda p: p.compat.nn.Unfold(2, 1, 1, 2), SQUARE[None])
layer(lambda p: p.compat.nn.AvgPool1d(3, 2, 1), SQUARE)
layer(lambda p: p.compat.nn.AvgPool2d(3, 2, 1, count_include_pad=False), SQUARE[None])
layer(lambda p: p.compat.nn.AvgPool3d(2, divisor_override=3), SQUARE[None, None])

PADDING = booleans(2, 5) & (np.arange(5) > 0)
layer(lambda p: p.compat.nn.MultiheadAttention(4, 2), SQUARE, call=lambda f, x: f(x, x, x, is_causal=True))
layer(
    lambda p: p.compat.nn.MultiheadAttention(4, 2, bias=False),
    X,
    call=lambda f, x: f(x, x * 2, x, need_weights=False)[0],
)
layer(
    lambda p: p.compat.nn.MultiheadAttention(4, 2, 0.0, True, True, True, 3, 2, True),
    *(normal(2, 3, 4), normal(2, 5, 3), normal(2, 5, 2), PADDING, True, fixed(normal(4, 3, 5)), False),
)
