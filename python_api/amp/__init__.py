"""Mixed precision: running a model in float16 or bfloat16 where that is safe."""

from dygrad._binding import lazy as _lazy
from dygrad.amp._autocast import (
    auto_cast as auto_cast,
    autocast as autocast,
    get_autocast_cpu_dtype as get_autocast_cpu_dtype,
    get_autocast_dtype as get_autocast_dtype,
    get_autocast_gpu_dtype as get_autocast_gpu_dtype,
    is_autocast_enabled as is_autocast_enabled,
    is_bfloat16_supported as is_bfloat16_supported,
    is_float16_supported as is_float16_supported,
)
from dygrad.amp._decorate import decorate as decorate
from dygrad.amp.grad_scaler import GradScaler as GradScaler

_lazy.finish_module(__name__)
