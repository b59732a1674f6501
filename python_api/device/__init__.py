"""Choosing devices, and asking about them and their memory. `dygrad.device("cuda:0")` makes a Device."""

import sys as _sys
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING as _TYPE_CHECKING

from dygrad._binding import lazy as _lazy
from dygrad.device._choice import (
    Device as Device,
    device_guard as device_guard,
    get_default_device as get_default_device,
    get_device as get_device,
    set_default_device as set_default_device,
    set_device as set_device,
)
from dygrad.device._inventory import (
    device_count as device_count,
    get_all_custom_device_type as get_all_custom_device_type,
    get_all_device_type as get_all_device_type,
    get_available_custom_device as get_available_custom_device,
    get_available_device as get_available_device,
    get_cuda_rng_state as get_cuda_rng_state,
    get_cudnn_version as get_cudnn_version,
    get_device_name as get_device_name,
    is_available as is_available,
    is_compiled_with_cinn as is_compiled_with_cinn,
    is_compiled_with_cuda as is_compiled_with_cuda,
    is_compiled_with_custom_device as is_compiled_with_custom_device,
    is_compiled_with_ipu as is_compiled_with_ipu,
    is_compiled_with_rocm as is_compiled_with_rocm,
    is_compiled_with_xpu as is_compiled_with_xpu,
    set_cuda_rng_state as set_cuda_rng_state,
)
from dygrad.device._memory import (
    empty_cache as empty_cache,
    max_memory_allocated as max_memory_allocated,
    max_memory_reserved as max_memory_reserved,
    memory_allocated as memory_allocated,
    memory_reserved as memory_reserved,
    reset_max_memory_allocated as reset_max_memory_allocated,
    reset_max_memory_reserved as reset_max_memory_reserved,
    reset_peak_memory_stats as reset_peak_memory_stats,
    synchronize as synchronize,
)
from dygrad.kernels.core.place import (
    CPUPlace as CPUPlace,
    CUDAPinnedPlace as CUDAPinnedPlace,
    CUDAPlace as CUDAPlace,
    CustomPlace as CustomPlace,
    PlaceLike as _PlaceLike,
)

if _TYPE_CHECKING:
    from dygrad.device import cuda as cuda, plugin as plugin


class _Package(_ModuleType):
    def __call__(self, type: _PlaceLike | None = None, index: int | None = None) -> Device:
        return Device(type, index)


_sys.modules[__name__].__class__ = _Package

_lazy.finish_module(__name__)
