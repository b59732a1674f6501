"""Naming devices, and choosing the one on which tensors are created."""

from __future__ import annotations

from _thread import _local
from typing import Any

from dygrad._binding.api import api
from dygrad.kernels.core.device import Device as OpenDevice, as_device, current_device, set_current_device
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.place import CPUPlace, CUDAPlace, CustomPlace, Place, PlaceLike
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.values import described


class _Entered(_local):
    """The devices that this thread's `with` blocks will go back to."""

    def __init__(self) -> None:
        self.previous: list[OpenDevice] = []


_entered = _Entered()


def as_place(device: object, op: str) -> Place:
    """None is the current device. An index is one of the current kind, or a GPU while that is the CPU."""
    current = current_device().place
    if device is None:
        return current
    if isinstance(device, Place):
        return device
    if isinstance(device, str):
        return Place(device)
    if not isinstance(device, int) or isinstance(device, bool):
        raise InvalidTypeError(
            f"{op}: device must be a name, a Place or an index, but it is {described(device)}."
        )
    if device < 0:
        raise InvalidArgumentError(f"{op}: the index of a device cannot be negative, but it is {device}.")
    return Place(f"{'gpu' if current.is_cpu_place() else current.get_device_type()}:{device}")


def gpu_place(device: object, op: str) -> Place:
    """None is the current device if that is a GPU, and else the first GPU."""
    if device is None:
        current = current_device().place
        return current if current.is_gpu_place() else Place("gpu")
    place = as_place(device, op)
    if isinstance(device, int):
        return Place(f"gpu:{device}")
    if not place.is_gpu_place():
        raise InvalidArgumentError(f"{op}: device must be a GPU, but it is {place._name}.")
    return place


@api
def set_device(device: PlaceLike) -> Place:
    """Choose the device on which this thread creates tensors and parameters. Existing ones stay.

    Args:
        device: "cpu", "gpu", "gpu:1", the name of a plug-in's device, or a `Place`.

    Returns:
        The device's `Place`.

    Examples:
        >>> dygrad.set_device("cpu")
        Place(cpu)
    """
    chosen = as_device(as_place(device, "set_device"))
    set_current_device(chosen)
    return chosen.place


@api
def get_device(input: Tensor | None = None) -> Any:
    """The device on which this thread creates tensors.

    Args:
        input: A tensor, to ask for the index of its device instead.

    Returns:
        A name such as "cpu" or "gpu:0". For a tensor, the index, which is -1 on the CPU.

    Examples:
        >>> dygrad.get_device()
        'cpu'
    """
    if input is None:
        return current_device().name
    if not isinstance(input, Tensor):
        raise InvalidTypeError(f"get_device: input must be a Tensor, but it is {type(input).__name__}.")
    return input.get_device()


@api
def set_default_device(device: PlaceLike | None = None) -> None:
    """Like set_device, where None is the CPU."""
    set_device("cpu" if device is None else device)


@api
def get_default_device() -> Device:
    """The current device, as a Device."""
    return Device(current_device().place)


@api
class device_guard:
    """Makes a device the current one inside a `with` block."""

    def __init__(self, device: PlaceLike) -> None:
        self._place = as_place(device, "device_guard")

    def __enter__(self) -> None:
        previous = current_device()
        set_device(self._place)
        _entered.previous.append(previous)

    def __exit__(self, *_: object) -> None:
        set_current_device(_entered.previous.pop())


class Device(str):
    """A device's name, with its `type` and `index`. A GPU is 'cuda'. It also serves as a device_guard."""

    __slots__ = ()

    def __new__(cls, type: PlaceLike | None = None, index: int | None = None) -> Device:
        if index is not None:
            if not isinstance(type, str) or ":" in type:
                raise InvalidArgumentError(
                    f"device: with an index, type must be like 'cuda', but it is {described(type)}."
                )
            type = f"{type}:{index}"
        place = as_place(type, "device")
        kind = "cuda" if place.is_gpu_place() else place.get_device_type()
        has_index = not place.is_cpu_place() and (not isinstance(type, str) or ":" in type)
        return super().__new__(cls, f"{kind}:{place.get_device_id()}" if has_index else kind)

    @property
    def type(self) -> str:
        """The kind of device, such as "cpu" or "cuda"."""
        return self.partition(":")[0]

    @property
    def index(self) -> int | None:  # type: ignore[override]
        return int(self.partition(":")[2]) if ":" in self else None

    def __enter__(self) -> Device:
        device_guard(self).__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        set_current_device(_entered.previous.pop())


for _kind in Place, CPUPlace, CUDAPlace, CustomPlace:
    api(_kind)
