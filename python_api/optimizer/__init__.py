"""Optimizers and learning-rate schedulers."""

from dygrad._binding import lazy as _lazy
from dygrad.optimizer import lr
from dygrad.optimizer.adadelta import Adadelta
from dygrad.optimizer.adagrad import Adagrad
from dygrad.optimizer.adam import Adam
from dygrad.optimizer.adamax import Adamax
from dygrad.optimizer.adamw import AdamW
from dygrad.optimizer.adamw_mini import AdamWMini
from dygrad.optimizer.lamb import Lamb
from dygrad.optimizer.lbfgs import LBFGS
from dygrad.optimizer.momentum import Momentum
from dygrad.optimizer.optimizer import Optimizer
from dygrad.optimizer.rmsprop import RMSProp
from dygrad.optimizer.sgd import SGD

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "AdamWMini",
    "Adamax",
    "Lamb",
    "Momentum",
    "Optimizer",
    "RMSProp",
    "lr",
]

_lazy.finish_module(__name__)
