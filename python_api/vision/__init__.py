"""Image transforms, datasets in local files, standard networks, and the operators of detection."""

from dygrad._binding import lazy as _lazy
from dygrad.vision import datasets, image, models, ops, transforms
from dygrad.vision.datasets import *
from dygrad.vision.image import *
from dygrad.vision.models import *
from dygrad.vision.transforms import *

_lazy.finish_module(__name__, also="datasets image models ops transforms")
