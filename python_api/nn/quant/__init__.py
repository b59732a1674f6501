"""Weights of 8 or 4 bits, and the layers that `dygrad.quantization` puts into a model."""

from dygrad._binding import lazy as _lazy
from dygrad.nn.quant import format, qat, quantized_linear, stub
from dygrad.nn.quant.quantized_linear import *
from dygrad.nn.quant.stub import Stub as Stub

_lazy.finish_module(__name__)
