"""Optimizers and learning-rate schedulers."""

from dygrad.optimizer import lr
from dygrad.optimizer.adam import Adam
from dygrad.optimizer.adamw import AdamW
from dygrad.optimizer.momentum import Momentum
from dygrad.optimizer.optimizer import Optimizer
from dygrad.optimizer.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Momentum", "Optimizer", "lr"]
