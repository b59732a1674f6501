"""Image transforms, as classes and as functions. They take PIL images, NumPy arrays and tensors."""

from dygrad._binding import lazy as _lazy
from dygrad.vision.transforms import functional, transforms
from dygrad.vision.transforms.functional import *
from dygrad.vision.transforms.transforms import *

_lazy.finish_module(__name__)
