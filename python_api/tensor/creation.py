"""Functions that make tensors. `pin_memory` only speeds up transfers, and has no effect on the CPU."""

from collections.abc import Sequence

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.arguments import (
    Integer,
    Integers,
    dtype_or_default,
    inline,
    inline_sizes,
    leaf,
    like,
    real_number,
    tensor_list,
)
from dygrad.kernels.core import flags, tensor as core
from dygrad.kernels.core.device import CPU, Device, as_device
from dygrad.kernels.core.dtype import (
    DType,
    DTypeLike,
    as_dtype,
    bfloat16,
    bool_,
    complex64,
    complex128,
    default_dtype,
    float64,
    int64,
)
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.values import check_nesting
from dygrad.kernels.dispatch import write
from dygrad.kernels.dispatch.interop import from_data, from_numpy
from dygrad.kernels.ops import copy, view

__all__ = [
    "assign",
    "clone",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "meshgrid",
    "numel",
    "ones",
    "ones_like",
    "shape",
    "zeros",
    "zeros_like",
]


def _filled(
    op: str, sizes: Integers, value: object, dtype: object, device: object, requires_grad: bool
) -> Tensor:
    sizes, target, device = parse_shape(sizes, op), dtype_or_default(dtype), as_device(device)
    if isinstance(value, Tensor):
        one = view.reshape(_one_element(value, op, "fill_value").detach(), ())
        return leaf(copy.cast(view.broadcast(copy.on_device(one, device), sizes), target), requires_grad)
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            raise InvalidArgumentError(f"{op}: fill_value must be a number, but it is {value!r}.") from None
    elif not isinstance(value, (int, float, complex, np.complexfloating)):
        value = real_number(value, op, "fill_value")
    return leaf(copy.full(sizes, value, target, device), requires_grad)


def _one_element(value: Tensor, op: str, arg: str) -> Tensor:
    if value._numel != 1:
        raise InvalidArgumentError(f"{op}: {arg} must have one element, but it is {value.shape}.")
    return value


@api
@inline_sizes
def zeros(
    shape: Integers,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Create a tensor of zeros.

    Args:
        shape: The sizes, as a list or one by one.
        dtype: The dtype, by default `get_default_dtype()`.
        name: Unused.
        device: Where to create it, by default on the current device.
        requires_grad: Whether it collects gradients.
        pin_memory: Has no effect.

    Returns:
        A new tensor of that shape.

    Examples:
        >>> dygrad.zeros([1, 2]).tolist()
        [[0.0, 0.0]]
    """
    return _filled("zeros", shape, 0, dtype, device, requires_grad)


@api
@inline_sizes
def ones(
    shape: Integers,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Create a tensor of ones.

    Args:
        shape: The sizes, as a list or one by one.
        dtype: The dtype, by default `get_default_dtype()`.
        name: Unused.
        device: Where to create it, by default on the current device.
        requires_grad: Whether it collects gradients.
        pin_memory: Has no effect.

    Returns:
        A new tensor of that shape.

    Examples:
        >>> dygrad.ones([3], "int64").tolist()
        [1, 1, 1]
    """
    return _filled("ones", shape, 1, dtype, device, requires_grad)


@api
def full(
    shape: Integers,
    fill_value: complex | str | Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Create a tensor that is filled with one value.

    Args:
        shape: The sizes.
        fill_value: A number, or a tensor of one element.
        dtype: The dtype. Unlike in PyTorch, an integer value gives the default float dtype. A bool gives
            bool.
        name: Unused.
        device: Where to create it, by default on the current device.
        requires_grad: Whether it collects gradients.
        pin_memory: Has no effect.

    Returns:
        A new tensor of that shape.

    Examples:
        >>> dygrad.full([2], 7).tolist()
        [7.0, 7.0]
    """
    if dtype is None and isinstance(fill_value, (bool, np.bool_)):
        dtype = bool_
    elif dtype is None and isinstance(fill_value, (complex, np.complexfloating)):
        dtype = complex128 if default_dtype() is float64 else complex64
    return _filled("full", shape, fill_value, dtype, device, requires_grad)


def _unwritten(shape: tuple[int, ...], dtype: DType, device: Device) -> Tensor:
    # The NaN check would blame an op for what the memory held before, and a tracer would save those values.
    if flags.get("FLAGS_check_nan_inf") or current_tracer() is not None:
        return copy.full(shape, 0, dtype, device)
    return core.empty(shape, dtype, device)


@api
@inline_sizes
def empty(
    shape: Integers,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Create a tensor without setting its elements.

    Args:
        shape: The sizes, as a list or one by one.
        dtype: The dtype, by default `get_default_dtype()`.
        name: Unused.
        device: Where to create it, by default on the current device.
        requires_grad: Whether it collects gradients.
        pin_memory: Has no effect.

    Returns:
        A new tensor of that shape, with arbitrary values.

    Examples:
        >>> dygrad.empty([2, 3]).shape
        [2, 3]
    """
    return leaf(
        _unwritten(parse_shape(shape, "empty"), dtype_or_default(dtype), as_device(device)), requires_grad
    )


@api
def zeros_like(
    x: Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Create zeros in the shape of another tensor.

    Args:
        x: The tensor to match.
        dtype: The dtype, by default that of `x`.
        name: Unused.
        device: The device, by default that of `x`.
        requires_grad: Whether it collects gradients.
        pin_memory: Has no effect.

    Returns:
        A new tensor shaped like `x`.

    Examples:
        >>> dygrad.zeros_like(dygrad.to_tensor([4, 5])).tolist()
        [0, 0]
    """
    sizes, dtype, device = like(x, dtype, device, "zeros_like")
    return _filled("zeros_like", sizes, 0, dtype, device, requires_grad)


@api
def ones_like(
    x: Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Create ones in the shape of another tensor.

    Args:
        x: The tensor to match.
        dtype: The dtype, by default that of `x`.
        name: Unused.
        device: The device, by default that of `x`.
        requires_grad: Whether it collects gradients.
        pin_memory: Has no effect.

    Returns:
        A new tensor shaped like `x`.

    Examples:
        >>> dygrad.ones_like(dygrad.to_tensor([4, 5])).tolist()
        [1, 1]
    """
    sizes, dtype, device = like(x, dtype, device, "ones_like")
    return _filled("ones_like", sizes, 1, dtype, device, requires_grad)


@api
def full_like(
    x: Tensor,
    fill_value: complex | str | Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Create a tensor of one value, in the shape of another tensor.

    Args:
        x: The tensor to match.
        fill_value: A number, or a tensor of one element.
        dtype: The dtype, by default that of `x`.
        name: Unused.
        device: The device, by default that of `x`.
        requires_grad: Whether it collects gradients.
        pin_memory: Has no effect.

    Returns:
        A new tensor shaped like `x`.

    Examples:
        >>> dygrad.full_like(dygrad.to_tensor([4, 5]), 7).tolist()
        [7, 7]
    """
    sizes, dtype, device = like(x, dtype, device, "full_like")
    return _filled("full_like", sizes, fill_value, dtype, device, requires_grad)


@api
def empty_like(
    x: Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Uninitialised memory with the shape of x, and by default its dtype and device."""
    sizes, dtype, device = like(x, dtype, device, "empty_like")
    return leaf(_unwritten(sizes, as_dtype(dtype), as_device(device)), requires_grad)


@api
def eye(
    num_rows: Integer,
    num_columns: Integer | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Create a matrix with ones on its diagonal and zeros elsewhere.

    Args:
        num_rows: The number of rows.
        num_columns: The number of columns, by default `num_rows`.
        dtype: The dtype, by default `get_default_dtype()`.
        name: Unused.
        device: Where to create it, by default on the current device.
        requires_grad: Whether it collects gradients.
        pin_memory: Has no effect.

    Returns:
        A `[num_rows, num_columns]` tensor.

    Examples:
        >>> dygrad.eye(2, 3, "int64").tolist()
        [[1, 0, 0], [0, 1, 0]]
    """
    sizes = (num_rows, num_rows if num_columns is None else num_columns)
    rows, columns = parse_shape(sizes, "eye", "[num_rows, num_columns]")
    matrix = copy.full((rows, columns), 0, dtype_or_default(dtype), as_device(device))
    diagonal = slice(0, min(rows, columns) * (columns + 1), columns + 1)
    write.assign(view.subscript(view.reshape(matrix, (rows * columns,)), (diagonal,)), 1)
    return leaf(matrix, requires_grad)


@api
def meshgrid(
    *args: Tensor | Sequence[Tensor], indexing: str | None = "ij", name: str | None = None
) -> list[Tensor]:
    """Make coordinate grids from vectors.

    Args:
        *args: The vectors, one by one or as a list.
        indexing: With "ij", vector i runs along axis i. "xy" swaps the first two axes.
        name: Unused.

    Returns:
        A list with a grid for each vector. All have one axis for each vector.

    Examples:
        >>> [grid.tolist() for grid in dygrad.meshgrid(dygrad.arange(2), dygrad.arange(3))]
        [[[0, 0, 0], [1, 1, 1]], [[0, 1, 2], [0, 1, 2]]]
    """
    vectors = tensor_list(
        args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args, "meshgrid"
    )
    if indexing not in ("ij", "xy", None):
        raise InvalidArgumentError(f"meshgrid: indexing must be 'ij' or 'xy', but it is {indexing!r}.")
    if any(vector.ndim > 1 for vector in vectors):
        shapes = [vector.shape for vector in vectors]
        raise InvalidArgumentError(f"meshgrid: each input must be a vector or 0-d, but they are {shapes}.")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    sizes = tuple(vectors[axis]._numel for axis in axes)
    return [
        copy.clone(
            view.broadcast(view.reshape(vector, (sizes[axis],) + (1,) * (len(axes) - axis - 1)), sizes)
        )
        for vector, axis in zip(vectors, axes, strict=True)
    ]


@api(owns_errors=True)
def assign(x: object, output: Tensor | None = None) -> Tensor:
    """A copy of a tensor, array, list or number.

    With `output`, that tensor takes the values, shape and dtype instead. A parameter stays a leaf.
    """
    if not isinstance(x, Tensor):
        target = None if output is None else require_tensor(output, "assign", "output")
        if isinstance(x, (list, tuple)) and any(isinstance(item, Tensor) for item in x):
            parts = [item if isinstance(item, Tensor) else _from_data(item, target) for item in x]
            x = copy.concat(*[view.subscript(part, (None,)) for part in parts], 0)
        else:
            x = _from_data([x] if np.isscalar(x) else x, target)
    if output is None:
        return copy.clone(x)
    require_tensor(output, "assign", "output")
    is_trainable_leaf = output.is_leaf and not output.stop_gradient
    if (
        is_trainable_leaf
        and is_grad_enabled()
        and not (x.persistable and output.persistable)
        and _reaches_another_leaf(x, output)
    ):
        raise InvalidArgumentError(
            "assign: output is a leaf with stop_gradient=False, so no gradient could reach x through it. Use "
            "the result of assign(x), or copy just the values under no_grad() or with set_value()."
        )
    if output._shape == x._shape and output.dtype is x.dtype:
        (write.overwrite if is_trainable_leaf else write.assign)(output, x)
    elif output.is_leaf and (is_trainable_leaf or x.stop_gradient or not is_grad_enabled()):
        write.rebind(output, copy.clone(x.detach() if is_trainable_leaf else x))
    else:
        raise InvalidArgumentError(
            f"assign: in a recorded graph, output must be {x.dtype.name} {x.shape} like x, but it is "
            f"{output.dtype.name} {output.shape}."
        )
    return output


def _reaches_another_leaf(x: Tensor, output: Tensor) -> bool:
    """False for a constant, and for an update such as `output - step`."""
    if x.stop_gradient:
        return False
    nodes, seen = [x.grad_fn], {None, output.grad_fn}
    while nodes:
        if (node := nodes.pop()) not in seen:
            if not node.next_functions:
                return True
            seen.add(node)
            nodes += node.next_functions
    return False


def _from_data(data: object, target: Tensor | None) -> Tensor:
    check_nesting(data, "assign", "x")
    try:
        array = np.asarray(data)
    except ValueError:
        raise InvalidArgumentError("assign: x must be rectangular, but its rows differ in length.") from None
    if target is None:
        return from_numpy(array)
    is_bits = target.dtype is bfloat16 and array.dtype.name == "uint16"
    return from_numpy(array, bfloat16 if is_bits else None, target._device)


@api(op=copy.clone)
def clone(x: Tensor, name: str | None = None) -> Tensor:
    """A contiguous copy that gradients flow through."""
    return copy.clone(x)


@api(method=True)
def numel(x: Tensor, name: str | None = None) -> Tensor:
    """The number of elements, as a tensor. `x.size` gives the Python integer that PyTorch's `numel` does.

    Args:
        x: The input.
        name: Unused.

    Returns:
        A 0-d int64 tensor on the CPU.

    Examples:
        >>> dygrad.ones([2, 3]).numel().item()
        6
    """
    return copy.full((), require_tensor(x, "numel", "x")._numel, int64, CPU)


@api
def shape(input: Tensor) -> Tensor:
    """The shape, as a tensor. `x.shape` gives it as a list.

    Args:
        input: The input.

    Returns:
        An int64 vector on the CPU.

    Examples:
        >>> dygrad.shape(dygrad.ones([2, 3])).tolist()
        [2, 3]
    """
    return from_data(require_tensor(input, "shape", "input")._shape, int64, CPU)


@api(method=True, owns_errors=True)
def fill_(x: Tensor, value: complex | Tensor) -> Tensor:
    """Set every element to `value`."""
    require_tensor(x, "fill_", "x")
    if isinstance(value, Tensor):
        value = view.reshape(_one_element(value, "fill_", "value"), ())
    elif not isinstance(value, (complex, np.complexfloating)):
        value = real_number(value, "fill_", "value")
    write.assign(x, value)
    return x


@api(method=True, owns_errors=True)
def zero_(x: Tensor) -> Tensor:
    """Set every element to zero."""
    write.assign(require_tensor(x, "zero_", "x"), 0)
    return x


@api(method=True)
def new_zeros(
    x: Tensor,
    size: Integers,
    *more: Integer,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Zeros, by default in the dtype and on the device of x."""
    _, dtype, device = like(x, dtype, device, "new_zeros")
    return _filled("new_zeros", inline(size, more), 0, dtype, device, requires_grad)


@api(method=True)
def new_ones(
    x: Tensor,
    size: Integers,
    *more: Integer,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Ones, by default in the dtype and on the device of x."""
    _, dtype, device = like(x, dtype, device, "new_ones")
    return _filled("new_ones", inline(size, more), 1, dtype, device, requires_grad)


@api(method=True)
def new_full(
    x: Tensor,
    size: Integers,
    fill_value: complex | str | Tensor,
    *,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """One value, by default in the dtype and on the device of x."""
    _, dtype, device = like(x, dtype, device, "new_full")
    return _filled("new_full", size, fill_value, dtype, device, requires_grad)


@api(method=True, owns_errors=True)
def new_empty(
    x: Tensor,
    size: Integers,
    *more: Integer,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Uninitialised memory, by default in the dtype and on the device of x."""
    _, dtype, device = like(x, dtype, device, "new_empty")
    return empty(inline(size, more), dtype, device=device, requires_grad=requires_grad)
