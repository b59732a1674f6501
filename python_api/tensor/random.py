"""Random tensors. After `seed`, a program draws the same values at any thread count and on any CPU."""

from collections.abc import Sequence

from dygrad._binding.api import api
from dygrad._binding.arguments import (
    Integer,
    Integers,
    dtype_or_default,
    inline_sizes,
    leaf,
    like,
    real_number,
    whole_range,
)
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import (
    DType,
    DTypeLike,
    as_dtype,
    complex64,
    complex128,
    float32,
    float64,
    int64,
    promote,
)
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.generator import Generator, GeneratorState, default_generator, parse_seed
from dygrad.kernels.core.layout import broadcast_shapes, parse_int, parse_shape
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops import view
from dygrad.kernels.ops.random import draw_integers, draw_normal, draw_uniform

__all__ = [
    "Generator",
    "get_rng_state",
    "manual_seed",
    "normal",
    "normal_",
    "rand",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
    "seed",
    "set_rng_state",
    "standard_normal",
    "uniform",
]


@api
def seed(seed: int) -> Generator:
    """Restart the random numbers of every device. NumPy and Python's `random` are not seeded.

    A seed gives the same values on any CPU and at any thread count, but not those of Paddle or PyTorch.

    Args:
        seed: An integer.

    Returns:
        The default generator.

    Examples:
        >>> _ = dygrad.seed(1)
        >>> first = dygrad.rand([3]).tolist()
        >>> _ = dygrad.seed(1)
        >>> dygrad.rand([3]).tolist() == first
        True
    """
    return default_generator.manual_seed(seed)


manual_seed = seed


@api
def get_rng_state(device: PlaceLike | None = None) -> list[GeneratorState]:
    """The state from which set_rng_state repeats all later draws. All devices share it."""
    as_device(device)
    return [default_generator.get_state()]


@api
def set_rng_state(state_list: Sequence[GeneratorState], device: PlaceLike | None = None) -> None:
    """Go back to a state from get_rng_state."""
    as_device(device)
    if not isinstance(state_list, (list, tuple)) or len(state_list) != 1:
        raise InvalidArgumentError(
            f"set_rng_state: state_list must come from get_rng_state, but it is {state_list!r}."
        )
    default_generator.set_state(state_list[0])


def _float_dtype(dtype: object, op: str) -> DType:
    result = dtype_or_default(dtype)
    if not result.is_floating_point:
        raise InvalidTypeError(f"{op}: the dtype must be a float type, but it is {result.name}.")
    return result


def _uniform(
    op: str,
    shape: Integers,
    dtype: object,
    device: object,
    low: object = 0.0,
    high: object = 1.0,
    seed: int = 0,
) -> Tensor:
    low, high = float(real_number(low, op, "min")), float(real_number(high, op, "max"))
    own_seed = parse_seed(seed, op)
    key = (own_seed, 0) if own_seed else None
    return draw_uniform(parse_shape(shape, op), low, high, _float_dtype(dtype, op), as_device(device), key)


def _normal(
    op: str, shape: Integers, dtype: object, device: object, mean: object = 0.0, std: object = 1.0
) -> Tensor:
    if dtype is not None and as_dtype(dtype).is_complex:
        # The two parts share the variance.
        part = float64 if as_dtype(dtype) is complex128 else float32
        parts = _normal(op, (*parse_shape(shape, op), 2), part, device, 0.0, _deviation(std, op) / 2**0.5)
        centre = mean if isinstance(mean, complex) else real_number(mean, op, "mean")
        return in_dtype(parts[..., 0], as_dtype(dtype)) + parts[..., 1] * 1j + centre
    mean, std = float(real_number(mean, op, "mean")), _deviation(std, op)
    return draw_normal(parse_shape(shape, op), mean, std, _float_dtype(dtype, op), as_device(device))


def _deviation(std: object, op: str) -> float:
    deviation = float(real_number(std, op, "std"))
    if not deviation >= 0:
        raise InvalidArgumentError(f"{op}: std must be zero or positive, but it is {deviation}.")
    return deviation


@api
@inline_sizes
def rand(
    shape: Integers,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Draw uniform values from `[0, 1)`.

    Args:
        shape: The sizes, as a list or one by one.
        dtype: The dtype, by default `get_default_dtype()`.
        name: Unused.
        device: Where to create it, by default on the current device.
        requires_grad: Whether it collects gradients.
        pin_memory: Has no effect.

    Returns:
        A float tensor of that shape.

    Examples:
        >>> x = dygrad.rand([2, 3])
        >>> x.shape, bool(x.min() >= 0), bool(x.max() < 1)
        ([2, 3], True, True)
    """
    return leaf(_uniform("rand", shape, dtype, device), requires_grad)


@api
def rand_like(
    input: Tensor,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform values in [0, 1), with the input's shape, and by default its dtype and device."""
    return leaf(_uniform("rand_like", *like(input, dtype, device, "rand_like")), requires_grad)


@api
def uniform(
    shape: Integers,
    dtype: DTypeLike | None = None,
    min: float | Tensor = 0,
    max: float | Tensor = 1.0,
    seed: int = 0,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform values in [min, max). A nonzero `seed` gives the same values on each call."""
    return leaf(_uniform("uniform", shape, dtype, device, min, max, seed), requires_grad)


@api(method=True, owns_errors=True)
def uniform_(
    x: Tensor, min: float | Tensor = 0, max: float | Tensor = 1.0, seed: int = 0, name: str | None = None
) -> Tensor:
    """Fill x with uniform values in [min, max)."""
    assign(x, _uniform("uniform_", *like(x, None, None, "uniform_"), min, max, seed))
    return x


@api
@inline_sizes
def randn(
    shape: Integers,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Draw normal values with mean 0 and standard deviation 1.

    Args:
        shape: The sizes, as a list or one by one.
        dtype: The dtype, by default `get_default_dtype()`.
        name: Unused.
        device: Where to create it, by default on the current device.
        requires_grad: Whether it collects gradients.
        pin_memory: Has no effect.

    Returns:
        A tensor of that shape.

    Examples:
        >>> round(dygrad.randn([100_000]).std().item(), 1)
        1.0
    """
    return leaf(_normal("randn", shape, dtype, device), requires_grad)


@api
def standard_normal(
    shape: Integers,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """The same as randn."""
    return leaf(_normal("standard_normal", shape, dtype, device), requires_grad)


@api
def randn_like(
    x: Tensor,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Standard normal values with the shape of x, and by default its dtype and device."""
    return leaf(_normal("randn_like", *like(x, dtype, device, "randn_like")), requires_grad)


@api
def normal(
    mean: complex | Tensor = 0.0,
    std: float | Tensor = 1.0,
    shape: Integers | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw normal values.

    Args:
        mean: A number or a tensor. Gradients flow back to a tensor.
        std: The standard deviation, likewise.
        shape: The sizes. They are needed only if `mean` and `std` are both numbers.
        name: Unused.

    Returns:
        A tensor of that shape, or of the broadcast shape of `mean` and `std`.

    Examples:
        >>> dygrad.normal(dygrad.to_tensor([0.0, 50.0]), 0.01).round().abs().tolist()
        [0.0, 50.0]
    """
    if not isinstance(mean, Tensor) and not isinstance(std, Tensor):
        if shape is None:
            raise InvalidArgumentError("normal: shape must be given when mean and std are numbers.")
        return _normal("normal", shape, complex64 if isinstance(mean, complex) else None, None, mean, std)
    if isinstance(mean, Tensor) and isinstance(std, Tensor) and mean._numel == std._numel:
        std = view.reshape(std, mean._shape)
    tensors = [value for value in (mean, std) if isinstance(value, Tensor)]
    sizes = broadcast_shapes("normal", *[tensor._shape for tensor in tensors])
    if shape is not None and parse_shape(shape, "normal") != sizes:
        raise InvalidArgumentError(
            f"normal: shape must be {list(sizes)}, as mean and std give, but it is {shape}."
        )
    dtype = promote(tensors[0].dtype, complex64 if isinstance(mean, complex) else tensors[-1].dtype)
    noise = _normal("normal", sizes, dtype, tensors[0]._device)
    spread = noise * (std if isinstance(std, Tensor) else _deviation(std, "normal"))
    return spread + (mean if isinstance(mean, Tensor | complex) else real_number(mean, "normal", "mean"))


@api(method=True, owns_errors=True)
def normal_(
    x: Tensor, mean: complex | Tensor = 0.0, std: float | Tensor = 1.0, name: str | None = None
) -> Tensor:
    """Fill x with normal values."""
    assign(x, _normal("normal_", *like(x, None, None, "normal_"), mean, std))
    return x


def _integers(
    op: str, low: Integer, high: Integer | None, shape: Integers, dtype: object, device: object
) -> Tensor:
    low, high = (0, low) if high is None else (low, high)
    # The end of int64's range is one more than int64 holds.
    least = parse_int(low, op, "low")
    greatest = (high if type(high) is int else parse_int(high, op, "high")) - 1
    target = as_dtype(dtype)
    lowest, highest = whole_range(target)
    if not lowest <= least <= greatest <= highest:
        raise InvalidArgumentError(
            f"{op}: [low, high) must hold at least one integer, and only ones that {target.name} represents, "
            f"but it is [{least}, {greatest + 1})."
        )
    return in_dtype(draw_integers(parse_shape(shape, op), least, greatest, as_device(device)), target)


@api
def randint(
    low: int = 0,
    high: int | None = None,
    shape: Integers = (1,),
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
) -> Tensor:
    """Draw uniform integers from `[low, high)`.

    Args:
        low: The smallest value. If `high` is None, the range is `[0, low)`.
        high: One more than the largest value.
        shape: The sizes. Unlike in PyTorch, give them by keyword if you leave out `high`.
        dtype: The dtype, by default int64.
        name: Unused.
        device: Where to create it, by default on the current device.

    Returns:
        A tensor of that shape.

    Examples:
        >>> dygrad.randint(3, shape=[1000]).unique().tolist()
        [0, 1, 2]
    """
    return _integers("randint", low, high, shape, int64 if dtype is None else dtype, device)


@api
def randint_like(
    x: Tensor, low: int = 0, high: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """As randint, with the shape and device of x, and by default its dtype."""
    return _integers("randint_like", low, high, *like(x, dtype, None, "randint_like"))
