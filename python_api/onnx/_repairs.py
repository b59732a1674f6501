"""Undoes what an exporter got wrong, where the nodes leave no doubt about the source."""

from collections.abc import Sequence

from dygrad._capture.evaluator import Node
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import math as ops
from dygrad.kernels.ops.logic import bitwise_and, where
from dygrad.onnx._ops import TABLE


def _angle_of_slope(y: Tensor, x: Tensor) -> Tensor:
    return ops.atan(y / where(bitwise_and(y == 0, x == 0), 1, x))


def repaired(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """PyTorch writes atan2(y, x) as Where(Less(x, 0), ..., Atan(Div(y, x))), which is NaN at (0, 0).

    It should be 0. The phase of a spectrum meets that point wherever a transform has no rounding error.
    """
    makers, mended = {name: node for node in nodes for name in node.outputs}, dict[tuple[str, ...], Node]()

    def inputs(name: str, op_type: str) -> tuple[str, ...]:
        return makers[name].inputs if name in makers and makers[name].entry is TABLE[op_type] else ("", "")

    for node in nodes:
        if node.entry is TABLE["Where"]:
            condition, _, angle = node.inputs
            y, x = inputs(inputs(angle, "Atan")[0], "Div")
            if x and x == inputs(condition, "Less")[0]:
                entry = TABLE["Atan"]._replace(function=_angle_of_slope)
                mended[(angle,)] = makers[angle]._replace(inputs=(y, x), entry=entry, check=None)
    return tuple(mended.get(node.outputs, node) for node in nodes)
