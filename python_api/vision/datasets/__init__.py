"""Datasets in local files."""

from dygrad._binding import lazy as _lazy
from dygrad.vision.datasets.cifar import Cifar10 as Cifar10, Cifar100 as Cifar100
from dygrad.vision.datasets.folder import DatasetFolder as DatasetFolder, ImageFolder as ImageFolder
from dygrad.vision.datasets.mnist import MNIST as MNIST, FashionMNIST as FashionMNIST

_lazy.finish_module(__name__)
