"""Places: the names by which users point at a device."""

from dygrad.kernels.core.errors import InvalidArgumentError


class Place:
    """A kind of device and an index. Making one does not open the device."""

    __slots__ = ("_index", "_kind")

    def __init__(self, name: str = "cpu") -> None:
        kind, colon, index = name.lower().partition(":")
        if not kind or (colon and not (index.isascii() and index.isdigit())):
            raise InvalidArgumentError(f"a device is named like 'cpu' or 'gpu:0', but the name is {name!r}.")
        self._kind = "gpu" if kind == "cuda" else kind
        self._index = int(index or 0)

    def is_cpu_place(self) -> bool:
        """Whether this is the CPU."""
        return self._kind == "cpu"

    def is_gpu_place(self) -> bool:
        """Whether this is a GPU."""
        return self._kind == "gpu"

    def is_xpu_place(self) -> bool:
        """Whether this is a plug-in's device of type "xpu"."""
        return self._kind == "xpu"

    def is_cuda_pinned_place(self) -> bool:
        """False, since pinned memory counts as the CPU."""
        return False

    is_xpu_pinned_place = is_cuda_pinned_place

    def is_custom_place(self) -> bool:
        """Whether this is a plug-in's device."""
        return self._kind not in ("cpu", "gpu")

    def get_device_type(self) -> str:
        """The kind of device, such as "cpu" or "gpu"."""
        return self._kind

    def get_device_id(self) -> int:
        """The index among the devices of this kind."""
        return self._index

    custom_device_type = get_device_type
    gpu_device_id = custom_device_id = get_device_id

    @property
    def _name(self) -> str:
        return "cpu" if self._kind == "cpu" else f"{self._kind}:{self._index}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and self._name == other._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __repr__(self) -> str:
        return f"Place({self._name})"


class CPUPlace(Place):
    """The CPU, as a place for tensors."""

    def __init__(self) -> None:
        super().__init__("cpu")


class CUDAPinnedPlace(CPUPlace):
    """The host too. Its pages are not locked, which changes only the speed of a transfer."""


class CUDAPlace(Place):
    """One GPU, as a place for tensors."""

    def __init__(self, device_id: int) -> None:
        super().__init__(f"gpu:{device_id}")


class CustomPlace(Place):
    """One device of a plug-in."""

    def __init__(self, device_type: str, device_id: int) -> None:
        super().__init__(f"{device_type}:{device_id}")


PlaceLike = str | Place | int
