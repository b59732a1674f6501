import math

import numpy as np

import dygrad
from dygrad import linalg
from dygrad.kernels.core.dtype import COMPLEXES, FLOATS, float32, float64
from dygrad.kernels.ops import linalg as ops
from dygrad.kernels.ops._matrices import adjoint
from dygrad.kernels.ops.complex import complex_dtype, real_dtype
from tests.ops.table import cases, error, normal, sample

WIDE = (float32, float64)
INEXACT = (*FLOATS, *COMPLEXES)
SHAPES = [(3, 3), (2, 4, 2), (2, 4)]
ON_A_MANIFOLD = {"gradient": False, "why": "it reads one triangle, or picks a phase; see the lines below"}
NOT_SQUARE = [error(ValueError, "square", normal(2, 3)), error(ValueError, "square", normal(3))]
SINGULAR = np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]])


def sound(*shape):
    """Far from singular."""
    return normal(*shape) / 3 + 2 * np.eye(*shape[-2:])


def hermitian(x):
    return x + (x.conj().swapaxes(-1, -2) if isinstance(x, np.ndarray) else adjoint(x))


def both(name, function, samples, dtypes=(float64, COMPLEXES[1]), **options):
    """One expression, written for either library, whose value does not depend on signs or phases."""
    cases(
        lambda *args: function(linalg, *args),
        reference=lambda *args: function(np.linalg, *args),
        samples=samples,
        dtypes=dtypes,
        name=f"linalg.{name}",
        **options,
    )


def left_in_phase(left, *others):
    """Each column of `left` times the conjugate of its first element, and the rows of the last to match."""
    *values, right = others
    turns = left[..., :1, : right.shape[-2]].swapaxes(-1, -2) if left.shape[-2] else right[:1].conj()
    return left * left[..., :1, :].conj(), *values, right * turns


def in_phase(values, vectors):
    return values, vectors * vectors[..., :1, :].conj()


def in_order(values, vectors):
    """Along a line on which conjugate values differ."""
    xp = np if isinstance(values, np.ndarray) else dygrad
    order = xp.argsort(xp.real(values * (3 + 1j)), -1)
    return xp.take_along_axis(values, order, -1), xp.take_along_axis(vectors, order[..., None, :], -1)


SQUARES = [sample(sound(3, 3)), sample(sound(2, 2, 2)), sample(sound(1, 1)), sample(normal(0, 0))]
MATRICES = [sample(sound(*shape)) for shape in SHAPES]
cases(
    ops.inverse,
    reference=np.linalg.inv,
    samples=SQUARES,
    errors=[*NOT_SQUARE, error(ValueError, "singular", SINGULAR)],
)
cases(
    ops.solve,
    reference=np.linalg.solve,
    samples=[sample(sound(3, 3), normal(3, 2)), sample(sound(2, 1, 2, 2), normal(1, 3, 2, 1))],
    errors=[
        error(ValueError, "singular", SINGULAR, SINGULAR),
        error(ValueError, "rows", sound(2, 2), SINGULAR),
    ],
)
cases(
    ops.pinv,
    reference=np.linalg.pinv,
    samples=[sample(x, 1e-6) for x in (sound(2, 4, 2), sound(2, 4), np.eye(3))],
)
cases(
    ops.det,
    reference=np.linalg.det,
    samples=[
        *SQUARES,
        *[sample(x) for x in (SINGULAR, np.zeros((2, 2)), np.ones((3, 3)), np.stack([SINGULAR, np.eye(3)]))],
    ],
    errors=NOT_SQUARE,
)
cases(
    ops.slogdet,
    reference=np.linalg.slogdet,
    samples=[*SQUARES, sample(-sound(3, 3)), sample(np.zeros((2, 2)), gradient=False)],
    result=lambda dtype: (dtype, real_dtype(dtype)),
)
cases(
    ops.qr,
    reference=lambda x, full: np.linalg.qr(x, "complete" if full else "reduced"),
    samples=[*[sample(sound(*shape), False) for shape in SHAPES], sample(sound(3, 2), True, gradient=False)],
    invariants=left_in_phase,
)
cases(
    ops.svd,
    reference=np.linalg.svd,
    samples=[
        *[sample(sound(*shape), False, only=WIDE) for shape in SHAPES],
        sample(sound(3, 2), True, gradient=False),
    ],
    result=lambda dtype: (dtype, real_dtype(dtype), dtype),
    invariants=left_in_phase,
)
cases(
    ops.svdvals, reference=lambda x: np.linalg.svd(x, compute_uv=False), samples=MATRICES, result=real_dtype
)
cases(
    ops.cholesky,
    reference=np.linalg.cholesky,
    samples=SQUARES,
    errors=[error(ValueError, "positive definite", -sound(2, 2))],
    **ON_A_MANIFOLD,
)
cases(
    ops.eigh,
    reference=np.linalg.eigh,
    samples=SQUARES,
    result=lambda dtype: (real_dtype(dtype), dtype),
    invariants=in_phase,
    **ON_A_MANIFOLD,
)
cases(ops.eigvalsh, reference=np.linalg.eigvalsh, samples=SQUARES, result=real_dtype, **ON_A_MANIFOLD)
cases(
    ops.eig,
    reference=np.linalg.eig,
    samples=SQUARES,
    result=complex_dtype,
    invariants=lambda *pair: in_phase(*in_order(*pair)),
    **ON_A_MANIFOLD,
)


def svd_terms(la, x):
    u, s, vh = la.svd(x, False)
    return u @ vh, (u * s[..., None, :] ** 2) @ vh, abs(u) * vh[..., :1, :1] / vh[..., :1, :1]


def eigen_terms(values, vectors):
    return values * vectors * vectors.conj()


both("cholesky", lambda la, x: la.cholesky(hermitian(x)), SQUARES[:2])
both("eigh", lambda la, x: eigen_terms(*la.eigh(hermitian(x), "U")), SQUARES[:1])
both("eigvalsh", lambda la, x: la.eigvalsh(hermitian(x)), SQUARES[:2], result=real_dtype)
both("eig", lambda la, x: eigen_terms(*in_order(*la.eig(x))), [sample(normal(3, 3))], result=complex_dtype)
both("svd", svd_terms, MATRICES)
both(
    "polar_factor",
    lambda la, x: (lambda u, _, vh: u @ vh)(*la.svd(x, False)),
    [sample(np.eye(2))],
    order=1,
    why="the vectors of equal singular values have no derivative",
)
both("complete_qr", lambda la, x: (lambda r: r * r[..., -1:].conj())(la.qr(x, "complete")[1]), MATRICES)
both("inv", lambda la, x: la.inv(x), SQUARES[:1], INEXACT)
both("solve", lambda la, x, y: la.solve(x, y), [sample(sound(3, 3), normal(3))], INEXACT)
both("pinv", lambda la, x: la.pinv(x, 0.3), [sample(normal(3, 3) / 9 + np.diag([3, 2, 0.3]))])
both(
    "matrix_power",
    lambda la, x, n: la.matrix_power(x / 2, n),
    [sample(sound(2, 3, 3), n) for n in (0, 1, 5, -2)],
)
both(
    "cond",
    lambda la, x, p: la.cond(x, p),
    [sample(sound(2, 3, 3), p) for p in (None, -2, 1, "fro")],
    result=real_dtype,
)
both(
    "multi_dot",
    lambda la, xs: la.multi_dot(xs),
    [
        sample([normal(2), normal(2, 4), normal(4, 1), normal(1)]),
        sample([normal(3, 1), normal(1, 3), normal(3, 2)]),
    ],
    errors=[
        error(ValueError, "match in turn", xs)
        for xs in ([normal(2, 3), normal(2, 3)], [normal(2, 2)], [normal(), normal(2)])
    ],
)


def triangular_solve(x, y, upper, transpose, unitriangular):
    x = np.triu(x) if upper else np.tril(x)
    x = np.where(np.eye(x.shape[-1], dtype=bool), 1, x) if unitriangular else x
    return np.linalg.solve(x.swapaxes(-1, -2) if transpose else x, y)


cases(
    ops.triangular_solve,
    reference=lambda x, y, upper, unit: triangular_solve(x, y, upper, False, unit),
    samples=[
        *[sample(sound(2, 3, 3), normal(3, 2), a, b) for a in (False, True) for b in (False, True)],
        sample(sound(2, 2), normal(2, 1, 2, 3), False, False),
    ],
    errors=[error(ValueError, "rows", sound(2, 2), SINGULAR, True, False)],
)
cases(
    linalg.triangular_solve,
    reference=triangular_solve,
    samples=[
        sample(sound(3, 3), normal(2, 3, 2), *flags)
        for flags in [(True, False, False), (False, False, True), (True, True, False)]
    ],
    dtypes=INEXACT,
    errors=[error(ValueError, "triangular_solve: .* singular", np.zeros((2, 2)), normal(2, 1))],
)
cases(
    linalg.cholesky_solve,
    reference=lambda y, x: np.linalg.solve(np.tril(x) @ np.tril(x).conj().T, y),
    samples=[sample(normal(3, 2), sound(3, 3))],
    dtypes=INEXACT,
)
cases(
    linalg.cholesky_inverse,
    reference=lambda x, upper: np.linalg.inv(np.triu(x).conj().T @ np.triu(x)),
    samples=[sample(sound(3, 3), True)],
)
cases(
    lambda x, y: linalg.lstsq(x, y, driver="gelsd"),
    reference=lambda x, y: [np.int32(r) if i == 2 else r for i, r in enumerate(np.linalg.lstsq(x, y, None))],
    samples=[
        sample(sound(4, 2), normal(4, 2)),
        sample(sound(2, 3), normal(2, 1)),
        sample(SINGULAR, normal(3, 1), gradient=False),
    ],
    dtypes=WIDE,
    name="linalg.lstsq",
)
cases(
    linalg.matrix_rank,
    reference=np.linalg.matrix_rank,
    samples=[
        sample(np.stack([SINGULAR, np.eye(3)])),
        sample(np.diag([3.0, 1]), 2.0),
        sample(np.eye(3, k=1), None, True),
    ],
    errors=[error(ValueError, "finite", SINGULAR * np.nan)],
    gradient=False,
    why="a rank is an integer",
)
cases(
    linalg.matrix_exp,
    reference=lambda x: np.linalg.matrix_power(
        sum(np.linalg.matrix_power(x / 2, k) / float(math.factorial(k)) for k in range(30)), 2
    ),
    samples=[sample(np.stack([normal(3, 3), normal(3, 3) / 9]))],
    dtypes=INEXACT,
)
cases(
    linalg.cov,
    reference=lambda x, rowvar=True, ddof=True, fweights=None: np.cov(
        x, None, rowvar, ddof=ddof, fweights=fweights
    ),
    samples=[sample(normal(4)), sample(normal(4, 2), False, False, np.array([1, 3, 2, 1]))],
)
cases(linalg.corrcoef, reference=np.corrcoef, samples=[sample(normal(3, 5))])
