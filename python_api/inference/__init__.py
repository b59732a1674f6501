"""Paddle's inference API, over the programs that jit.save writes."""

from dygrad._binding import lazy as _lazy
from dygrad.inference._config import Config, PrecisionType
from dygrad.inference._handle import DataType, Tensor, get_num_bytes_of_data_type
from dygrad.inference._predictor import Predictor, PredictorPool, create_predictor, get_version

__all__ = [
    "Config",
    "DataType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_version",
]

_lazy.finish_module(__name__)
