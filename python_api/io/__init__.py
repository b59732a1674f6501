"""Datasets, samplers and the data loader."""

from dygrad._binding import lazy as _lazy
from dygrad.io import dataloader
from dygrad.io.dataloader import *
from dygrad.io.reader import DataLoader as DataLoader

_lazy.finish_module(__name__)
