"""The transform classes. Random ones draw from `random` and `numpy.random`, as Paddle's do."""

from dygrad._binding import lazy as _lazy
from dygrad.vision.transforms._base import BaseTransform as BaseTransform, Compose as Compose
from dygrad.vision.transforms._fixed import (
    CenterCrop as CenterCrop,
    Grayscale as Grayscale,
    Normalize as Normalize,
    Pad as Pad,
    Resize as Resize,
    ToTensor as ToTensor,
    Transpose as Transpose,
)
from dygrad.vision.transforms._random_colours import (
    BrightnessTransform as BrightnessTransform,
    ColorJitter as ColorJitter,
    ContrastTransform as ContrastTransform,
    HueTransform as HueTransform,
    RandomErasing as RandomErasing,
    SaturationTransform as SaturationTransform,
)
from dygrad.vision.transforms._random_geometry import (
    RandomAffine as RandomAffine,
    RandomCrop as RandomCrop,
    RandomHorizontalFlip as RandomHorizontalFlip,
    RandomPerspective as RandomPerspective,
    RandomResizedCrop as RandomResizedCrop,
    RandomRotation as RandomRotation,
    RandomVerticalFlip as RandomVerticalFlip,
)

_lazy.finish_module(__name__)
