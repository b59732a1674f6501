"""Ops that move, select and replace elements."""

from collections.abc import Sequence
from typing import Any

import dygrad
from dygrad._capture.known import Known, is_fixed, moving, numbers_of
from dygrad._capture.table import Metadata, Number, Numbers, Unconverted
from dygrad._paddle_programs.ops.table import SIZE_RULES, maps, same
from dygrad.kernels.core.dtype import DType, int64
from dygrad.kernels.core.layout import parse_axis
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import view

same(
    dygrad,
    """diag diag_embed diagonal flatten flip gather_nd index_put index_sample index_select
    masked_select nonzero scatter scatter_nd_add stack take_along_axis transpose tril triu unbind unstack""",
)
SIZE_RULES.update(
    dict.fromkeys(("gather", "reshape", "slice", "squeeze", "strided_slice", "unsqueeze"), moving(slice(1))),
    stack=moving(slice(None)),
    concat=moving(slice(-1)),
)


@maps("assign", "assign_out", "share_data", "memcpy", "memcpy_d2h", "memcpy_h2d")
def assign(x: Unconverted, target: Unconverted = None, *, dst_place_type: int = 0) -> Any:
    """No value is ever written to, so none needs a copy."""
    return x


@maps("builtin.split")
def items(xs: list[Tensor]) -> tuple[Tensor, ...]:
    return tuple(xs)


@maps("builtin.slice")
def item(xs: list[Tensor], *, index: int) -> Tensor:
    return xs[index]


@maps("reshape")
def reshape(x: Tensor, shape: Numbers) -> Tensor:
    """A 0 keeps the size. To ask that of a dynamic size would give empty inputs a graph of their own."""
    return view.reshape(x, [x.shape[i] if is_fixed(n) and n == 0 else n for i, n in enumerate(shape)])


@maps("squeeze")
def squeeze(x: Tensor, axis: Numbers) -> Tensor:
    return dygrad.squeeze(x, axis or None)


@maps("unsqueeze")
def unsqueeze(x: Tensor, axis: Numbers) -> Tensor:
    return dygrad.unsqueeze(x, axis)


@maps("concat")
def concat(xs: list[Tensor], axis: Number) -> Tensor:
    """Before Paddle 2.5, what is now a tensor with no axes had one."""
    return dygrad.concat([x if x.ndim else x[None] for x in xs], axis)


@maps("split")
def split(x: Tensor, sections: Numbers, axis: Number, *, num: int = 0) -> list[Tensor]:
    return list(dygrad.split(x, num or sections, axis))


@maps("split_with_num")
def split_evenly(x: Tensor, axis: Number, *, num: int) -> list[Tensor]:
    return split(x, [], axis, num=num)


@maps("meshgrid")
def meshgrid(xs: list[Tensor]) -> list[Tensor]:
    return list(dygrad.meshgrid(*xs))


@maps("broadcast_tensors")
def broadcast_tensors(xs: list[Tensor]) -> list[Tensor]:
    return list(dygrad.broadcast_tensors(xs))


@maps("expand")
def expand(x: Tensor, shape: Numbers) -> Tensor:
    return dygrad.expand(x, shape)


@maps("expand_as")
def expand_as(x: Tensor, y: Metadata = None, *, target_shape: list[int]) -> Tensor:
    return dygrad.expand(x, target_shape if y is None else y.shape)


@maps("tile")
def tile(x: Tensor, repeat_times: Numbers) -> Tensor:
    return dygrad.tile(x, repeat_times)


@maps("roll")
def roll(x: Tensor, shifts: Numbers, *, axis: list[int]) -> Tensor:
    return dygrad.roll(x, shifts, axis or None)


@maps("repeat_interleave", "repeat_interleave_with_tensor_index")
def repeat_interleave(x: Tensor, repeats: Tensor | int, *, axis: int, output_size: int = -1) -> Tensor:
    return dygrad.repeat_interleave(x, repeats, axis)


@maps("tril_triu")
def triangle(x: Tensor, *, diagonal: int, lower: bool) -> Tensor:
    return dygrad.tril(x, diagonal) if lower else dygrad.triu(x, diagonal)


@maps("gather")
def gather(x: Tensor, index: Tensor, axis: Number = 0, *, overwrite: bool = False) -> Tensor:
    return dygrad.gather(x, index, axis)


@maps("index_add")
def index_add(x: Tensor, index: Tensor, values: Tensor, *, axis: int = 0) -> Tensor:
    return dygrad.index_add(x, index, axis, values)


@maps("put_along_axis")
def put_along_axis(
    x: Tensor, index: Tensor, values: Tensor, *, axis: int, reduce: str, include_self: bool = True
) -> Tensor:
    return dygrad.put_along_axis(x, index, values, axis, reduce, include_self, False)


def _numbers(bounds: Any) -> list[Any]:
    """Of an attribute, a tensor, or a list of tensors."""
    pieces = bounds if type(bounds) is list else [bounds]
    return [
        n for piece in pieces for n in (numbers_of(piece) if isinstance(piece, (Known, Tensor)) else [piece])
    ]


def _position(axes: Sequence[int], dropped: Sequence[int], starts: Any) -> Tensor | None:
    """The `i` of x[:, i], if it is a tensor, as in a loop. To index with that is quicker than to read it."""
    start = starts[0] if type(starts) is list and len(starts) == 1 else starts
    is_tensor = len(axes) == 1 and list(axes) == list(dropped) and isinstance(start, Tensor)
    return start.reshape([1]).astype(int64) if is_tensor else None


def _key(x: Tensor, axes: Sequence[int], dropped: Sequence[int], *bounds: Any) -> tuple[Any, ...]:
    key: list[Any] = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, *map(_numbers, bounds), strict=True):
        if is_fixed(end) and step < 0 and end == -1:  # how Paddle writes "to the front"
            end = None
        key[parse_axis(axis, x.ndim, "slice")] = start if axis in dropped else slice(start, end, step)
    return tuple(key)


@maps("slice", "strided_slice")
def sliced(
    x: Tensor,
    starts: Unconverted,
    ends: Unconverted,
    strides: Unconverted = None,
    *,
    axes: list[int],
    decrease_axis: Sequence[int] = (),
) -> Tensor:
    if (position := _position(axes, decrease_axis, starts)) is not None:
        return x[(*[slice(None)] * parse_axis(axes[0], x.ndim, "slice"), position)].squeeze(axes)
    return x[_key(x, axes, decrease_axis, starts, ends, [1] * len(axes) if strides is None else strides)]


@maps("set_value_with_tensor")
def with_values(
    x: Tensor,
    values: Tensor | list[Any],
    starts: Unconverted,
    ends: Unconverted,
    steps: Unconverted,
    *,
    axes: list[int],
    decrease_axes: Sequence[int] = (),
    none_axes: Sequence[int] = (),
    shape: Sequence[int] = (),
    dtype: DType | None = None,
) -> Tensor:
    new = values if isinstance(values, Tensor) else dygrad.to_tensor(values, x.dtype).reshape(shape)
    position = _position(axes, decrease_axes, starts)
    rank = x.ndim - len(decrease_axes)
    if none_axes:
        new = new[(None,) * (rank + len(none_axes) - new.ndim)].squeeze(list(none_axes))
    result = x.clone()
    if position is None:
        result[_key(x, axes, decrease_axes, starts, ends, steps)] = new
    else:
        axis = parse_axis(axes[0], x.ndim, "set_value")
        result[(*[slice(None)] * axis, position)] = new[(None,) * (rank - new.ndim)].unsqueeze(axis - x.ndim)
    return result


@maps("set_value", attributes_of=with_values)
def with_numbers(
    x: Tensor, starts: Unconverted, ends: Unconverted, steps: Unconverted, *, values: list[Any], **where: Any
) -> Tensor:
    return with_values(x, values, starts, ends, steps, **where)
