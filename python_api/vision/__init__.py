"""Image transforms, datasets in local files, and standard networks."""

from dygrad.vision import datasets, image, models, transforms
from dygrad.vision.datasets import *
from dygrad.vision.image import *
from dygrad.vision.models import *
from dygrad.vision.transforms import *

__all__ = ["datasets", "image", "models", "transforms"]
__all__ += datasets.__all__
__all__ += image.__all__
__all__ += models.__all__
__all__ += transforms.__all__
