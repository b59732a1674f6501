"""Runs the table in dygrad and in real Paddle."""

import re
from pathlib import Path

import numpy as np
import paddle
import pytest

import dygrad
from tests.parity.table import Fixed, load

DOCS = Path(__file__).parents[2] / "docs/reference/paddle-differences.md"
# The differences where Paddle raises, by their topic in the docs.
PADDLE_ERRORS = {
    "Functions for GPUs only": (RuntimeError, "margin_cross_entropy for cpu"),
    "Parts of complex numbers": (RuntimeError, "kernel `real` is not registered"),
    "`output_padding`": (ValueError, "Output_height and padding"),
    "`padding_mode`": (TypeError, "type of padding must be int"),
    "Pooling arguments": (TypeError, "unexpected keyword argument 'dilation'"),
    "Waiting and memory figures": (TypeError, "device should be gpu"),
    "A place with no device": (ValueError, "use wrong place"),
    "`pad`": (ValueError, "Size of paddings should be equal to 6"),
    "`interpolate` arguments": (ValueError, "only support 4-D"),
}


def convert(p, value, case, leaves):
    if isinstance(value, list | tuple):
        return type(value)(convert(p, item, case, leaves) for item in value)
    array = value.array if isinstance(value, Fixed) else value
    if not isinstance(array, np.ndarray):
        return value
    tensor = p.to_tensor(array.astype(case.dtype) if array.dtype == np.float64 else array)
    if case.gradient and array is value and array.dtype in (np.float64, np.complex64, np.complex128):
        tensor.stop_gradient = False
        leaves[f"gradient of input {len(leaves)}"] = tensor
    return tensor


def flatten(value, path):
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(item, f"{path}[{key}]")
    else:
        yield path, value


def plain(p, value):
    """A dtype's name, and an array that can be compared."""
    if isinstance(value, p.Tensor):
        name = str(value.dtype).removeprefix("paddle.")
        return name, (value.astype("float32") if name == "bfloat16" else value).numpy()
    return "", np.asarray(str(value) if isinstance(value, p.dtype) else value)


def gradient_of(p, tensor):
    gradient = tensor.grad
    if gradient is None:
        return plain(p, p.zeros_like(tensor))
    if p is paddle and gradient.is_selected_rows():
        dense = np.zeros(tensor.shape, gradient.numpy().dtype)
        np.add.at(dense, gradient.rows(), gradient.numpy())
        return dense.dtype.name, dense
    return plain(p, gradient.to_dense() if gradient.is_selected_rows() else gradient)


def build_layer(p, case, found):
    with p.utils.unique_name.guard():
        layer = case.function(p)
    layer.train() if case.training else layer.eval()
    rng = np.random.default_rng(1)
    found["state_dict keys"] = "", np.array(sorted(layer.state_dict()))
    for key, tensor in sorted(layer.state_dict().items()):
        name, initial = plain(p, tensor)
        is_constant = initial.size > 1 and np.all(initial == initial.flat[0])
        found[f"start of {key}"] = name, initial if is_constant else np.array(initial.shape)
        found[f"stop_gradient of {key}"] = "", np.array(tensor.stop_gradient)
        if initial.dtype.kind == "f":
            low = 0.5 if "variance" in key else -0.5
            tensor.set_value(rng.uniform(low, low + 1, initial.shape).astype(initial.dtype))
    found["parameter names"] = "", np.array(sorted(parameter.name for parameter in layer.parameters()))
    return layer


def observe(p, case):
    """Everything about one case that must agree, by name."""
    found, leaves = {}, {}
    inputs = convert(p, case.inputs, case, leaves)
    if case.is_layer:
        layer = build_layer(p, case, found)
        result = case.call(layer, *inputs) if case.call else layer(*inputs)
        if case.gradient:
            leaves |= {f"gradient of {key}": value for key, value in layer.named_parameters()}
    else:
        result = case.function(p, *inputs)
    outputs = dict(flatten(result, "result"))
    found |= {path: plain(p, value) for path, value in outputs.items()}
    roots = [value for value in outputs.values() if isinstance(value, p.Tensor) and not value.stop_gradient]
    roots = [root for root in roots if root.is_floating_point() or root.is_complex()]
    if leaves and roots:
        rng = np.random.default_rng(2)
        # One loss, since Paddle does not take a root twice.
        terms = [root * p.to_tensor(rng.standard_normal(root.shape)).astype(root.dtype) for root in roots]
        sum(
            (term.real() + term.imag() / 2 if term.is_complex() else term).sum().astype("float64")
            for term in terms
        ).backward()
    found |= {path: gradient_of(p, tensor) for path, tensor in leaves.items()}
    if case.is_layer:
        found |= {f"{key} afterwards": plain(p, value) for key, value in layer.state_dict().items()}
    return found


def assert_same(ours, theirs, tolerance):
    assert sorted(ours) == sorted(theirs)
    for path, (dtype, expected) in theirs.items():
        assert (ours[path][0], ours[path][1].shape) == (dtype, expected.shape), path
        if expected.dtype.kind in "fc":
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0.1)
            np.testing.assert_allclose(ours[path][1], expected, rtol=0, atol=tolerance * scale, err_msg=path)
        else:
            np.testing.assert_array_equal(ours[path][1], expected, err_msg=path)


@pytest.mark.parametrize("case", load(), ids=lambda case: case.name)
def test_parity(case):
    ours = observe(dygrad, case)
    if case.differs is None:
        assert_same(ours, observe(paddle, case), case.tolerance)
        return
    assert re.search(rf"^\| {re.escape(case.differs)} \|", DOCS.read_text(), re.M), f"not in {DOCS.name}"
    kind, words = PADDLE_ERRORS.get(case.differs, ((), ""))
    try:
        theirs = observe(paddle, case)
    except kind as error:
        assert re.search(words, str(error))
        return
    with pytest.raises(AssertionError):  # or Paddle agrees, and this is no difference
        assert_same(ours, theirs, case.tolerance)
