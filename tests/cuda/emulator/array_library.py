"""NumPy in the part of CuPy, but with other choices wherever a factorisation leaves one.

CuPy takes the SVD of the transpose, and has other algorithms for a batch. So here each vector gets another
sign or phase than NumPy's, which also differs in a batch, and `eig` gives its values in the opposite order.
"""

from types import SimpleNamespace

import numpy as np


def _turns(vectors, is_real=False):
    """A row of factors of size 1, for the columns."""
    steps = np.arange(vectors.shape[-1]) + (vectors.ndim == 2)
    return ((-1.0) ** steps if is_real or vectors.dtype.kind == "f" else np.exp(1j * steps)).astype(
        vectors.dtype
    )


def _svd(x, full_matrices=True, compute_uv=True):
    if not compute_uv:
        return np.linalg.svd(x, compute_uv=False)
    u, s, vh = np.linalg.svd(x, full_matrices)
    return u * _turns(u), s, vh * _turns(vh.swapaxes(-1, -2)).conj()[:, None]


def _qr(x, mode):
    """Reflections leave the diagonal of R real."""
    q, r = np.linalg.qr(x, mode)
    return q * _turns(q, True), r * _turns(q, True)[:, None]


def _eigh(x):
    values, vectors = np.linalg.eigh(x)
    return values, vectors * _turns(vectors)


def _eig(x):
    values, vectors = np.linalg.eig(x)
    return values[..., ::-1], vectors[..., ::-1] * _turns(vectors)


linalg = SimpleNamespace(**vars(np.linalg) | {"svd": _svd, "qr": _qr, "eigh": _eigh, "eig": _eig})


def __getattr__(name):
    return getattr(np, name)
