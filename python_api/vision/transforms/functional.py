"""Functions from an image to an image of the same kind: PIL, array (HWC or HW), or tensor (CHW or NCHW)."""

from dygrad._binding import lazy as _lazy
from dygrad.vision.transforms._colours import (
    adjust_brightness as adjust_brightness,
    adjust_contrast as adjust_contrast,
    adjust_hue as adjust_hue,
    adjust_saturation as adjust_saturation,
    to_grayscale as to_grayscale,
)
from dygrad.vision.transforms._frames import (
    center_crop as center_crop,
    crop as crop,
    erase as erase,
    hflip as hflip,
    pad as pad,
    resize as resize,
    vflip as vflip,
)
from dygrad.vision.transforms._values import normalize as normalize, to_tensor as to_tensor
from dygrad.vision.transforms._warps import affine as affine, perspective as perspective, rotate as rotate

_lazy.finish_module(__name__)
