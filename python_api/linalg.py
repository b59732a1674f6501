"""Linear algebra."""

from dygrad.tensor._norms import matrix_norm, norm, vector_norm
from dygrad.tensor.linalg import matmul

__all__ = ["matmul", "matrix_norm", "norm", "vector_norm"]
