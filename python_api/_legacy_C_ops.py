"""Raw ops in Paddle's older form, where attributes follow the tensors as name, value, name, value.

Projects probe this module, so it has only what they cannot do without.
"""

from typing import Any

import dygrad
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.vision.ops import _suppression


def _named(attrs: tuple[Any, ...], op: str) -> dict[str, Any]:
    if len(attrs) % 2 or not all(isinstance(name, str) for name in attrs[::2]):
        raise InvalidArgumentError(
            f"{op}: each attribute must be a name and then a value, but they are {attrs}."
        )
    return dict(zip(attrs[::2], attrs[1::2]))


def argsort(x: Tensor, *attrs: Any) -> tuple[Tensor, Tensor]:
    """The sorted values, and where they were."""
    options = _named(attrs, "argsort")
    order = dygrad.argsort(x, **options)
    return dygrad.take_along_axis(x, order, options.get("axis", -1)), order


def matrix_nms(bboxes: Tensor, scores: Tensor, *attrs: Any) -> tuple[Tensor | None, ...]:
    rows, counts, index = _suppression.matrix_nms(
        bboxes, scores, **_named(attrs, "matrix_nms"), return_index=True
    )
    return rows, index, counts


def multiclass_nms3(
    bboxes: Tensor, scores: Tensor, rois_num: Tensor | None, *attrs: Any
) -> tuple[Tensor, ...]:
    return _suppression.multiclass_nms3(bboxes, scores, rois_num, **_named(attrs, "multiclass_nms3"))
