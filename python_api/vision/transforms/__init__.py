"""Image transforms, as classes and as functions. They take PIL images, NumPy arrays and tensors."""

from dygrad.vision.transforms import functional, transforms
from dygrad.vision.transforms.functional import *
from dygrad.vision.transforms.transforms import *

__all__ = []
__all__ += functional.__all__
__all__ += transforms.__all__
