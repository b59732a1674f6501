import numpy as np

from dygrad.kernels.core.dtype import ALL, REALS
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops import copy as ops
from tests.ops.table import DEVICE, DTYPE, cases, error, has_reference, normal, sample, unary_samples, uniform


def embed(x, shape, key):
    result = np.zeros(shape, x.dtype)
    result[key] = x
    return result


cases(
    ops.cast, reference=lambda x, dtype: x, samples=[sample(normal(3, 23), DTYPE), sample(normal(0), DTYPE)]
)
for target in filter(has_reference, ALL):
    cases(
        ops.cast,
        name=f"cast-{target.name}",
        reference=lambda x, dtype: x.astype(dtype.numpy),
        samples=[sample(uniform(3, 23, high=40), target), sample(np.array([0.0, 1.0]), target)],
        dtypes=ALL if target.is_complex else REALS,
        result=target,
        gradient=False,
        why="finite differences need float64 on both sides",
    )
cases(ops.clone, reference=np.copy, samples=unary_samples())
cases(ops.contiguous, name="contiguous", reference=np.copy, samples=unary_samples(), dtypes=ALL)
cases(
    ops.transfer,
    reference=lambda x, device: x,
    samples=[sample(normal(3, 4), DEVICE), sample(normal(0), DEVICE)],
)
cases(
    ops.full,
    reference=lambda shape, value, dtype, device: np.full(shape, value, dtype),
    samples=[sample(shape, value, DTYPE, DEVICE) for shape in [(), (3, 23), (0, 2)] for value in (0, 7)],
    errors=[error(ValueError, "full", (2, -1), 0, DTYPE, DEVICE)],
    gradient=False,
    why="it has no tensor input",
)
cases(ops.zeros_like, name="zeros_like", reference=np.zeros_like, samples=unary_samples(), dtypes=ALL)
cases(
    ops.concat,
    reference=lambda *args: np.concatenate(args[:-1], args[-1]),
    samples=[
        sample(normal(2, 3), normal(4, 3), 0),
        sample(normal(2, 1, 3), normal(2, 4, 3), normal(2, 2, 3), 1),
        sample(normal(3, 2), normal(3, 0), normal(3, 17), -1),
        sample(normal(5), 0),
        sample(normal(0, 2), normal(0, 3), 1),
    ],
    errors=[
        error(ValueError, "concat", normal(2, 3), normal(2, 4), 0),
        error(ValueError, "concat", normal(2, 3), normal(3), 0),
        error(IndexError, "axis", normal(2, 3), normal(2, 3), 2),
    ],
)
cases(
    ops.embed,
    reference=embed,
    samples=[
        sample(normal(5), (4, 5), (2,)),
        sample(normal(2, 3), (4, 5), (slice(1, 3), slice(None, None, -2))),
        sample(normal(1, 4), (4, 5), (None, ..., -1)),
        sample(normal(), (3,), (1,)),
        sample(normal(0, 5), (4, 5), (slice(2, 2),)),
    ],
    errors=[error(IndexError, "4", normal(5), (4, 5), (4,)), error(ValueError, "3", normal(3), (4, 5), (0,))],
)
cases(
    assign,
    reference=lambda target, value: np.copyto(target, value, "unsafe"),
    samples=[
        sample(normal(3, 23), normal(3, 23)),
        sample(normal(2, 3, 4), normal(3, 1)),
        sample(normal(2, 3), np.array([1, 0, 5], np.int16)),
        sample(normal(5), 1),
        sample(normal(), normal()),
        sample(normal(0, 3), normal(3)),
    ],
    errors=[error(ValueError, r"\[2, 3\]", normal(2, 3), normal(2))],
)
