"""Standard networks, with Paddle's `state_dict` keys."""

from dygrad._binding import lazy as _lazy
from dygrad.vision.models import lenet, resnet, vgg
from dygrad.vision.models.lenet import *
from dygrad.vision.models.resnet import *
from dygrad.vision.models.vgg import *

_lazy.finish_module(__name__)
