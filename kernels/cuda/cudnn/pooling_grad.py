"""Training only. Gradients of pooling that keep channels last."""

from typing import Any

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.cudnn.layouts import as_dense
from dygrad.kernels.cuda.cudnn.pooling import as_plane, hand_over_plane, plane_settings, plane_shape, suits
from dygrad.kernels.cuda.cudnn.routes import Launch, route
from dygrad.kernels.cuda.runtime.backend import backend_of
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.creation import arange


def _max_pool_grad(launch: Launch, out: Tensor, g: Tensor, positions: Tensor, shape: Shape) -> None:
    if not suits(positions, out._shape):
        launch(out, g, positions, shape)
        return
    backend_of(out).needs_python()  # for the ops below
    channels, plane = out._shape[1], as_dense(out, plane_shape(out._shape))
    places = as_plane(positions) * channels + arange(channels, positions.dtype, g._device)
    launch(plane, as_plane(g), places, plane._shape)
    hand_over_plane(out, plane)


def _avg_pool_grad(launch: Launch, out: Tensor, g: Tensor, shape: Shape, *settings: Any) -> None:
    if not suits(g, out._shape):
        launch(out, g, shape, *settings)
        return
    plane = as_dense(out, plane_shape(out._shape))
    launch(plane, as_plane(g), plane._shape, *plane_settings(*settings))
    hand_over_plane(out, plane)


route("max_pool_grad", front=_max_pool_grad)
route("avg_pool_grad", front=_avg_pool_grad)
