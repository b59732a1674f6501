"""Image transforms, datasets in local files, and standard networks."""

import typing as _typing

from dygrad._binding import lazy as _lazy
from dygrad.vision import datasets, image, models, transforms
from dygrad.vision.datasets import *
from dygrad.vision.image import *
from dygrad.vision.models import *
from dygrad.vision.transforms import *

# A type checker cannot follow a computed list, and with none it sees every name above.
if not _typing.TYPE_CHECKING:
    __all__ = [
        "datasets",
        "image",
        "models",
        "transforms",
        *datasets.__all__,
        *image.__all__,
        *models.__all__,
        *transforms.__all__,
    ]

_lazy.finish_module(__name__)
