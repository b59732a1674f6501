"""The complex ops, the real ops on complex operands, and the Fourier transforms."""

import numpy as np

import dygrad
from dygrad.kernels.core.dtype import COMPLEXES, bool_, float32, float64
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops import complex as ops, fft
from dygrad.kernels.ops.complex import complex_dtype, real_dtype
from tests.ops.table import cases, error, normal, sample, uniform

WIDE = (float32, float64)
SINGLES = [sample(uniform(2, 3, low=-0.9, high=0.9)), sample(uniform()), sample(normal(0, 2))]
PAIRS = [sample(normal(2, 3), normal(3)), sample(normal(), normal(2))]
WITH_NUMBERS = [*PAIRS, sample(normal(3), 2 - 1j), sample(2, normal(3))]


def on_complex(function, reference, samples, **options):
    """For a function or an op whose real dtypes are in another table."""
    function = OPS[function] if isinstance(function, str) else function
    name = options.pop("name", f"complex.{function.__name__}")
    cases(
        lambda *args: function(*args),
        reference=reference,
        samples=samples,
        dtypes=COMPLEXES,
        name=name,
        **options,
    )


cases(ops.as_real, reference=lambda x: np.stack([x.real, x.imag], -1), samples=SINGLES, result=real_dtype)
cases(
    ops.as_complex,
    reference=lambda x: x[..., 0] + 1j * x[..., 1],
    samples=[sample(normal(3, 2)), sample(normal(2))],
    result=complex_dtype,
    errors=[error(ValueError, "size 2", normal(2, 3)), error(ValueError, "size 2", normal())],
)
cases(ops.conjugate, reference=np.conj, samples=SINGLES)
cases(ops.complex_multiply, reference=np.multiply, samples=PAIRS)
cases(ops.complex_divide, reference=np.divide, samples=PAIRS)
cases(ops.complex_add, reference=np.add, samples=PAIRS)
cases(ops.complex_subtract, reference=np.subtract, samples=PAIRS)
cases(ops.multiply_conjugate, reference=lambda x, y: x * y.conj(), samples=PAIRS)
cases(ops.complex_exp, reference=np.exp, samples=SINGLES)
cases(ops.complex_imag, reference=np.imag, samples=SINGLES, result=real_dtype)
cases(ops.complex_abs, reference=np.abs, samples=SINGLES, result=real_dtype)
cases(ops.from_parts, reference=lambda x, y: x + 1j * y, samples=PAIRS, result=complex_dtype)
cases(
    ops.complex_direction,
    reference=lambda x, size: size * x / abs(x),
    samples=[sample(normal(2, 3), np.array([1, -2, 0.5], np.float32), only=["complex64"])],
    errors=[error(TypeError, "size must be", normal(2), normal(2))],
)
cases(ops.complex_pow, reference=np.power, samples=PAIRS)
cases(
    ops.complex_function,
    reference=lambda x, name: getattr(np, name)(x),
    samples=[sample(normal(3), name) for name in ops.FUNCTIONS],
    errors=[error(ValueError, "no function", normal(2), "save")],
)

for name, reference in {
    **{"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide, "pow": np.power},
    **{"equal": np.equal, "not_equal": np.not_equal},
}.items():
    on_complex(name, reference, WITH_NUMBERS)
on_complex("pow", np.power, [sample(normal(3), y) for y in (-2, -1, 2, 3, 4.0)], name="complex.whole_powers")
for name, reference in {
    **{"negative": np.negative, "square": np.square, "reciprocal": np.reciprocal, "exp": np.exp},
    **{"rsqrt": lambda x: x**-0.5, "log2": np.log2, "log10": np.log10, "asin": np.arcsin, "tanh": np.tanh},
    **{"sign": lambda x: x / abs(x), "isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite},
    **{"sinc": np.sinc},
}.items():
    on_complex(name, reference, SINGLES)
for function, reference in (
    (dygrad.abs, np.abs),
    (dygrad.angle, np.angle),
    (dygrad.real, np.real),
    (dygrad.imag, np.imag),
):
    on_complex(function, reference, SINGLES, result=real_dtype)
for name in "sum", "mean", "prod":
    on_complex(
        name,
        lambda x, axis, keepdim, name=name: getattr(np, name)(x, axis, keepdims=keepdim),
        [sample(normal(2, 3), None, False), sample(normal(2, 3), -1, True), sample(normal(), None, False)],
    )
for name in "cumsum", "cumprod":
    on_complex(name, getattr(np, name), [sample(normal(2, 3), -1)])
on_complex(dygrad.logit, lambda x: np.log(x / (1 - x)), SINGLES)
MASK = np.array([True, False, True])
on_complex("where", np.where, [sample(MASK, normal(2, 3), normal(3)), sample(MASK, 1j, normal(3))])
on_complex(dygrad.isclose, np.isclose, [sample(np.ones(2), np.array([1.0, 1.1]))], result=bool_)
on_complex(dygrad.matmul, np.matmul, [sample(normal(2, 2, 3), normal(3, 2)), sample(normal(3), normal(3))])
on_complex(
    dygrad.addmm,
    lambda c, x, y, beta, alpha: beta * c + alpha * x @ y,
    [sample(normal(2), normal(3, 2), normal(2, 2), 0.5, 2)],
)
on_complex(
    dygrad.norm,
    np.linalg.norm,
    [sample(normal(2, 3)), sample(normal(3), 1), *[sample(normal(2, 3), p, (0, 1)) for p in (1, 2, "nuc")]],
    result=real_dtype,
)
for function, reference in (
    (dygrad.complex, lambda x, y: x + 1j * y),
    (dygrad.polar, lambda x, y: x * np.exp(1j * y)),
):
    cases(function, reference=reference, samples=PAIRS, dtypes=WIDE, result=complex_dtype)


cases(
    fft.fft,
    reference=lambda x, axes, inverse, scale: (
        scale * (np.fft.fftn(x.conj(), None, axes).conj() if inverse else np.fft.fftn(x, None, axes))
    ),
    samples=[sample(normal(3, 4), (1,), False, 1.0), sample(normal(3, 2, 4), (2, 0), True, 0.5)],
    result=complex_dtype,
    errors=[error(ValueError, "distinct", normal(3), axes, False, 1.0) for axes in [(), (0, 0), (1,)]],
)
cases(
    fft.rfft,
    reference=lambda x, axes, scale: scale * np.fft.rfftn(x, None, axes),
    samples=[
        sample(normal(3, 4), (1,), 1.0),
        sample(normal(3, 2, 4), (2, 0), 0.5),
        sample(normal(1), (0,), 1.0),
    ],
    result=complex_dtype,
)
cases(
    fft.irfft,
    reference=lambda x, axes, size, scale: (
        scale * np.fft.irfftn(x, [*[x.shape[a] for a in axes[:-1]], size], axes, "forward")
    ),
    samples=[sample(normal(2, 3), (1,), 4, 1.0), sample(normal(3, 2, 3), (2, 0), 5, 0.5)],
    result=real_dtype,
    errors=[error(ValueError, "no spectrum", normal(3), (0,), 7, 1.0)],
)
for kind, dtypes, result in [
    *[(kind, (*WIDE, *COMPLEXES), complex_dtype) for kind in ("fft", "ifft")],
    *[(kind, WIDE, complex_dtype) for kind in ("rfft", "ihfft")],
    *[(kind, COMPLEXES, real_dtype) for kind in ("irfft", "hfft")],
]:
    cases(
        getattr(dygrad.fft, kind),
        reference=getattr(np.fft, kind),
        samples=[
            sample(normal(2, 4)),
            sample(normal(3, 2), 7, 0, "ortho"),
            sample(normal(5), 3, -1, "forward"),
        ],
        dtypes=dtypes,
        result=result,
        errors=[
            error(ValueError, "positive length", normal(3), 0),
            error(ValueError, "norm", normal(3), norm="none"),
        ],
    )
    for suffix, arguments in ("2", ()), ("n", ([3, 5], [2, 0], "ortho")):
        if hasattr(np.fft, kind + suffix):
            function, reference = getattr(dygrad.fft, kind + suffix), getattr(np.fft, kind + suffix)
            cases(
                function,
                reference=reference,
                samples=[sample(normal(2, 3, 4), *arguments)],
                dtypes=dtypes,
                result=result,
            )
for name in "fftshift", "ifftshift":
    cases(
        getattr(dygrad.fft, name),
        reference=getattr(np.fft, name),
        samples=[sample(normal(3, 4)), sample(normal(3, 5), 1)],
    )
