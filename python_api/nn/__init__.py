"""Layers, the functions behind them, initializers and gradient clipping."""

import typing as _typing

from dygrad._binding import lazy as _lazy
from dygrad.nn import _rebinding, functional, init, initializer, utils
from dygrad.nn import layer as _layer
from dygrad.nn.clip import *
from dygrad.nn.layer import *
from dygrad.nn.layer import activation, common, conv, loss, norm, pooling, rnn  # Paddle has these paths too.
from dygrad.nn.parameter import Parameter as Parameter

# A type checker cannot follow a computed list, and with none it sees every name above.
if not _typing.TYPE_CHECKING:
    __all__ = [
        "ClipGradByGlobalNorm",
        "ClipGradByNorm",
        "ClipGradByValue",
        "Parameter",
        "functional",
        "init",
        "initializer",
        "utils",
    ]
    __all__ += _layer.__all__

_lazy.finish_module(__name__)
