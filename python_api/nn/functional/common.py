"""The functions that Paddle keeps in this module, for scripts that import them from it."""

from dygrad._binding import lazy as _lazy
from dygrad.nn.functional._interpolation import interpolate as interpolate, upsample as upsample
from dygrad.nn.functional._linear import linear as linear
from dygrad.nn.functional._padding import pad as pad, zeropad2d as zeropad2d
from dygrad.nn.functional.dropout import dropout as dropout, dropout2d as dropout2d, dropout3d as dropout3d
from dygrad.nn.functional.folding import fold as fold, unfold as unfold

_lazy.finish_module(__name__)
