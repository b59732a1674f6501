"""Image transforms, datasets in local files, and standard networks."""

from dygrad._binding import lazy as _lazy
from dygrad.vision import datasets, image, models, transforms
from dygrad.vision.datasets import *
from dygrad.vision.image import *
from dygrad.vision.models import *
from dygrad.vision.transforms import *

_lazy.finish_module(__name__, also="datasets image models transforms")
