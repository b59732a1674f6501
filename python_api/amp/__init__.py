"""Mixed precision: running a model in float16 or bfloat16 where that is safe."""

from dygrad._binding import lazy as _lazy
from dygrad.amp._autocast import (
    auto_cast,
    autocast,
    get_autocast_dtype,
    is_autocast_enabled,
    is_bfloat16_supported,
    is_float16_supported,
)
from dygrad.amp._decorate import decorate
from dygrad.amp.grad_scaler import GradScaler

__all__ = [
    "GradScaler",
    "auto_cast",
    "autocast",
    "decorate",
    "get_autocast_dtype",
    "is_autocast_enabled",
    "is_bfloat16_supported",
    "is_float16_supported",
]

_lazy.finish_module(__name__)
