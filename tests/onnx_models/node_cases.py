"""The onnx package's own test cases for single nodes."""

import warnings

import numpy as np
import onnx
from onnx import numpy_helper

from dygrad.onnx._ops import TABLE


def collect():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some cases overflow on purpose
        return collect_testcases()


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def _shape_operands(nodes, outputs=()):
    """The names whose values fix a shape, in these nodes or through them."""
    needed = set(outputs)
    for node in reversed(nodes):
        entry = TABLE.get(node.op_type)
        for attribute in node.attribute:
            results = [port.name for port in attribute.g.output if needed.intersection(node.output)]
            needed |= _shape_operands(attribute.g.node, results)
        for position, name in enumerate(node.input):
            parameter = entry and entry.inputs and entry.input(position)
            if parameter and parameter.kind == "described":
                continue
            if (parameter and parameter.fixes_shape) or needed.intersection(node.output):
                needed.add(name)
    return needed


# Operands that fix a shape inside the body by which ONNX defines the op.
_INSIDE_BODIES = {"BlackmanWindow": 0, "CenterCropPad": 1, "HammingWindow": 0, "HannWindow": 0, "Unpack": 1}


def prepared(case):
    """The model, with initializers for the inputs that fix a shape; and its other inputs."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    ((values, _),), nodes = case.data_sets, model.graph.node
    fixed = _shape_operands(nodes) | {
        n.input[_INSIDE_BODIES[n.op_type]] for n in nodes if n.op_type in _INSIDE_BODIES
    }
    feeds = []
    for port, value in zip(model.graph.input, values, strict=True):
        if port.name in fixed and port.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(as_array(value), port.name))
        else:
            feeds.append(value)
    return model, feeds


def check_outputs(case, outputs):
    ((_, expected),) = case.data_sets
    for got, wanted in zip(outputs, map(as_array, expected), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(got, wanted)
        else:
            # As in the package's own runner, bfloat16 may be two steps off.
            rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(got.astype(complex), wanted.astype(complex), rtol, case.atol)
