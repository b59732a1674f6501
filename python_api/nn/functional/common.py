"""The functions that Paddle keeps in this module, for scripts that import them from it."""

from dygrad._binding import lazy as _lazy
from dygrad.nn.functional._interpolation import interpolate, upsample
from dygrad.nn.functional._linear import linear
from dygrad.nn.functional._padding import pad, zeropad2d
from dygrad.nn.functional.dropout import dropout, dropout2d, dropout3d
from dygrad.nn.functional.folding import fold, unfold

__all__ = [
    "dropout",
    "dropout2d",
    "dropout3d",
    "fold",
    "interpolate",
    "linear",
    "pad",
    "unfold",
    "upsample",
    "zeropad2d",
]

_lazy.finish_module(__name__)
