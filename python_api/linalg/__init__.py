"""Linear algebra on the matrices in the last two axes, real or complex, with gradients of every order.

Integers become floats, and half types compute in float32. A matrix that holds a NaN or an infinity gives NaN.
"""

from dygrad._binding import lazy as _lazy
from dygrad.linalg._elimination import *
from dygrad.linalg._factors import *
from dygrad.linalg._low_rank import *
from dygrad.linalg._measures import *
from dygrad.linalg._powers import *
from dygrad.linalg._solvers import *
from dygrad.tensor._norms import matrix_norm as matrix_norm, norm as norm, vector_norm as vector_norm
from dygrad.tensor.arrangement import matrix_transpose as matrix_transpose
from dygrad.tensor.linalg import matmul as matmul
from dygrad.tensor.products import cross as cross, vecdot as vecdot
from dygrad.tensor.slicing import diagonal as diagonal

_lazy.finish_module(__name__)
