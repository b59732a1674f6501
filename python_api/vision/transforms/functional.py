"""Functions from an image to an image of the same kind: PIL, array (HWC or HW), or tensor (CHW or NCHW)."""

from dygrad.vision.transforms._colours import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    to_grayscale,
)
from dygrad.vision.transforms._frames import center_crop, crop, erase, hflip, pad, resize, vflip
from dygrad.vision.transforms._values import normalize, to_tensor
from dygrad.vision.transforms._warps import affine, perspective, rotate

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "affine",
    "center_crop",
    "crop",
    "erase",
    "hflip",
    "normalize",
    "pad",
    "perspective",
    "resize",
    "rotate",
    "to_grayscale",
    "to_tensor",
    "vflip",
]
