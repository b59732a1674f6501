"""The onnx package's node tests, each converted, loaded and run. `-s` shows the counts."""

import collections
import re

import numpy as np
import pytest

from dygrad.kernels.core.errors import UnimplementedError
from dygrad.onnx._ops import TABLE
from dygrad.onnx._schemas import DTYPES, find_schema
from tests.onnx_models import node_cases
from tests.onnx_models.support import assert_same, converted, runtime_of

PARTS = 4


def _as_in_onnx_runtime(case, outputs, feeds):
    assert_same(outputs, runtime_of(case.model)(*feeds), 1e-5)


def _within_two_steps(case, outputs, feeds):
    np.testing.assert_array_max_ulp(outputs[0], case.data_sets[0][1][0], 2)


def _zeros_and_ones(case, outputs, feeds):
    (expected,), (got,) = case.data_sets[0][1], outputs
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert set(got.tolist()) <= {0, 1}


def _log_softmax_in_steps(case, outputs, feeds):
    (x,), axis = feeds, int(re.search(r"axis_(-?\d)", case.name)[1])
    shifted = x - x.max(axis, keepdims=True)
    assert_same(outputs, [shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))], 0)


def _as_in_float64(case, outputs, feeds):
    exact = np.fft.ifft(feeds[0].astype(np.float64) @ [1, 1j], axis=1)
    exact = np.stack([exact.real, exact.imag], -1)
    np.testing.assert_allclose(outputs[0], exact, 0, np.finfo(np.float32).eps * np.abs(exact).max())


# Cases whose stored result is not reached, which is checked too, with the check that they get in its place.
DIFFERING = {
    # Random, from NumPy's generator.
    r"test_bernoulli(_double)?(_expanded)?": _zeros_and_ones,
    # They spell out Log(ReduceSum(Exp(x))), which rounds to 0, and expect what LogSoftmax itself gives.
    r"test_logsoftmax_small_log_probability_\w+_axis_-?\d_expanded(_ver18)?": _log_softmax_in_steps,
    # Two of 192 results of a long chain of float16 nodes are two steps off, where one is allowed.
    r"test_attention_4d_causal_fp16_expanded": _within_two_steps,
    # The stored result has the rounding errors of NumPy's float32 FFT, such as 1.9e-7 for an exact 0.
    r"test_dft_inverse(_opset19)?": _as_in_float64,
    # It counts taps beyond the padding in the divisor. ONNX Runtime and PyTorch do not.
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": _as_in_onnx_runtime,
}
# Forms of other ops that are refused, with what the error must say.
REFUSED_FORMS = {
    r"test_bernoulli_seed(_expanded)?": "the attribute seed",
    r"test_training_dropout(_default)?(_mask)?": "training_mode is set",
    r"test_pack_\w+": "the dtype uint32",
    r"test_scan_sum": "Scan of opset 8",
}


def _entry_for(name, table):
    return next((value for pattern, value in table.items() if re.fullmatch(pattern, name)), None)


def _nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _needs_other_types(model):
    """From the model alone, so that a false refusal cannot hide among these."""
    ports = [port.type for port in (*model.graph.input, *model.graph.output)]
    codes = [each.tensor_type.elem_type for each in ports]
    for node in _nodes(model.graph):
        codes += [
            a.t.data_type if a.name == "value" else a.i
            for a in node.attribute
            if a.name == "to" or a.HasField("t")
        ]
    return any(code not in DTYPES for code in codes)


def _unmapped_ops(model):
    opsets = {each.domain: each.version for each in model.opset_import}
    for node in _nodes(model.graph):
        schema = find_schema(node.op_type, opsets[node.domain], node.domain)
        if node.op_type not in TABLE and not (schema.has_function or schema.has_context_dependent_function):
            yield node.op_type


def outcome(case, folder):
    model, feeds = node_cases.prepared(case)
    unmapped = [*_unmapped_ops(model)]
    if unmapped:
        kind, says = "refused: an op that is not mapped", f"the op [\\w.]*{unmapped[0]}"
    elif _needs_other_types(model):
        kind, says = "refused: a type that dygrad lacks", "the dtype|no tensor"
    else:
        kind, says = "refused: a form of another op", _entry_for(case.name, REFUSED_FORMS)
    if says:
        with pytest.raises(UnimplementedError, match=says):
            converted(model, folder)
        return kind
    feeds = [node_cases.as_array(value) for value in feeds]
    outputs = converted(model, folder)(*feeds)
    other_check = _entry_for(case.name, DIFFERING)
    if other_check is None:
        node_cases.check_outputs(case, outputs)
        return "passed"
    other_check(case, outputs, feeds)
    if other_check not in (_zeros_and_ones, _as_in_float64):  # These may also agree by chance.
        with pytest.raises(AssertionError):
            node_cases.check_outputs(case, outputs)
    return "differs"


@pytest.fixture(scope="module")
def cases():
    return node_cases.collect()


@pytest.mark.parametrize("part", range(PARTS))
def test_node_cases(cases, part, tmp_path):
    counts, failures = collections.Counter(), []
    for case in cases[part::PARTS]:
        try:
            counts[outcome(case, tmp_path)] += 1
        except (Exception, pytest.fail.Exception) as error:
            failures.append(f"{case.name}: {error}")
    print(dict(counts))
    assert not failures, "\n".join(failures)
    assert counts["passed"] > 0.8 * len(cases) / PARTS


def test_the_listed_exceptions_exist(cases):
    for pattern in (*DIFFERING, *REFUSED_FORMS):
        assert any(re.fullmatch(pattern, case.name) for case in cases), pattern
