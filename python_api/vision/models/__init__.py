"""Standard networks, with Paddle's `state_dict` keys."""

from dygrad.vision.models import lenet, resnet, vgg
from dygrad.vision.models.lenet import *
from dygrad.vision.models.resnet import *
from dygrad.vision.models.vgg import *

__all__ = []
__all__ += lenet.__all__
__all__ += resnet.__all__
__all__ += vgg.__all__
