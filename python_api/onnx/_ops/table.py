"""The table of ONNX's ops.

An attribute annotated `DType` is ONNX's number for one. If a function asks for them, `version` is that of the
op's definition, and `outputs` their number.
"""

import operator

from dygrad._capture import known
from dygrad._capture.table import (
    Body as Body,
    Metadata as Metadata,
    Number as Number,
    Numbers as Numbers,
    Static as Static,
    Table,
    Unconverted as Unconverted,
)

# Every op is supported as it is defined in this opset, and in those up to NEWEST_OPSET.
OLDEST_OPSET = 7

TABLE = Table()
maps = TABLE.maps

SIZE_RULES: dict[str, known.SizeRule] = {
    "Add": known.arithmetic(operator.add),
    "Sub": known.arithmetic(operator.sub),
    "Mul": known.arithmetic(operator.mul),
    "Equal": known.equal_to_negative,
    "Concat": known.moving(slice(None)),
    "Where": known.moving(slice(1, None)),
    **dict.fromkeys(
        ("Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"),
        known.moving(slice(1)),
    ),
    "Cast": known.moving(slice(1)),
}
