"""Measures of a classifier's quality."""

from dygrad._binding import lazy as _lazy
from dygrad.metric.metrics import *

_lazy.finish_module(__name__)
