"""Resizing of signals, images and volumes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers, whole_range
from dygrad._binding.numbers import choice, positive
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import DType, float32, float64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.tracing import Symbol, larger, smaller, typical
from dygrad.kernels.ops import math as math_ops
from dygrad.kernels.ops._axes import Shape, widen
from dygrad.kernels.ops.copy import cast, clone
from dygrad.kernels.ops.resampling import resample
from dygrad.nn.functional import _pooling
from dygrad.nn.functional._windows import FORMATS, is_channels_last, per_axis

__all__ = ["interpolate", "upsample"]

Scales = float | Tensor | Sequence[float | Tensor]

_OP = "interpolate"
_RANKS = {
    "nearest": (1, 2, 3),
    "area": (1, 2, 3),
    "linear": (1,),
    "bilinear": (2,),
    "bicubic": (2,),
    "trilinear": (3,),
}


def as_floats(x: Tensor) -> Tensor:
    """`x` in a dtype in which its values can be blended."""
    if x.dtype.is_floating_point or x.dtype.is_complex:
        return widen(x)
    return cast(x, float32 if x.dtype.itemsize <= 2 else float64)


def rounded_to(x: Tensor, dtype: DType) -> Tensor:
    """The inverse of `as_floats`: the nearest value that `dtype` holds."""
    if not (dtype.is_floating_point or dtype.is_complex):
        low, high = whole_range(dtype)
        x = math_ops.clip(math_ops.floor(x + 0.5), low, min(high, 2**63 - 1024))
    return in_dtype(x, dtype)


def as_list(value: object) -> list[Any]:
    """One number, or the items of a list, an array or a tensor."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _targets(
    sizes: Shape, size: Integers | None, scale_factor: Scales | None, recompute: bool | None
) -> tuple[Shape, list[float]]:
    """The new sizes, and for each axis the distance between outputs, counted in inputs."""
    rank = len(sizes)
    if (size is None) == (scale_factor is None):
        raise InvalidArgumentError(f"{_OP}: give one of size and scale_factor, and not both.")
    if size is not None:
        if recompute:
            raise InvalidArgumentError(f"{_OP}: recompute_scale_factor needs scale_factor, not size.")
        whole = [int(n) if isinstance(n, float) and n.is_integer() else n for n in as_list(size)]
        counts = per_axis(whole, rank, _OP, "size")
    else:
        scales = [positive(scale, _OP, "scale_factor") for scale in as_list(scale_factor)]
        scales *= rank if len(scales) == 1 else 1
        if len(scales) != rank or not all(1 <= n * scale < math.inf for n, scale in zip(sizes, scales)):
            raise InvalidArgumentError(
                f"{_OP}: scale_factor must be one number or {rank}, and leave each of the sizes "
                f"{list(sizes)} finite and at least 1, but it is {scales}."
            )
        counts = tuple([math.floor(n * scale) for n, scale in zip(sizes, scales)])
        if not recompute:
            return counts, [1 / scale for scale in scales]
    return counts, [n / count for n, count in zip(sizes, counts)]


def _check_options(shape: Shape, mode: str, align_corners: bool, align_mode: int, antialias: bool) -> None:
    if len(shape) - 2 not in _RANKS[choice(mode, _OP, "mode", *_RANKS)]:
        ranks = " or ".join(str(rank + 2) for rank in _RANKS[mode])
        raise InvalidArgumentError(
            f"{_OP}: in mode {mode!r}, x must have {ranks} axes, but it is {list(shape)}."
        )
    if align_corners not in (False, True, None):
        raise InvalidTypeError(f"{_OP}: align_corners must be a bool, but it is {align_corners!r}.")
    if align_mode not in (0, 1):
        raise InvalidArgumentError(f"{_OP}: align_mode must be 0 or 1, but it is {align_mode!r}.")
    if (align_corners or antialias) and mode in ("nearest", "area"):
        option = "align_corners" if align_corners else "antialias"
        raise InvalidArgumentError(f"{_OP}: {option} is for the linear and cubic modes, not {mode!r}.")


def _plan(shape: Shape, size: Integers | None, scale_factor: Scales | None, *options: Any) -> Any:
    """The arguments of each `resample`, or of the pooling for "area". None if nothing changes."""
    mode, align_corners, align_mode, data_format, recompute, antialias = options
    _check_options(shape, mode, align_corners, align_mode, antialias)
    rank = len(shape) - 2
    layout = FORMATS[rank][0] if data_format is None else str(data_format).upper()
    channels_last = is_channels_last(layout.replace("W", "L") if rank == 1 else layout, rank, _OP)
    first = 1 if channels_last else 2
    sizes = shape[first : first + rank]
    if 0 in sizes:
        raise InvalidArgumentError(f"{_OP}: x must have no empty spatial axis, but it is {list(shape)}.")
    counts, steps = _targets(sizes, size, scale_factor, recompute)
    parse_shape((*shape[:first], *counts, *shape[first + rank :]), _OP, "the resized shape")
    # Resizing to the same size changes nothing, so a trace need not tell that case from the others.
    is_dynamic = size is not None and any(isinstance(n, Symbol) for n in (*sizes, *counts))
    if not is_dynamic and counts == sizes:
        return None
    if mode == "area":
        return counts, FORMATS[rank][channels_last]

    # Axes that shrink go first and those that grow last. The innermost axis goes when the data is smallest.
    method, plan = mode if mode == "nearest" else "cubic" if mode == "bicubic" else "linear", []
    if antialias:
        method += "_filter"
    elif mode != "nearest" and not align_corners and (mode == "bicubic" or align_mode == 0):
        method += "_centred"
    for k in sorted(
        range(rank), key=lambda k: k - rank if typical(counts[k]) < typical(sizes[k]) else rank - k
    ):
        n, count = sizes[k], counts[k]
        step = (n - 1) / larger(count - 1, 1) * smaller(count - 1, 1) if align_corners else steps[k]
        if is_dynamic or not (count == n and (step == 1 or n == 1)):
            plan.append((first + k, count, step, method))
    return plan


_known_plan = lru_cache(maxsize=256, typed=True)(_plan)


@api(owns_errors=True)
def interpolate(
    x: Tensor,
    size: Integers | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize the spatial axes of a batch of signals, images or volumes.

    Args:
        x: An `[N, C, ...]` tensor with 1 to 3 spatial axes. Integer results are rounded to the nearest.
        size: The new spatial sizes. Give either this or `scale_factor`.
        scale_factor: A factor, or one for each spatial axis. The new sizes are rounded down.
        mode: "nearest" or "area"; "linear", "bilinear" or "trilinear" for 1, 2 or 3 axes; or "bicubic" for 2.
        align_corners: Whether input and output line up at the centres of the corner pixels, and not at their
            outer edges.
        align_mode: In the linear modes, 1 lines them up at the centre of the first pixel.
        data_format: A format such as "NCHW" or "NHWC". By default the channels come first.
        recompute_scale_factor: Whether to sample by the ratio of the sizes, and not by `scale_factor`.
        antialias: Whether to filter as Pillow does, which matters when shrinking.
        name: Unused.

    Returns:
        A tensor with the new spatial sizes.

    Examples:
        >>> F.interpolate(dygrad.to_tensor([[[0.0, 4.0]]]), size=[4], mode="linear").tolist()
        [[[0.0, 1.0, 3.0, 4.0]]]
    """
    if align_mode is None or isinstance(align_mode, bool):  # PyTorch's order of arguments
        recompute_scale_factor, align_mode = recompute_scale_factor or align_mode, 0
    if isinstance(data_format, bool):
        antialias, data_format = data_format, None
    mode = mode.lower() if isinstance(mode, str) else mode
    shape, given = require_tensor(x, _OP, "x")._shape, as_list(scale_factor if size is None else size)
    options = mode, align_corners, align_mode, data_format, recompute_scale_factor, antialias
    if (
        current_tracer() is None
        and (size is None or scale_factor is None)
        and {*map(type, given)} <= {int, float}
        and {*map(type, options)} <= {str, int, bool, type(None)}
    ):
        plan = _known_plan(shape, *((None, tuple(given)) if size is None else (tuple(given), None)), *options)
    else:
        plan = _plan(shape, size, scale_factor, *options)
    if plan is None:
        return clone(x)
    out = x if mode == "nearest" else as_floats(x)
    if mode == "area":
        out = _pooling.adaptive_average(x.ndim - 2, out, *plan)
    else:
        for step in plan:
            out = resample(out, *step)
    return out if out.dtype is x.dtype else rounded_to(out, x.dtype)


@api(owns_errors=True)
def upsample(
    x: Tensor,
    size: Integers | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Another name for `interpolate`."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)
