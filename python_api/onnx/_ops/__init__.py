"""ONNX's ops as functions of tensors, in a file for each family. Importing them fills the table."""

from dygrad.onnx._ops import (
    attention,
    control,
    detection,
    elementwise,
    indexing,
    normalization,
    quantization,
    random,
    recurrent,
    reductions,
    resampling,
    shapes,
    signals,
    windows,
)
from dygrad.onnx._ops.table import TABLE

__all__ = ["TABLE"]
