import numpy as np

import dygrad
from dygrad.kernels.core.dtype import FLOATS, INTEGERS, NUMBERS, REALS, bool_
from dygrad.kernels.ops import logic as ops
from tests.ops.math import EDGES, at_edges
from tests.ops.table import binary_samples, cases, error, integers, normal, sample, unary_samples

CONSTANT = {"gradient": False, "why": "the result is not a float"}

for op, reference in [
    (ops.equal, np.equal),
    (ops.not_equal, np.not_equal),
    (ops.less_than, np.less),
    (ops.less_equal, np.less_equal),
    (ops.greater_than, np.greater),
    (ops.greater_equal, np.greater_equal),
]:
    cases(op, reference=reference, samples=[*binary_samples(), sample(np.arange(5.0), 2), at_edges(2)])
for op, reference in [(ops.isnan, np.isnan), (ops.isinf, np.isinf), (ops.isfinite, np.isfinite)]:
    cases(op, reference=reference, samples=[*unary_samples(), at_edges()])
cases(ops.signbit, reference=np.signbit, samples=[*unary_samples(), at_edges()])
cases(
    ops.isclose,
    reference=np.isclose,
    samples=[sample(normal(67), normal(67), 0.5, 0.25), sample(EDGES, EDGES[:, None], 0.25, 0)],
)

for op, reference in [
    (ops.bitwise_and, np.bitwise_and),
    (ops.bitwise_or, np.bitwise_or),
    (ops.bitwise_xor, np.bitwise_xor),
]:
    cases(op, reference=reference, samples=[*binary_samples((-30, 30), (-30, 30)), sample(normal(5), True)])
cases(ops.bitwise_not, reference=np.invert, samples=unary_samples(-30, 30))
SHIFTS = (
    np.array([[-100.0], [-1], [1], [100]]),
    np.array([-1.0, 0, 1, 6, 7, 8, 15, 16, 31, 32, 62, 63, 64, 100]),
)
for op, reference in [(ops.left_shift, np.left_shift), (ops.right_shift, np.right_shift)]:
    cases(
        op,
        reference=reference,
        samples=[*binary_samples((-30, 30), (0, 2)), sample(*SHIFTS), sample(normal(5), 1)],
    )


def mask(*shape):
    return np.asarray(normal(*shape) > 0)


cases(
    ops.where,
    reference=lambda condition, x, y: np.where(condition, x, y).astype(np.result_type(x, y)),
    samples=[
        sample(mask(67), normal(67), normal(67)),
        sample(mask(3, 1), normal(4), normal(2, 1, 1)),
        sample(mask(), normal(5), normal()),
        sample(mask(9), normal(9), 2, only=NUMBERS),
        sample(mask(9), -np.inf, normal(9), only=FLOATS, gradient=False),
    ],
    errors=[error(TypeError, "condition must be a bool", normal(3), normal(3), normal(3))],
)
cases(
    dygrad.masked_fill,
    reference=lambda x, mask, value: np.where(mask, np.asarray(value).astype(x.dtype), x),
    samples=[
        sample(normal(3, 4), mask(4), 1.5),
        sample(normal(3, 4), integers(3, 1, high=2), 0),
        sample(normal(3, 4), mask(3, 4), normal()),
    ],
    dtypes=REALS,
    errors=[error(TypeError, "value must be", normal(3), mask(3), None)],
)

TRUTHS = np.array([0.0, 1, -2, np.nan])
for name in "logical_and", "logical_or", "logical_xor":
    samples = [sample(TRUTHS, TRUTHS[:, None])]
    cases(getattr(dygrad, name), reference=getattr(np, name), samples=samples, dtypes=REALS, **CONSTANT)
cases(dygrad.logical_not, reference=np.logical_not, samples=[sample(TRUTHS)], dtypes=REALS, **CONSTANT)
cases(dygrad.isposinf, reference=np.isposinf, samples=[sample(EDGES)], dtypes=NUMBERS, **CONSTANT)
cases(dygrad.isneginf, reference=np.isneginf, samples=[sample(EDGES)], dtypes=NUMBERS, **CONSTANT)
for name in "isclose", "allclose":
    cases(
        getattr(dygrad, name),
        reference=getattr(np, name),
        samples=[
            sample(EDGES, EDGES),
            sample(EDGES, EDGES, equal_nan=True),
            sample(normal(9), normal(9), 0.3, 0.4),
        ],
        dtypes=NUMBERS,
        errors=[error(ValueError, "rtol must not be negative", normal(2), normal(2), -1)],
        **CONSTANT,
    )
cases(
    dygrad.equal_all,
    reference=np.array_equal,
    samples=[sample(TRUTHS[:3], y) for y in (TRUTHS[:3], TRUTHS[1:], TRUTHS[None, :3])],
    dtypes=REALS,
    result=bool_,
    **CONSTANT,
)
cases(
    dygrad.bitwise_right_shift,
    reference=lambda x, y, is_arithmetic: (
        x.view(f"u{x.itemsize}") >> np.asarray(y).astype(f"u{x.itemsize}")
    ).view(x.dtype),
    samples=[sample(*SHIFTS, False), sample(SHIFTS[0], 3, False)],
    dtypes=INTEGERS,
    **CONSTANT,
)
