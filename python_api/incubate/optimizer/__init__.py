"""Optimizers that wrap or follow another."""

from dygrad._binding import lazy as _lazy
from dygrad.incubate.optimizer.lookahead import LookAhead as LookAhead
from dygrad.incubate.optimizer.modelaverage import ModelAverage as ModelAverage
from dygrad.optimizer.lbfgs import LBFGS as LBFGS

_lazy.finish_module(__name__)
