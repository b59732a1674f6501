"""Optimizers and learning-rate schedulers."""

from dygrad._binding import lazy as _lazy
from dygrad.optimizer import lr as lr
from dygrad.optimizer.adadelta import Adadelta as Adadelta
from dygrad.optimizer.adagrad import Adagrad as Adagrad
from dygrad.optimizer.adam import Adam as Adam
from dygrad.optimizer.adamax import Adamax as Adamax
from dygrad.optimizer.adamw import AdamW as AdamW
from dygrad.optimizer.adamw_mini import AdamWMini as AdamWMini
from dygrad.optimizer.asgd import ASGD as ASGD
from dygrad.optimizer.lamb import Lamb as Lamb
from dygrad.optimizer.lbfgs import LBFGS as LBFGS
from dygrad.optimizer.momentum import Momentum as Momentum
from dygrad.optimizer.nadam import NAdam as NAdam
from dygrad.optimizer.optimizer import Optimizer as Optimizer
from dygrad.optimizer.radam import RAdam as RAdam
from dygrad.optimizer.rmsprop import RMSProp as RMSProp
from dygrad.optimizer.rprop import Rprop as Rprop
from dygrad.optimizer.sgd import SGD as SGD

_lazy.finish_module(__name__, also="lr")
