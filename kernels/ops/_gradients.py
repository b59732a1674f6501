"""Training only. What the gradient ops share."""

from functools import partial

from dygrad.kernels.core.dtype import FLOATS, DType
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import elementwise
from dygrad.kernels.ops._axes import Shape

# Declares an elementwise gradient, in a file that starts with "Training only."
gradient = partial(elementwise, dtypes=FLOATS, training=True)


def check_gradient(name: str, g: Tensor, shape: Shape, dtype: DType) -> None:
    if g._shape != shape or g.dtype is not dtype:
        raise InvalidArgumentError(
            f"{name}: g must be {dtype.name} of shape {list(shape)}, "
            f"but it is {g.dtype.name} of shape {g.shape}."
        )
