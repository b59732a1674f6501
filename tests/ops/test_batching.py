"""vmap of every op in the table, against a loop over the examples."""

import re
from functools import partial
from pathlib import Path

import pytest

import dygrad
from dygrad.kernels.core.dtype import bfloat16, float16, float32, int32
from dygrad.kernels.dispatch.general import General
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops.attention import attention
from tests.batches import as_function_of_tensors, check_batching, small_calls, subsets
from tests.ops.harness import calls, for_each_case

pytestmark = pytest.mark.training


def takes_tensors(case):
    return case.is_op and bool(case.function.inputs and case.function.outputs)


def run(call, arguments):
    op, args = call.case.function, arguments[0]
    if op.name == "attention_grad":  # Its out, peak and total must follow from the other inputs.
        args = (*args[:5], *attention(*args[1:5], *args[9:]), *args[8:])
    return call.determined(op(*args))


@pytest.fixture
def cpu(device):
    if device != "cpu":
        pytest.skip("the rules are the same on every device, and one test of them runs on each")
    return device


def flat_call(call):
    return as_function_of_tensors(partial(run, call), call.tensors())


@for_each_case(takes_tensors)
def test_vmap_matches_a_loop(case, device):
    for number, call in enumerate(small_calls(case, device)):
        with call.labelled():
            function, tensors = flat_call(call)
            has_gradient = case.order > 0 and call.sample.gradient and not case.function.constant
            for chosen in subsets(len(tensors)):
                for size in (3, 1, 0) if number < 3 else (3,):
                    check_batching(
                        function, tensors, chosen, size, range(len(tensors) if has_gradient else 0)
                    )


@for_each_case(takes_tensors)
def test_vmap_in_narrow_dtypes(case, cpu):
    for dtype in float32, float16, bfloat16, int32:
        for call in list(calls(case, cpu, dtypes=[dtype]))[:2]:
            with call.labelled():
                function, tensors = flat_call(call)
                for chosen in subsets(len(tensors)):
                    check_batching(function, tensors, chosen, 2)


@for_each_case(takes_tensors)
def test_vmap_within_vmap(case, cpu):
    """The inner one maps over one input and the outer one over the others, or both over the only one."""
    for call in small_calls(case, cpu)[:3]:
        with call.labelled():
            function, tensors = flat_call(call)
            for inner, x in enumerate(tensors):
                in_dims = tuple(0 if i == inner else None for i in range(len(tensors)))
                given = [*tensors[:inner], dygrad.stack([x, x]), *tensors[inner + 1 :]]
                outer = [i for i in range(len(tensors)) if i != inner] or [inner]
                check_batching(dygrad.func.vmap(function, in_dims), given, outer, 3)


def test_the_docs_list_the_ops_that_loop():
    from dygrad.eager.transforms.batching import in_a_loop, rule_for
    from dygrad.eager.transforms.batching_rules import drawing_by_rejection

    looping = {
        name
        for name, op in OPS.items()
        if isinstance(op, General)
        and op.inputs
        and (rule_for(op) in (drawing_by_rejection, in_a_loop) or not (rule_for(op) or op.composite))
    }
    paragraphs = (Path(__file__).parents[2] / "docs/guide/transforms.md").read_text().split("\n\n")
    (listing,) = [text for text in paragraphs if "loop over the batch" in text]
    assert set(re.findall(r"`(\w+)`", listing)) & set(OPS) == looping
