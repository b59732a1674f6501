"""Flags, threads, and what this build is."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from dygrad._binding.api import api
from dygrad._variant import INFERENCE_ONLY
from dygrad.kernels.core import flags as _flags
from dygrad.kernels.core.device import as_device, open_devices, set_current_device
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.cpu import native

__all__ = [
    "build_info",
    "disable_signal_handler",
    "disable_static",
    "get_flags",
    "get_num_threads",
    "in_dynamic_mode",
    "set_flags",
    "set_num_threads",
]

_flags.define("FLAGS_trust_checkpoints", False, "Let every load read any pickle, and run its code.")


@api
def set_flags(flags: Mapping[str, object]) -> None:
    """Set flags by name. If a name or a value is wrong, none is changed."""
    if not isinstance(flags, Mapping):
        raise InvalidTypeError(f"set_flags: flags must be a dict, but it is {type(flags).__name__}.")
    for name, value in {name: _flags.parse(name, value) for name, value in flags.items()}.items():
        _flags.set(name, value)


@api
def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The values of one flag or several, by name."""
    if not isinstance(flags, str | list | tuple):
        raise InvalidTypeError(
            f"get_flags: flags must be a name or a list, but it is {type(flags).__name__}."
        )
    return {name: _flags.get(name) for name in ([flags] if isinstance(flags, str) else flags)}


_threads_were_chosen = False


@api
def get_num_threads() -> int:
    """How many threads a large CPU kernel uses."""
    return native.get_num_threads()


@api
def set_num_threads(count: int) -> None:
    """Set how many threads a large CPU kernel uses. Results are the same at any count."""
    global _threads_were_chosen
    count = parse_int(count, "set_num_threads", "count")
    if not 1 <= count <= native.MAX_THREADS:
        raise InvalidArgumentError(
            f"set_num_threads: count must be in [1, {native.MAX_THREADS}], but it is {count}."
        )
    native.set_num_threads(count)
    _threads_were_chosen = True


def _share_threads(processes: int) -> None:
    """Leave room for other processes on the same cores, unless the user has chosen a count."""
    if not (_threads_were_chosen or os.environ.get("OMP_NUM_THREADS")):
        native.set_num_threads(max(native.get_num_threads() // processes, 1))


@api
def build_info() -> dict[str, Any]:
    """The build variant, the instruction set in use, the thread count and the devices."""
    return {
        "variant": "inference-only" if INFERENCE_ONLY else "full",
        "isa": native.selected_isa(),
        "supported_isas": list(native.supported_isas()),
        "threads": native.get_num_threads(),
        "devices": [device.name for device in open_devices()],
    }


@api
def in_dynamic_mode() -> bool:
    """Always true: there is no static graph mode."""
    return True


@api
def disable_static(place: PlaceLike | None = None) -> None:
    """Ops always run eagerly, so this only selects `place`, if it is given."""
    if place is not None:
        set_current_device(as_device(place))


@api
def disable_signal_handler() -> None:
    """Changes nothing: importing dygrad installs no handler."""
