"""Pooling that keeps channels last. dygrad's kernel pools such an image as one plane with a further axis."""

import math
from typing import Any

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.cudnn import layouts
from dygrad.kernels.cuda.cudnn.routes import Launch, route
from dygrad.kernels.cuda.runtime.backend import backend_of
from dygrad.kernels.dispatch.fusion.scheduler import restrided
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.math import floor_divide


def suits(x: Tensor, unpooled: Shape) -> bool:
    return x.ndim < 5 and layouts.is_channels_last(x) and math.prod(unpooled[1:]) < 2**31


def plane_shape(shape: Shape) -> Shape:
    return shape[0], 1, *shape[2:], shape[1]


def as_plane(x: Tensor) -> Tensor:
    return restrided(x, plane_shape(x._shape), (x._strides[0], 0, *x._strides[2:], x._strides[1]))


def plane_settings(
    window: Shape, stride: Shape, padding: Shape, dilation: Shape, *rest: Any
) -> tuple[Any, ...]:
    rank = len(window)
    return (*window, 1), (*stride, 1), (*padding[:rank], 0, *padding[rank:], 0), (*dilation, 1), *rest


def hand_over_plane(out: Tensor, plane: Tensor) -> None:
    backend_of(out).hand_over(out, restrided(plane, out._shape, layouts.image_strides(out._shape, True)))


def _max_pool(launch: Launch, out: Tensor, positions: Tensor, x: Tensor, *settings: Any) -> None:
    if not suits(x, x._shape):
        launch(out, positions, x, *settings)
        return
    backend_of(out).needs_python()  # for the op below
    values, places = (layouts.as_dense(each, plane_shape(out._shape)) for each in (out, positions))
    launch(values, places, as_plane(x), *plane_settings(*settings))
    hand_over_plane(out, values)
    hand_over_plane(positions, floor_divide(places, x._shape[1]))  # If it is large, it waits to be needed.


def _avg_pool(launch: Launch, out: Tensor, x: Tensor, *settings: Any) -> None:
    if not suits(x, x._shape):
        launch(out, x, *settings)
        return
    launch(values := layouts.as_dense(out, plane_shape(out._shape)), as_plane(x), *plane_settings(*settings))
    hand_over_plane(out, values)


route("max_pool", front=_max_pool)
route("avg_pool", front=_avg_pool)
