"""Standard networks, with Paddle's `state_dict` keys."""

import typing as _typing

from dygrad._binding import lazy as _lazy
from dygrad.vision.models import lenet, resnet, vgg
from dygrad.vision.models.lenet import *
from dygrad.vision.models.resnet import *
from dygrad.vision.models.vgg import *

# A type checker cannot follow a computed list, and with none it sees every name above.
if not _typing.TYPE_CHECKING:
    __all__ = [*lenet.__all__, *resnet.__all__, *vgg.__all__]

_lazy.finish_module(__name__)
