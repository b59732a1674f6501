"""Paddle's ops, in dygrad's public functions. Importing a family enters it in the table."""

from dygrad._paddle_programs.ops import (
    control,
    creation,
    layers,
    losses,
    maths,
    quantized,
    rare,
    shapes,
    windows,
)
from dygrad._paddle_programs.ops.table import SIZE_RULES as SIZE_RULES, TABLE as TABLE
