"""Layers, the functions behind them, initializers and gradient clipping."""

from dygrad._binding import lazy as _lazy
from dygrad.nn import _rebinding, functional, init, initializer, utils
from dygrad.nn.clip import *
from dygrad.nn.decode import BeamSearchDecoder as BeamSearchDecoder, dynamic_decode as dynamic_decode
from dygrad.nn.layer import *
from dygrad.nn.layer import activation, common, conv, loss, norm, pooling, rnn  # Paddle has these paths too.
from dygrad.nn.parameter import Parameter as Parameter

_lazy.finish_module(__name__, also="functional init initializer utils")
