"""The op sweep leaves no op out, and its verdicts are right. Nothing here is timed."""

from argparse import Namespace

import numpy as np
import pytest

import dygrad
from benchmarks import ops
from benchmarks.calls import Entry, Input, found_in, plain, steps
from benchmarks.growth import ELEMENTS, find_growth, grown
from dygrad.kernels.core.modes import add_observer, remove_observer
from dygrad.kernels.dispatch.op import OPS

pytestmark = pytest.mark.training


def ops_reached(entry):
    """Those that the entry's largest call runs on a thousand elements or more."""

    def note(op, args, proceed):
        result = proceed(op, args)
        if sum(tensor.size for tensor in found_in([args, result], dygrad.Tensor)) >= 1000:
            reached.add(op.name)
        return result

    growth, reached = entry.grows and find_growth(entry), set()
    for _, step in steps(dygrad, entry, grown(entry.inputs(), growth) if growth else entry.inputs()):
        add_observer(note)
        try:
            step()
        finally:
            remove_observer(note)
    return reached


def test_every_op_is_timed_small_and_large():
    entries, missing = ops.load(), set(OPS)
    for op in OPS:
        if op in missing and f"op.{op}" in entries:
            missing -= ops_reached(entries[f"op.{op}"])
    for entry in entries.values():
        if missing:
            missing -= ops_reached(entry)
    assert missing == set()


def test_a_sample_grows_only_where_the_call_allows():
    rows = Input(np.arange(6.0).reshape(2, 3) + 0.5, "float32", True), Input(np.array([0, 1]), "int64", False)
    entry = Entry(plain(lambda p, x, i: x[i].reshape([-1, 3]) + p.ones([len(i), 3])), lambda: rows, True)
    x, index = grown(rows, find_growth(entry))
    assert x.array.shape == (1024, 3)
    assert index.array.tolist() == list(range(1024))
    (square,) = grown(rows[:1], find_growth(Entry(plain(lambda p, x: x.exp()), lambda: rows[:1], True)))
    assert square.array.size == pytest.approx(ELEMENTS, rel=0.1)


@pytest.mark.parametrize(
    ("small", "large", "each", "passes"),
    [(1, 1, 2, True), (1, 1, 2.1, False), (1, 1.1, 0, False), (5, 5, 2, True)],
    ids=["agrees", "too slow", "differs when large", "another function"],
)
def test_the_verdict(small, large, each, passes):
    def rows(small, large, time):
        values = {("f", "small"): small, ("f", "large"): large, ("g", "given"): 1}
        return {(*key, "forward"): {"sample": [[value]], "time": time} for key, value in values.items()}

    plans = {name: {"tolerance": 2e-3} for name in "fg"}
    found = {"dygrad": rows(1, 1, 1.0), "peer": rows(small, large, 2.0)}
    assert ops.report(found, plans, Namespace(worst=1, at_least=0, each=each)) == passes
