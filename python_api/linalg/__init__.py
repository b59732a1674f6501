"""Linear algebra on the matrices in the last two axes, real or complex, with gradients of every order.

Integers become floats, and half types compute in float32. A matrix that holds a NaN or an infinity gives NaN.
"""

from dygrad._binding import lazy as _lazy
from dygrad.linalg._factors import *
from dygrad.linalg._measures import *
from dygrad.linalg._powers import *
from dygrad.linalg._solvers import *
from dygrad.tensor._norms import matrix_norm, norm, vector_norm
from dygrad.tensor.arrangement import matrix_transpose
from dygrad.tensor.linalg import matmul
from dygrad.tensor.products import cross, vecdot
from dygrad.tensor.slicing import diagonal

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "cond", "corrcoef", "cov", "cross", "det", "diagonal",
    "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq", "matmul", "matrix_exp", "matrix_norm",
    "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm", "pinv", "qr", "slogdet", "solve",
    "svd", "svdvals", "triangular_solve", "vecdot", "vector_norm",
]  # fmt: skip

_lazy.finish_module(__name__)
