"""dygrad.device.cuda under PyTorch's spellings."""

from dygrad import device as _any_device
from dygrad._binding import lazy as _lazy
from dygrad._binding.api import api
from dygrad.device import cuda as _cuda
from dygrad.device._choice import gpu_place as _gpu_place
from dygrad.device.cuda import *  # noqa: F403
from dygrad.kernels.core.generator import default_generator as _generator
from dygrad.kernels.core.place import PlaceLike as _PlaceLike

__all__ = ["current_device", "is_available", "manual_seed", "manual_seed_all", "set_device"]
__all__ += _cuda.__all__


@api
def is_available() -> bool:
    """Whether a GPU can be used."""
    return _cuda.device_count() > 0


@api
def current_device() -> int:
    """The index of the current GPU, or 0 while the current device is of another kind."""
    return _gpu_place(None, "current_device").get_device_id()


@api
def set_device(device: _PlaceLike) -> None:
    """Create this thread's tensors on a GPU."""
    _any_device.set_device(_gpu_place(device, "set_device"))


@api
def manual_seed(seed: int) -> None:
    """Seed the generator, which all devices share. Without a GPU, nothing changes."""
    if is_available():
        _generator.manual_seed(seed)


manual_seed_all = manual_seed

_lazy.finish_module(__name__)
