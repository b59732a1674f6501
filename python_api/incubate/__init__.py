"""Fused operations, at the paths that Paddle gives them."""

from dygrad._binding import lazy as _lazy
from dygrad.incubate import nn as nn
from dygrad.incubate._softmax import (
    softmax_mask_fuse as softmax_mask_fuse,
    softmax_mask_fuse_upper_triangle as softmax_mask_fuse_upper_triangle,
)

_lazy.finish_module(
    __name__, dict.fromkeys(("LookAhead", "ModelAverage"), "dygrad.incubate.optimizer"), also="nn"
)
