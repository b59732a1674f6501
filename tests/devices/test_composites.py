"""On the primitives alone, every op gives the right values, and copies nothing to or from the host."""

import dataclasses

import dygrad
from dygrad._variant import INFERENCE_ONLY
from dygrad.kernels.core.dtype import float32
from tests.ops import harness

# One makes its table of positions with NumPy, and the others must read whether to raise.
TRANSFERS = {"resample": {"upload"}}
TRANSFERS |= {name: {"download"} for name in ("vet", "path_sum", "path_sum_grad", "viterbi")}
# Each box waits for those before it, so the host does these.
TRANSFERS |= {name: {"upload", "download"} for name in ("unsuppressed", "score_decays")}


def has_composite(case):
    return case.is_op and case.function.composite is not None


@harness.for_each_case(has_composite)
def test_forward_and_backward_stay_on_the_device(case, calls):
    def watched(*args, **kwargs):
        leaves = [x for x in harness.tensors_in([args, kwargs]) if x.dtype is float32]
        differentiates = not INFERENCE_ONLY and case.order and case.function.outputs and call.sample.gradient
        calls.clear()
        result = case.function(*args, **kwargs)
        if differentiates:
            for leaf in leaves:
                leaf.stop_gradient = False
            if outputs := [
                y for y in harness.tensors_in(case.function(*args, **kwargs)) if not y.stop_gradient
            ]:
                dygrad.grad(outputs, leaves, allow_unused=True)
        assert {kind for kind in ("upload", "download") if calls[kind]} == TRANSFERS.get(case.name, set())
        return result

    narrowed = dataclasses.replace(case, dtypes=[float32] if float32 in case.dtypes else case.dtypes[:1])
    for call in harness.calls(narrowed, "numpy"):
        with call.labelled():
            call.check_values(watched)
