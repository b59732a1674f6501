"""Datasets in local files."""

from dygrad._binding import lazy as _lazy
from dygrad.vision.datasets.folder import DatasetFolder, ImageFolder
from dygrad.vision.datasets.mnist import MNIST, FashionMNIST

__all__ = ["MNIST", "DatasetFolder", "FashionMNIST", "ImageFolder"]

_lazy.finish_module(__name__)
