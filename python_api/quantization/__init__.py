"""Turns a float model into an int8 one: after training with `PTQ`, or during it with `QAT`."""

from dygrad._binding import lazy as _lazy
from dygrad.quantization import config, factory, observers, quanters, quantize, wrapper
from dygrad.quantization.config import QuantConfig as QuantConfig
from dygrad.quantization.factory import (
    BaseObserver as BaseObserver,
    BaseQuanter as BaseQuanter,
    quanter as quanter,
)
from dygrad.quantization.quantize import PTQ as PTQ, QAT as QAT

_lazy.finish_module(__name__)
