"""Paddle's inference API, over the programs that jit.save writes."""

from dygrad._binding import lazy as _lazy
from dygrad.inference._config import Config as Config, PrecisionType as PrecisionType
from dygrad.inference._handle import (
    DataType as DataType,
    Tensor as Tensor,
    get_num_bytes_of_data_type as get_num_bytes_of_data_type,
)
from dygrad.inference._places import PlaceType as PlaceType
from dygrad.inference._predictor import (
    Predictor as Predictor,
    PredictorPool as PredictorPool,
    create_predictor as create_predictor,
    get_version as get_version,
)

_lazy.finish_module(__name__)
