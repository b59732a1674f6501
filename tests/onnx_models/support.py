import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import dygrad
import dygrad.onnx


def parsed(text, opset=18, **initializers):
    """A model from ONNX's text form."""
    ir_version = max(onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)]), 8)
    model = onnx.parser.parse_model(
        f'<ir_version: {ir_version}, opset_import: ["": {opset}, "own": 1]> {text}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), n) for n, x in initializers.items())
    return model


def predictor_of(path):
    """A function from arrays to arrays."""
    predictor = dygrad.inference.create_predictor(dygrad.inference.Config(str(path)))
    return lambda *arrays: [out.numpy() for out in predictor.run([dygrad.to_tensor(x) for x in arrays])]


def converted(model, folder, **options):
    onnx.save(model, folder / "model.onnx")
    return predictor_of(dygrad.onnx.convert(folder / "model.onnx", folder / "model", **options))


def runtime_of(model):
    """ONNX Runtime on a model or its file, as a function from arrays to arrays."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options)
    names = [port.name for port in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def assert_same(got, expected, tolerance=1e-4):
    for one, other in zip(got, expected, strict=True):
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance)
