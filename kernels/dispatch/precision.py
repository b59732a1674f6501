"""The dtypes that an op or a function can ask to run in under autocast."""

from enum import Enum


class Precision(Enum):
    HALF = "half"  # products: faster in a half type, and summed in float32 anyway
    FLOAT32 = "float32"
    FLOAT32_AT_O1 = "float32 at O1"  # results of a wide range; at O2, as WIDEST
    WIDEST = "widest"  # float32 if the inputs differ
    UNTOUCHED = "untouched"  # moves, makes or picks values, or has no floating-point input


HALF, FLOAT32, FLOAT32_AT_O1, WIDEST, UNTOUCHED = Precision
