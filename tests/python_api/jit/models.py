"""What the tests of saved programs share."""

import numpy as np

import dygrad
from dygrad import inference
from dygrad.kernels.graph.structure import flattened
from dygrad.static import InputSpec


def tensors_of(result):
    return [leaf for _, leaf in flattened(result) if isinstance(leaf, dygrad.Tensor)]


def assert_same(got, expected, tolerance=1e-4):
    for one, other in zip(got, expected, strict=True):
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        one, other = (np.asarray(tensor).astype("complex128") for tensor in (one, other))
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance)


def predictor_of(path, optimizes=True):
    config = inference.Config(path)
    config.switch_ir_optim(optimizes)
    return inference.create_predictor(config)


def check_saved(model, input_spec, path, *calls):
    """Save the model; then the loaded layer and both predictors must do what it does on each call."""
    dygrad.jit.save(model, path, input_spec)
    loaded, predictors = dygrad.jit.load(path), [predictor_of(path, choice) for choice in (True, False)]
    if isinstance(model, dygrad.nn.Layer):
        model.eval()
    for inputs in calls:
        with dygrad.no_grad():
            expected = tensors_of(model(*[x.clone() for x in inputs]))
        assert_same(tensors_of(loaded(*inputs)), expected)
        for predictor in predictors:
            assert_same(predictor.run(inputs), expected)
    return loaded


def noise(*shapes):
    """A call with one random input, for each shape."""
    return [[dygrad.randn(shape)] for shape in shapes]


SEQUENCES = [InputSpec([None, None, 4])]
SEQUENCE_CALLS = noise((1, 1, 4), (1, 6, 4), (3, 1, 4), (4, 4, 4), (2, 5, 4), (9, 41, 4))
