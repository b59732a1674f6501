"""Standard networks, with Paddle's `state_dict` keys."""

from dygrad._binding import lazy as _lazy
from dygrad.vision.models import lenet, mobilenetv2, mobilenetv3, resnet, vgg
from dygrad.vision.models.lenet import *
from dygrad.vision.models.mobilenetv2 import *
from dygrad.vision.models.mobilenetv3 import *
from dygrad.vision.models.resnet import *
from dygrad.vision.models.vgg import *

_lazy.finish_module(__name__)
