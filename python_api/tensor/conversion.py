"""Making tensors from data, and changing the dtype, device or value of one."""

from typing import Any

import numpy as np

from dygrad._binding.api import TensorMethods, api
from dygrad._binding.arguments import existing_axis
from dygrad._variant import INFERENCE_ONLY
from dygrad.device._choice import Device as DeviceName, as_place, gpu_place
from dygrad.kernels.core import dtype as dtypes
from dygrad.kernels.core.device import CPU, Device, as_device
from dygrad.kernels.core.dtype import DType, DTypeLike, as_dtype, default_dtype
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.place import Place, PlaceLike
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch import interop
from dygrad.kernels.dispatch.dlpack import from_dlpack as _share
from dygrad.kernels.dispatch.write import assign, overwrite, rebind, set_value
from dygrad.kernels.ops import copy
from dygrad.kernels.ops.copy import on_device

__all__ = [
    "from_dlpack",
    "from_numpy",
    "is_complex",
    "is_floating_point",
    "is_integer",
    "is_tensor",
    "to_tensor",
]


@api
def to_tensor(
    data: object, dtype: DTypeLike | None = None, place: PlaceLike | None = None, stop_gradient: bool = True
) -> Tensor:
    """Copy data into a new tensor with no history.

    Args:
        data: A number, nested lists, a NumPy array or a tensor.
        dtype: The dtype. Arrays and tensors keep theirs by default. Python integers give int64, and Python
            floats `get_default_dtype()`.
        place: The device, such as "cpu" or "gpu:0".
        stop_gradient: False makes it collect gradients, like PyTorch's `requires_grad=True`.

    Returns:
        The tensor.

    Examples:
        >>> dygrad.to_tensor([1.5, 2])
        Tensor(shape=[2], dtype=float32, place=Place(cpu), stop_gradient=True,
               [1.5, 2. ])
    """
    tensor = interop.from_data(data, dtype, place)
    if stop_gradient is not True:
        tensor.stop_gradient = stop_gradient
    return tensor


@api
def from_numpy(ndarray: np.ndarray[Any, Any]) -> Tensor:
    """A copy of an array, on the CPU."""
    if not isinstance(ndarray, np.ndarray):
        raise InvalidTypeError(
            f"from_numpy: ndarray must be a NumPy array, but it is {type(ndarray).__name__}."
        )
    return interop.from_numpy(ndarray, None, CPU)


@api
def from_dlpack(dlpack: object, *, device: PlaceLike | None = None, copy: bool | None = None) -> Tensor:
    """A tensor that shares the memory of another library's array, unless a copy is asked for."""
    wanted = None if device is None else as_device(device)
    tensor = _share(dlpack, wanted, copy)
    target = wanted or tensor._device
    if target is not tensor._device and copy is False:
        raise BufferError(f"from_dlpack: the data must be copied to reach {target}, but copy is False.")
    return tensor if target is tensor._device else interop.from_data(tensor, None, target)


@api(method=True)
def is_tensor(x: object) -> bool:
    """Whether x is a Tensor."""
    return isinstance(x, Tensor)


@api(method=True)
def is_floating_point(x: Tensor) -> bool:
    """Whether x has a real float dtype."""
    return require_tensor(x, "is_floating_point", "x").dtype.is_floating_point


@api(method=True)
def is_integer(x: Tensor) -> bool:
    """Whether x has an integer dtype."""
    return require_tensor(x, "is_integer", "x").dtype.is_integer


@api(method=True)
def is_complex(x: Tensor) -> bool:
    """Whether x has a complex dtype."""
    return require_tensor(x, "is_complex", "x").dtype.is_complex


def _parse_destination(args: tuple[object, ...]) -> tuple[Device | None, DType | None]:
    device = dtype = None
    for arg in args:
        if isinstance(arg, Tensor):
            device, dtype = arg._device, arg.dtype
        elif isinstance(arg, Place | Device) or (isinstance(arg, str) and not _names_dtype(arg)):
            device = as_device(arg)
        elif type(arg) is int:
            device = as_device(as_place(arg, "to"))
        elif arg is not None and not isinstance(arg, bool):
            dtype = as_dtype(arg)
    return device, dtype


def _names_dtype(text: str) -> bool:
    try:
        as_dtype(text)
    except TypeError:
        return False
    return True


def _can_share(array: object) -> bool:
    is_plain = isinstance(array, np.ndarray) and array.flags.carray and array.dtype.isbuiltin == 1
    return is_plain and _names_dtype(array.dtype.name)  # type: ignore[attr-defined]


class _Conversions(TensorMethods):
    def __init__(
        self,
        *args: Any,
        dtype: DTypeLike | None = None,
        place: PlaceLike | None = None,
        device: PlaceLike | None = None,
        zero_copy: bool = False,
    ) -> None:
        """From a tensor, whose memory it shares; from an array or lists; or of the given sizes.

        With `zero_copy` it shares an array's memory too, where its dtype and its place allow that.
        """
        place = device if place is None else place
        if all(type(arg) is int for arg in args):
            data = copy.full(args or (0,), 0, dtype or default_dtype(), place)
        elif len(args) > 1:
            raise InvalidArgumentError(
                "Tensor: give one array, list or tensor, or else the sizes as integers."
            )
        elif isinstance(args[0], Tensor):
            data = args[0].detach().to(place, dtype)
        elif zero_copy and _can_share(args[0]):
            data = from_dlpack(args[0]).to(place, dtype)
        else:
            keeps_dtype = isinstance(args[0], np.ndarray | np.generic)
            data = interop.from_data(args[0], dtype or (None if keeps_dtype else default_dtype()), place)
        rebind(self, data)

    def astype(self, dtype: DTypeLike) -> Tensor:
        """Convert the values to another dtype.

        Args:
            dtype: A dtype, or its name.

        Returns:
            A copy, or the tensor itself if it already has that dtype.

        Examples:
            >>> dygrad.to_tensor([1.9, -1.9]).astype("int64").tolist()
            [1, -1]
        """
        dtype = as_dtype(dtype)
        return self if dtype is self.dtype else copy.cast(self, dtype)

    def cast(self, dtype: DTypeLike) -> Tensor:
        """A copy in the given dtype."""
        return copy.cast(self, as_dtype(dtype))

    def type_as(self, other: Tensor) -> Tensor:
        """The values in the dtype of `other`."""
        return self.astype(require_tensor(other, "type_as", "other").dtype)

    def clone(self) -> Tensor:
        """Copy the tensor. Gradients flow back through the copy; `detach().clone()` cuts them off.

        Returns:
            A contiguous tensor with its own memory.

        Examples:
            >>> x = dygrad.zeros([2])
            >>> x.clone().add_(1).tolist(), x.tolist()
            ([1.0, 1.0], [0.0, 0.0])
        """
        return copy.clone(self)

    def contiguous(self) -> Tensor:
        """The tensor itself if it is contiguous, or else a contiguous copy."""
        tracer = current_tracer()
        return copy.contiguous(self) if tracer is None else tracer.contiguous(self)

    def to(
        self,
        *args: DTypeLike | PlaceLike | Device | Tensor | None,
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        other: Tensor | None = None,
        blocking: bool | None = None,
        non_blocking: bool = False,
        copy: bool = False,
    ) -> Tensor:
        """Move the tensor to a device, convert it to a dtype, or both. Gradients flow back.

        Args:
            *args: A device, a dtype or a tensor to match, in any order.
            device: The device, such as "cpu" or "gpu:0".
            dtype: The dtype.
            other: A tensor whose device and dtype to take.
            blocking: Changes no result.
            non_blocking: Changes no result.
            copy: Whether to copy even if nothing changes.

        Returns:
            The converted tensor, or the tensor itself if nothing changes.

        Examples:
            >>> dygrad.ones([2]).to("cpu", "float64").dtype.name
            'float64'
        """
        given = *args, other, device and as_device(device), dtype and as_dtype(dtype)
        target, wanted = _parse_destination(given)
        result = on_device(self if wanted is None else self.astype(wanted), target or self._device)
        return result.clone() if copy and result is self else result

    def cpu(self) -> Tensor:
        """Move the tensor to the CPU. Gradients flow back.

        Returns:
            A copy, or the tensor itself if it is already there.

        Examples:
            >>> dygrad.ones([2]).cpu().place
            Place(cpu)
        """
        return self.to(CPU)

    def _copy_to(self, place: PlaceLike, blocking: bool = True) -> Tensor:
        return self.detach().to(place, copy=True)

    def _is_initialized(self) -> bool:
        return True

    def pin_memory(self, blocking: bool = True) -> Tensor:
        """The tensor on the host. Its pages are not locked, which changes only the speed of a transfer."""
        return self.cpu()

    def cuda(self, device_id: int | None = None, blocking: bool = True) -> Tensor:
        """The tensor on a GPU."""
        return self.to(gpu_place(device_id, "cuda"))

    def set_value(self, value: object) -> None:
        """Overwrite the values in place, without recording it. This also works on a parameter.

        Args:
            value: A tensor, an array or lists of exactly this shape. It is cast to this dtype.

        Examples:
            >>> layer = nn.Linear(1, 2)
            >>> layer.bias.set_value([3, 4])
            >>> layer.bias.tolist()
            [3.0, 4.0]
        """
        source = value if isinstance(value, Tensor) else interop.from_data(value, self.dtype, self._device)
        if source._shape != self._shape:
            raise InvalidArgumentError(
                f"set_value: the tensor is {self.shape}, but the value is {source.shape}."
            )
        set_value(self, source)

    def copy_(self, other: object, blocking: bool = True, *, non_blocking: bool = False) -> Tensor:
        """Write `other`, broadcast, into this tensor. For a trainable leaf this is like set_value."""
        if self.is_leaf and not self.stop_gradient and is_grad_enabled() and not INFERENCE_ONLY:
            overwrite(self, other)
        else:
            assign(self, other.to(self._device) if isinstance(other, Tensor) else other)
        return self

    @property
    def data(self) -> Tensor:
        """The same memory with no history. Assigning makes this tensor share another's memory."""
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        rebind(self, require_tensor(value, "data", "value"))

    @property
    def device(self) -> DeviceName:
        """The device's name, such as 'cpu' or 'cuda:0', with its `type` and `index`."""
        return DeviceName(self.place)

    @property
    def is_cpu(self) -> bool:
        """Whether the tensor is on the host."""
        return self._device.is_host

    @property
    def is_cuda(self) -> bool:
        """Whether the tensor is on a GPU."""
        return self.place.is_gpu_place()

    def get_device(self) -> int:
        """The index of the tensor's device, or -1 on the host."""
        return -1 if self._device.is_host else self.place.get_device_id()

    def dim(self) -> int:
        """The number of axes, which is also the property `ndim`.

        Returns:
            A Python integer.

        Examples:
            >>> dygrad.ones([2, 3]).dim()
            2
        """
        return self.ndim

    ndimension = dim

    def element_size(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    def stride(self, dim: int | None = None) -> Any:
        """How many elements apart the neighbours lie, as a list for all axes or for the one given."""
        return self.strides if dim is None else self.strides[existing_axis(self, dim, "stride")]

    def data_ptr(self) -> int:
        """The address of the first element."""
        if self._device.is_host:
            return self._host_address
        start: int | None = getattr(self._storage.buffer, "ptr", None)
        if start is None:
            raise UnimplementedError(f"data_ptr: the memory of {self._device.name} has no addresses.")
        self._storage.expose()
        return start + self._offset * self.itemsize

    def is_selected_rows(self) -> bool:
        """False: a sparse gradient is a SelectedRows."""
        return False

    def is_dense(self) -> bool:
        """True: a sparse gradient is a SelectedRows."""
        return True

    def _is_shared_buffer_with(self, other: Tensor) -> bool:
        return self._storage is require_tensor(other, "_is_shared_buffer_with", "other")._storage

    def is_dist(self) -> bool:
        """False: a tensor is never spread over ranks."""
        return False

    def rows(self) -> list[int]:
        """An error, since only a SelectedRows has a list of rows."""
        raise InvalidTypeError("rows: the tensor is dense. Ask is_selected_rows() first.")

    def value(self) -> Tensor:
        """The tensor itself."""
        return self

    def get_strides(self) -> list[int]:
        """The same as `strides`."""
        return self.strides

    @property
    def inplace_version(self) -> int:
        """How often the tensor's memory has been written."""
        return self._version


class _Kind(TensorMethods):
    # There is no static program, so an initializer that is given `block` ignores it.
    block: None = None
    type: str = "DENSE_TENSOR"


class _Casts(TensorMethods):
    def bool(self) -> Tensor:
        """The values as bool."""
        return self.astype(dtypes.bool_)

    def byte(self) -> Tensor:
        """The values as uint8."""
        return self.astype(dtypes.uint8)

    def char(self) -> Tensor:
        """The values as int8."""
        return self.astype(dtypes.int8)

    def short(self) -> Tensor:
        """The values as int16."""
        return self.astype(dtypes.int16)

    def int(self) -> Tensor:
        """The values as int32."""
        return self.astype(dtypes.int32)

    def long(self) -> Tensor:
        """The values as int64."""
        return self.astype(dtypes.int64)

    def half(self) -> Tensor:
        """The values as float16."""
        return self.astype(dtypes.float16)

    def bfloat16(self) -> Tensor:
        """The values as bfloat16."""
        return self.astype(dtypes.bfloat16)

    def float(self) -> Tensor:
        """The values as float32."""
        return self.astype(dtypes.float32)

    def double(self) -> Tensor:
        """The values as float64."""
        return self.astype(dtypes.float64)

    def cfloat(self) -> Tensor:
        """The values as complex64."""
        return self.astype(dtypes.complex64)

    def cdouble(self) -> Tensor:
        """The values as complex128."""
        return self.astype(dtypes.complex128)

    uint8, int8, int16, int32, int64 = byte, char, short, int, long
    float16, float32, float64, complex64, complex128 = half, float, double, cfloat, cdouble
