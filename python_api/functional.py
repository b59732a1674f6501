"""PyTorch's place for a few functions. `split` takes the size of each piece."""

from dygrad.compat import split
from dygrad.tensor import meshgrid, norm
from dygrad.tensor.arrangement import atleast_1d, atleast_2d, atleast_3d, broadcast_shapes
from dygrad.tensor.products import einsum
from dygrad.tensor.sets import unique_consecutive

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_shapes", "einsum", "meshgrid", "norm", "split",
    "unique_consecutive",
]  # fmt: skip
