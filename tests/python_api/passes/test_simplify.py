import gc
import itertools
import sys

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.errors import OutOfRangeError
from dygrad.kernels.graph.passes import optimize
from dygrad.kernels.graph.program import Graph, Step, Value
from dygrad.kernels.ops.copy import clone, concat
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.math import add, exp, sin
from tests.python_api.passes.data import normal, weight

W = weight(4, 4)

CASES = {
    "constants": (lambda x: x + dygrad.exp(W + W.t()).sum(0) * dygrad.arange(4.0), ["add"]),
    "a size": (lambda x: x + dygrad.full([x.shape[0], 1, 1], 2.0), ["full", "add"]),
    "repeats": (lambda x: dygrad.sin(x + 1) * dygrad.sin(x + 1), ["add", "sin", "multiply"]),
    "signed zeros": (lambda x: 1 / (x * 0.0) > 1 / (x * -0.0), ["multiply", "divide"] * 2 + ["greater_than"]),
    "copies": (lambda x: dygrad.sin(dygrad.exp(x).clone() * 1 / 1.0), ["exp", "sin"]),
    "a real cast": (lambda x: dygrad.sin(x.astype("float16").astype("float32")), ["cast", "cast", "sin"]),
    "reshapes": (lambda x: x.reshape([-1]).reshape([-1, 2]).reshape([-1, 12]), ["reshape"]),
    "reshapes that undo": (lambda x: dygrad.sin(x.reshape([-1, 6]).reshape([-1, 3, 4])), ["sin"]),
    "transposes": (lambda x: x.transpose([1, 2, 0]).transpose([1, 0, -1]), ["transpose"]),
    "transposes that undo": (
        lambda x: dygrad.sin(x.transpose([1, 2, 0]).transpose([2, 0, 1])[:, ...]),
        ["sin"],
    ),
    "a reversal": (lambda x: dygrad.sin(x[:, ::-1]), ["subscript", "sin"]),
    "a copy to reinterpret": (
        lambda x: x.transpose([0, 2, 1]).clone().view("uint8"),
        ["transpose", "clone", "bitcast"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_what_is_left(serve, name):
    model, steps = CASES[name]
    served = serve(model, normal(2, 3, 4))
    assert served.steps == steps
    served(normal(5, 3, 4))


def test_a_reshape_between_two_unknown_sizes_stays(serve):
    served = serve(lambda x: x.reshape([x.shape[1], x.shape[0]]) + 1, normal(3, 3), free=2)
    assert served(normal(2, 5))[0].shape == (5, 2)


def test_equal_outputs_get_memory_of_their_own(serve):
    predictor = serve(lambda x: (x + 1, x + 1, x.clone(), W * 2), normal(2, 4)).predictors[0]
    x = dygrad.zeros([2, 4])
    first, second, copy, constant = predictor.run([x])
    for tensor in first, copy, constant:
        tensor.fill_(7)
    assert (second == 1).all() and (x == 0).all() and (predictor.run([x])[3] == W * 2).all()


def test_draws_are_neither_folded_nor_merged(serve, tmp_path):
    dygrad.jit.save(
        lambda x: x + dygrad.rand([4]) - dygrad.rand([4]), str(tmp_path / "m"), [dygrad.zeros([4])]
    )
    predictor = dygrad.inference.create_predictor(dygrad.inference.Config(str(tmp_path / "m")))
    first, second = (predictor.run([dygrad.zeros([4])])[0] for _ in range(2))
    assert (first != 0).all() and (first != second).all()


def graph_of(calls, x):
    """Each call gets the output of the one before."""
    steps, value = [], x
    for op, *args in calls:
        steps.append(Step(op, (value, *args), (value := Value(x.dtype, x.shape),)))
    return Graph((x,) * (x.constant is None), tuple(steps), (value,), (), ())


def test_a_step_that_fails_on_constants_is_left_to_fail_when_it_runs():
    graph = graph_of([(take, Value.of(dygrad.to_tensor([0, 1, 2, 9])), 0)], Value.of(W))
    (step,) = optimize(graph, CPU, {}).steps
    with pytest.raises(OutOfRangeError):
        step.op(W, step.args[1].constant, 0)


def test_graphs_share_folded_constants_and_keep_no_step_on_the_way():
    graph, shared = graph_of([(exp,), (sin,), (add, 1.0)], Value.of(weight(256, 256))), {}
    gc.collect()
    before = CPU.allocator.allocated
    first, second = (optimize(graph, CPU, shared).outputs[0].constant for _ in range(2))
    assert first is second
    assert CPU.allocator.allocated - before < 1.5 * 256 * 256 * 4
    np.testing.assert_allclose(
        first.numpy(), np.sin(np.exp(graph.steps[0].args[0].constant.numpy())) + 1, 1e-5
    )


def test_a_long_graph_needs_no_deep_stack():
    x = Value(W.dtype, (None,))
    graph = graph_of([(sin,)] * 3000, x)
    assert optimize(graph._replace(outputs=graph.steps[1].outputs), CPU, {}).steps == graph.steps[:2]


def test_ops_that_skip_their_checks_still_refuse_a_bad_index(serve):
    table, norm = weight(5, 4), dygrad.nn.BatchNorm1D(3)

    def model(ids):
        x = F.group_norm(F.embedding(ids, table), 3)
        return F.softmax(x), F.log_softmax(x, 1), dygrad.index_select(x, ids[0] % 4, 2), norm(x)

    norm.eval()
    served = serve(model, np.array([[0, 4, 2]]))
    served(np.array([[1, 1, 3], [2, 0, 4]]))
    with pytest.raises(OutOfRangeError, match="index 5"):
        served(np.array([[0, 5, 2]]))


@pytest.mark.parametrize(("side", "count", "left"), [(100, 3, 0), (100_000, 1, 1), (1024, 9, 5)])
def test_folding_stops_before_the_constants_grow_large(side, count, left):
    row = Value.of(dygrad.ones([side]))
    columns = [Value.of(dygrad.ones([side, 1])) for _ in range(count)]
    steps = tuple(Step(add, (row, column), (Value(row.dtype, (side, side)),)) for column in columns)
    graph = Graph((), steps, tuple(step.outputs[0] for step in steps), (), ())
    assert len(optimize(graph, CPU, {}).steps) == left


def test_the_passes_are_linear_in_the_inputs_of_a_concat():
    def lines_run(count):
        x = Value(W.dtype, (4,))
        scaled = [Step(add, (x, float(i + 1)), (Value(x.dtype, x.shape),)) for i in range(count)]
        copies = [Step(clone, step.outputs, (Value(x.dtype, x.shape),)) for step in scaled]
        joined = Step(concat, (*[step.outputs[0] for step in copies], 0), (Value(x.dtype, (4 * count,)),))
        graph, ticks = Graph((x,), (*scaled, *copies, joined), joined.outputs, (), ((4,),)), itertools.count()

        def tick(*_):
            next(ticks)
            return tick

        previous = sys.gettrace()
        sys.settrace(tick)
        try:
            steps = optimize(graph, CPU, {}).steps
        finally:
            sys.settrace(previous)
        assert steps[-1].args[:-1] == tuple(step.outputs[0] for step in scaled)
        return next(ticks)

    assert lines_run(300) < 12 * lines_run(30)
