"""Datasets in local files."""

from dygrad.vision.datasets.folder import DatasetFolder, ImageFolder
from dygrad.vision.datasets.mnist import MNIST, FashionMNIST

__all__ = ["MNIST", "DatasetFolder", "FashionMNIST", "ImageFolder"]
