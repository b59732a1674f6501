"""The transform classes. Random ones draw from `random` and `numpy.random`, as Paddle's do."""

from dygrad.vision.transforms._base import BaseTransform, Compose
from dygrad.vision.transforms._fixed import CenterCrop, Grayscale, Normalize, Pad, Resize, ToTensor, Transpose
from dygrad.vision.transforms._random_colours import (
    BrightnessTransform,
    ColorJitter,
    ContrastTransform,
    HueTransform,
    RandomErasing,
    SaturationTransform,
)
from dygrad.vision.transforms._random_geometry import (
    RandomAffine,
    RandomCrop,
    RandomHorizontalFlip,
    RandomPerspective,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
)

__all__ = [
    "BaseTransform",
    "BrightnessTransform",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "ContrastTransform",
    "Grayscale",
    "HueTransform",
    "Normalize",
    "Pad",
    "RandomAffine",
    "RandomCrop",
    "RandomErasing",
    "RandomHorizontalFlip",
    "RandomPerspective",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "SaturationTransform",
    "ToTensor",
    "Transpose",
]
