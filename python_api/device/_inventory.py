"""Which devices this machine has."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from dygrad._binding.api import api
from dygrad.device._choice import as_place
from dygrad.kernels.core.device import as_device, current_device
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.generator import GeneratorState, default_generator
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.devices.backends import custom_kinds, is_custom, usable_count


@api
def is_compiled_with_cuda() -> bool:
    """Whether a GPU can be used. Every build supports CUDA, so this is what a script needs to know."""
    return usable_count("gpu") > 0


@api
def is_compiled_with_rocm() -> bool:
    """Whether a GPU can be used through CuPy's ROCm build."""
    try:
        return is_compiled_with_cuda() and bool(import_module("cupy.cuda.runtime").is_hip)
    except ImportError:
        return False


@api
def is_compiled_with_custom_device(device_type: str) -> bool:
    """Whether a plug-in for this type is installed and finds a device."""
    if not isinstance(device_type, str):
        raise InvalidTypeError(
            f"is_compiled_with_custom_device: device_type must be a name, but it is {device_type!r}."
        )
    return is_custom(device_type.lower()) and usable_count(device_type.lower()) > 0


@api
def is_compiled_with_xpu() -> bool:
    """Whether a plug-in gives a device of type 'xpu'."""
    return is_custom("xpu") and usable_count("xpu") > 0


@api
def is_compiled_with_ipu() -> bool:
    """Whether a plug-in gives a device of type 'ipu'."""
    return is_custom("ipu") and usable_count("ipu") > 0


@api
def is_compiled_with_cinn() -> bool:
    """False: there is no graph compiler."""
    return False


@api
def get_cudnn_version() -> int | None:
    """The version of cuDNN, such as 91900 for 9.19.0. None without a GPU, or if cuDNN cannot be loaded."""
    if not (is_compiled_with_cuda() and find_spec("cudnn")):
        return None
    frontend = import_module("dygrad.kernels.cuda.libraries.cudnn").frontend()
    return None if frontend is None else int(frontend.backend_version())


@api
def get_all_custom_device_type() -> list[str]:
    """The types of the plug-ins that find a device."""
    return [kind for kind in custom_kinds() if usable_count(kind)]


@api
def get_all_device_type() -> list[str]:
    """The types of all devices but the CPU."""
    return ["gpu"] * is_compiled_with_cuda() + get_all_custom_device_type()


def _names(kinds: list[str]) -> list[str]:
    return [f"{kind}:{index}" for kind in kinds for index in range(usable_count(kind))]


@api
def get_available_custom_device() -> list[str]:
    """The names of the plug-ins' devices."""
    return _names(custom_kinds())


@api
def get_available_device() -> list[str]:
    """The names of all devices but the CPU."""
    return _names(["gpu", *custom_kinds()])


@api
def device_count() -> int:
    """How many devices there are of the current kind; or how many GPUs, while that is the CPU."""
    return usable_count("gpu" if current_device().is_host else current_device().kind)


@api
def is_available() -> bool:
    """Whether device_count() is above zero."""
    return device_count() > 0


@api
def get_device_name(device: PlaceLike | None = None) -> str:
    """The name of the hardware."""
    chosen = as_device(as_place(device, "get_device_name"))
    return getattr(chosen.backend, "description", "") or chosen.name


@api
def get_cuda_rng_state() -> list[GeneratorState]:
    """A state for each GPU. They are equal, since one generator serves every device."""
    return [default_generator.get_state()] * usable_count("gpu")


@api
def set_cuda_rng_state(state_list: Sequence[GeneratorState]) -> None:
    """Go back to states from get_cuda_rng_state."""
    count = usable_count("gpu")
    if not isinstance(state_list, (list, tuple)) or len(state_list) != count:
        raise InvalidArgumentError(
            f"set_cuda_rng_state: state_list must have a state for each of the {count} GPUs, but it is "
            f"{state_list!r}."
        )
    if any(state != state_list[0] for state in state_list):
        raise InvalidArgumentError(
            "set_cuda_rng_state: the states must be equal: all GPUs share a generator."
        )
    if state_list:
        default_generator.set_state(state_list[0])
