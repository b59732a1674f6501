"""Image transforms, as classes and as functions. They take PIL images, NumPy arrays and tensors."""

import typing as _typing

from dygrad._binding import lazy as _lazy
from dygrad.vision.transforms import functional, transforms
from dygrad.vision.transforms.functional import *
from dygrad.vision.transforms.transforms import *

# A type checker cannot follow a computed list, and with none it sees every name above.
if not _typing.TYPE_CHECKING:
    __all__ = [*functional.__all__, *transforms.__all__]

_lazy.finish_module(__name__)
