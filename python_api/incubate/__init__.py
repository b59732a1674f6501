"""Fused operations, at the paths that Paddle gives them."""

import typing as _typing

from dygrad._binding import lazy as _lazy
from dygrad.incubate import nn as nn
from dygrad.incubate._softmax import (
    softmax_mask_fuse as softmax_mask_fuse,
    softmax_mask_fuse_upper_triangle as softmax_mask_fuse_upper_triangle,
)

if _typing.TYPE_CHECKING:
    from dygrad.incubate import autograd as autograd
    from dygrad.incubate.optimizer import LookAhead as LookAhead, ModelAverage as ModelAverage

_lazy.finish_module(
    __name__, dict.fromkeys(("LookAhead", "ModelAverage"), "dygrad.incubate.optimizer"), also="nn"
)
