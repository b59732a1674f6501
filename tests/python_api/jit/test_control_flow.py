"""Branches, loops and shapes that depend on values: eagerly, saved, loaded, and saved again."""

import json
import os
import signal
import threading

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import dygrad
from dygrad import inference, nn
from dygrad.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.jit import _file
from dygrad.kernels.core.modes import add_observer, remove_observer
from dygrad.kernels.graph import passes
from dygrad.static import InputSpec
from dygrad.static.nn import case, cond, switch_case, while_loop

SPEC = [InputSpec([None, 4], "float32", "x"), InputSpec([], "int64", "n")]
WEIGHT = np.random.default_rng(0).standard_normal((4, 4)).astype(np.float32) / 2


def inputs():
    random = np.random.default_rng(1)
    for rows, n in [(3, 2), (1, 0), (6, 5), (6, 1), (40, 3), (2, 7), (3, 0)]:
        for shift in (-2, 0, 2):
            yield (random.standard_normal((rows, 4)) + shift).astype(np.float32), np.array(n)


def powers(x, n):
    weight = dygrad.to_tensor(WEIGHT)
    return while_loop(lambda i, x, w: i < n, lambda i, x, w: (i + 1, (x @ w).tanh(), w), [0, x, weight])[1]


def growing(x, n):
    def body(i, rows):
        return i + 1, dygrad.concat([rows, rows[-1:] + rows[::2].shape[0]])

    return while_loop(lambda i, _: i < n, body, [0, x])[1] * 2


def growing_by_hand(x, n):
    for _ in range(n):
        x = np.concatenate([x, x[-1:] + len(x[::2])])
    return x * 2


def over_rows(x, n):
    def body(i, total, sums):
        return i + 1, total + x[i], dygrad.concat([sums, (total + x[i])[None]])

    start = [0, dygrad.zeros([4]), dygrad.zeros([0, 4])]
    return while_loop(lambda i, *_: i < x.shape[0], body, start)[2] - x


def filling(x, n):
    def body(i, state):
        state["rows"][i % x.shape[0]] = cond(i % 2 == 0, lambda: x[0] * 2, lambda: -x[0])
        return i + 1, state

    return while_loop(lambda i, _: i < n, body, [0, {"rows": x, "name": "kept"}])[1]["rows"] + x


def filling_by_hand(x, n):
    rows = x.copy()
    for i in range(n):
        rows[i % len(x)] = -x[0] if i % 2 else x[0] * 2
    return rows + x


def nested_loops(x, n):
    def outer(i, y):
        return i + 1, while_loop(lambda j, _: j < i, lambda j, y: (j + 1, y + 1), [0, y])[1]

    return while_loop(lambda i, _: i < n, outer, [0, x])[1]


def by_sizes_inside(x, n):
    return cond(n > 1, lambda: x * 2 if x.shape[0] > 5 else x * 3, lambda: x)


def one_result_twice(x, n):
    def body(i, a, b):
        total = a.add_(1) + b
        return i + 1, total, total

    whole, row = cond(n > 1, lambda: (y := x + 1, y[0]), lambda: (x + 1, x[0] + 1))
    return while_loop(lambda i, *_: i < n, body, [0, whole.subtract_(1), x])[2] + row


def repeated(function, x, n):
    return x if n == 0 else repeated(function, function(x), n - 1)


# Each function, and the same in NumPy.
MODELS = {
    "branch": (
        lambda x, n: cond(x.sum() > 0, lambda: x.exp(), lambda: x * n),
        lambda x, n: np.exp(x) if x.sum() > 0 else x * n,
    ),
    "branches of two shapes": (
        lambda x, n: cond(n > 2, lambda: x[:, :2], lambda: x[:1]).flatten() + 1,
        lambda x, n: (x[:, :2] if n > 2 else x[:1]).flatten() + 1,
    ),
    "a branch that would fail": (
        lambda x, n: cond(
            n > 1, lambda: x[0] * (6 // (n - 1)) + x[0][(n - 2) % 4 - 5 * (n < 2)], lambda: x[0]
        ),
        lambda x, n: x[0] * (6 // (n - 1)) + x[0][(n - 2) % 4] if n > 1 else x[0],
    ),
    "sizes inside a branch": (by_sizes_inside, lambda x, n: x * (1 if n <= 1 else 2 if len(x) > 5 else 3)),
    "case": (
        lambda x, n: case(
            [(n > 4, lambda: x + 1), (n > 2, lambda: x + 2), (n > 3, lambda: x), (n > 0, lambda: -x)]
        ),
        lambda x, n: x + 1 if n > 4 else x + 2 if n > 2 else -x,
    ),
    "switch_case": (
        lambda x, n: switch_case(n, {key: lambda key=key: x + key for key in range(1, 80, 2)}, lambda: -x),
        lambda x, n: x + n if n % 2 else -x,
    ),
    "loop": (powers, lambda x, n: repeated(lambda x: np.tanh(x @ WEIGHT), x, n)),
    "growing state": (growing, growing_by_hand),
    "loop over rows": (over_rows, lambda x, n: x.cumsum(0) - x),
    "writes to the state": (filling, filling_by_hand),
    "nested loops": (nested_loops, lambda x, n: x + n * (n - 1) // 2),
    "one result twice": (one_result_twice, lambda x, n: repeated(lambda y: 2 * y + 1, x, n) + x[0] + 1),
    "mask": (lambda x, n: x[x > 1] * x[x > 1], lambda x, n: x[x > 1] ** 2),
    "the first few": (
        lambda x, n: (y := x.tile([9, 1]))[y > 0][:7] * 2,
        lambda x, n: (y := np.tile(x, [9, 1]))[y > 0][:7] * 2,
    ),
    "nonzero": (lambda x, n: dygrad.nonzero(x < 0)[::2], lambda x, n: np.argwhere(x < 0)[::2]),
    "repeats": (
        lambda x, n: x.repeat_interleave(2 * (x[:, 0] > 0).astype("int64"), 0),
        lambda x, n: x.repeat(2 * (x[:, 0] > 0), 0),
    ),
    "ranges": (
        lambda x, n: dygrad.concat([dygrad.arange(n), dygrad.arange(1, n + 1, 2)]),
        lambda x, n: np.concatenate([np.arange(n), np.arange(1, n + 1, 2)]),
    ),
    "mask of lengths": (
        lambda x, n: nn.functional.sequence_mask(dygrad.stack([n, n // 2])),
        lambda x, n: np.arange(n) < [[n], [n // 2]],
    ),
    "padding": (
        lambda x, n: nn.functional.pad(x, [0, 0, 0, n]),
        lambda x, n: np.pad(x, [(0, 0), (0, n)]),
    ),
    "slice": (lambda x, n: x[:n].reshape([-1]), lambda x, n: x[:n].reshape(-1)),
    "branch on a count": (
        lambda x, n: cond(dygrad.shape(y := x[x > 2])[0] > 0, lambda: y.max(), lambda: x.min()),
        lambda x, n: x.max() if x.max() > 2 else x.min(),
    ),
}


def predictor_of(path):
    return inference.create_predictor(inference.Config(str(path)))


@pytest.mark.parametrize("name", MODELS)
def test_every_way_to_run_it_agrees_with_numpy(name, tmp_path):
    function, reference = MODELS[name]
    dygrad.jit.save(function, tmp_path / "model", SPEC)
    loaded = dygrad.jit.load(tmp_path / "model")
    dygrad.jit.save(loaded, tmp_path / "again", SPEC)
    predictors = predictor_of(tmp_path / "model"), predictor_of(tmp_path / "again")
    for x, n in inputs():
        tensors, expected = (dygrad.to_tensor(x), dygrad.to_tensor(n)), reference(x, int(n))
        for got in (function(*tensors), loaded(*tensors), *[each.run(tensors)[0] for each in predictors]):
            assert got.shape == list(expected.shape)
            np.testing.assert_allclose(got.numpy(), expected, rtol=1e-5, atol=1e-5)
        np.testing.assert_array_equal(tensors[0].numpy(), x)


class Refining(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def step(self, i, x):
        return i + 1, cond(x.mean() > 0, lambda: self.first(x).tanh(), lambda: self.second(x) + x.detach())

    def forward(self, x, n):
        return while_loop(lambda i, _: i < n, self.step, [0, x])[1]

    def by_hand(self, x, n):
        for _ in range(int(n)):
            x = self.first(x).tanh() if x.mean() > 0 else self.second(x) + x.detach()
        return x


@pytest.mark.training
def test_gradients_are_those_of_the_path_taken(tmp_path):
    dygrad.seed(0)
    layer = Refining()
    dygrad.jit.save(layer, tmp_path / "model", SPEC)
    loaded = dygrad.jit.load(tmp_path / "model")

    def gradients(function, owner, x, n):
        x, weights = dygrad.to_tensor(x, stop_gradient=False), dict(owner.named_parameters())
        sources = [x, *[weights[name] for name in sorted(weights)]]
        found = dygrad.grad(function(x, dygrad.to_tensor(n)).square().sum(), sources, allow_unused=True)
        return [np.zeros(of.shape) if each is None else each.numpy() for each, of in zip(found, sources)]

    for x, n in inputs():
        expected = gradients(layer.by_hand, layer, x, n)
        for model in (layer, loaded):
            for got, wanted in zip(gradients(model, model, x, n), expected, strict=True):
                np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


def test_the_passes_pack_the_weights_of_inner_graphs(tmp_path, monkeypatch):
    ops, optimize = [], passes.optimize

    def noting(*args, **options):
        graph = optimize(*args, **options)
        ops.extend(step.op.name for step in graph.steps)
        return graph

    monkeypatch.setattr(passes, "optimize", noting)
    dygrad.jit.save(powers, tmp_path / "model", SPEC)
    predictor_of(tmp_path / "model").run(next(inputs()))
    assert "packed_linear" in ops and "matmul" not in ops


def test_each_iteration_draws_anew(tmp_path):
    def draws(x, n):
        body = lambda i, rows: (i + 1, dygrad.concat([rows, dygrad.rand([1, 4])]))  # noqa: E731
        return while_loop(lambda i, _: i < n, body, [0, x[:0]])[1]

    dygrad.jit.save(draws, tmp_path / "model", SPEC)
    (rows,) = predictor_of(tmp_path / "model").run([np.ones((1, 4), np.float32), np.array(5)])
    assert len(np.unique(rows.numpy())) == 20


def test_ctrl_c_stops_an_endless_loop(tmp_path):
    endless = lambda x, n: while_loop(lambda x: n < 9, lambda x: -x, [x])  # noqa: E731
    dygrad.jit.save(endless, tmp_path / "model", SPEC)
    predictor, (x, n) = predictor_of(tmp_path / "model"), next(inputs())
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            predictor.run([x, n])
    finally:
        signal.signal(signal.SIGINT, previous)
    np.testing.assert_array_equal(predictor.run([x, np.array(9)])[0].numpy(), x)


def leaks(x, n):
    found = {}
    cond(n > 0, lambda: found.update(y=x + 1), lambda: found.update(y=x - 1))
    return found["y"]


def writes_outside(x, n):
    y = x + 1
    cond(n > 0, lambda: y.scale_(2), lambda: y)
    return y


def counts_in_python(x, n):
    calls = []
    body = lambda i, x: (i + 1, x + len(calls.append(0) or calls))  # noqa: E731
    return while_loop(lambda i, _: i < 3, body, [0, x])[1]


def looping(body):
    return lambda x, n: while_loop(lambda i, _: i < n, lambda i, x: (i + 1, body(x)), [0, x])


def nested(x, n, depth=40):
    return cond(n > depth, lambda: x, lambda: nested(x, n, depth - 1)) if depth else -x


REFUSED = {
    "was not returned": leaks,
    "from outside": writes_outside,
    "changes calls in Python": counts_in_python,
    "float32 with 2 axes, or else float32 with 1": lambda x, n: cond(n > 0, lambda: x, lambda: x[0]),
    "unlike things": lambda x, n: cond(n > 0, lambda: (x, x), lambda: x),
    "goes from float32 with 2 axes to float64": looping(lambda x: x.astype("float64")),
    "branches on a size": looping(lambda x: dygrad.concat([x, x], 1) if x.shape[1] < 9 else x),
    "nested over 32 deep": nested,
}


@pytest.mark.parametrize("says", REFUSED)
def test_what_a_step_cannot_hold_is_refused(says, tmp_path):
    with pytest.raises(UnimplementedError, match=says):
        dygrad.jit.save(REFUSED[says], tmp_path / "model", SPEC)


def test_bad_arguments():
    x, nothing = dygrad.ones([2]), lambda: None
    for kind, says, call in [
        (InvalidArgumentError, "pred must have one element", lambda: cond(x, nothing)),
        (InvalidTypeError, "false_fn must be a function", lambda: cond(True, nothing, x)),
        (InvalidTypeError, "list of pairs", lambda: case([nothing])),
        (InvalidArgumentError, "must not be empty", lambda: case([])),
        (InvalidTypeError, "one integer", lambda: switch_case(x[0], [nothing])),
        (InvalidArgumentError, "must differ", lambda: switch_case(x.argmax(), [(1, nothing)] * 2)),
        (InvalidTypeError, "list or a tuple", lambda: while_loop(nothing, nothing, x)),
        (
            InvalidArgumentError,
            "must return 1 values",
            lambda: while_loop(lambda x: x[0], lambda x: (x, x), [x]),
        ),
    ]:
        with pytest.raises(kind, match=says):
            call()


def rewritten(path, change):
    with safetensors.safe_open(path, "numpy") as file:
        metadata, arrays = file.metadata(), safetensors.numpy.load_file(path)
    data = json.loads(metadata["program"])
    change(next(step for step in data["graphs"][0]["steps"] if step[0] in ("branch", "loop")))
    text = json.dumps(data)
    metadata |= {"program": text, "checksum": _file._checksum(text, arrays)}
    safetensors.numpy.save_file(arrays, path, metadata)
    return metadata


def nest_deeper(step):
    for _ in range(40):
        body = json.loads(json.dumps(step[1][-2]["graph"]))
        operands = [{"value": 0}, *[{"value": i} for i in range(len(body["inputs"]))]]
        step[1][-2]["graph"]["steps"] = [["loop", [*operands, {"graph": body}, step[1][-1]], step[2]]]


DAMAGE = {
    "nested too deep": nest_deeper,
    "carries more": lambda step: step[1].__setitem__(-1, 9),
    "other inputs or outputs": lambda step: step[1].pop(1),
    "other arguments": lambda step: step[1].__setitem__(0, True),
    "does not exist yet": lambda step: step[1][-2]["graph"]["outputs"].append({"value": 99}),
    "the program states": lambda step: step[1][-2]["graph"]["steps"][0][2][0][1].append(3),
}


@pytest.mark.parametrize("says", DAMAGE)
def test_a_damaged_inner_graph_is_refused(says, tmp_path):
    dygrad.jit.save(powers, tmp_path / "model", SPEC)
    rewritten(tmp_path / "model.dygrad", DAMAGE[says])
    with pytest.raises(InvalidArgumentError, match=f"damaged.*{says}"):
        dygrad.jit.load(tmp_path / "model")


@pytest.mark.parametrize("use", [lambda y: y + 1, lambda y: dygrad.ones([y.shape[1]])])
def test_a_result_is_checked_before_its_data_or_its_sizes_are_used(use, tmp_path):
    dygrad.jit.save(lambda x, n: use(powers(x, n)), tmp_path / "model", SPEC)
    rewritten(tmp_path / "model.dygrad", lambda step: step[2][1][1].__setitem__(1, 5))
    with pytest.raises(InvalidArgumentError, match=r"saved with \[None, 5\] for \[3, 4\]"):
        predictor_of(tmp_path / "model").run(next(inputs()))


def test_what_no_iteration_changes_is_computed_once_if_at_all(tmp_path):
    def function(x, n):
        return while_loop(lambda i, _: i < n, lambda i, y: (i + 1, y + x.exp()[:1]), [0, x])[1]

    def noting(op, args, proceed):
        ops.append(op.name)
        return proceed(op, args)

    dygrad.jit.save(function, tmp_path / "model", SPEC)
    predictor, x = predictor_of(tmp_path / "model"), np.ones((2, 4), np.float32)
    predictor.run([x, np.array(1)])
    for n in (0, 5):
        ops = []
        add_observer(noting)
        try:
            (y,) = predictor.run([x, np.array(n)])
        finally:
            remove_observer(noting)
        assert ops.count("exp") == bool(n) and np.allclose(y.numpy(), 1 + n * np.e)


@pytest.mark.parametrize(("name", "version"), [("", "1"), ("branch", "2"), ("mask", "2"), ("slice", "2")])
def test_a_file_has_the_oldest_version_that_holds_it(name, version, tmp_path):
    dygrad.jit.save(MODELS[name][0] if name else lambda x, n: x * n, tmp_path / "model", SPEC)
    with safetensors.safe_open(tmp_path / "model.dygrad", "numpy") as file:
        assert file.metadata()["version"] == version


def write_to_the_row(x, n):
    x = x * 1
    x[n][0] = 7
    return x


def write_under_the_row(x, n):
    x = x * 1
    row = x[n]
    x[0] = 7
    return row


@pytest.mark.parametrize("function", [write_to_the_row, write_under_the_row])
def test_a_row_that_data_picks_cannot_part_from_its_tensor(function, tmp_path):
    with pytest.raises(UnimplementedError, match="x\\[i, j\\] = value"):
        dygrad.jit.save(function, tmp_path / "model", SPEC)


def counting_in_a_loop(x, n):
    count = 0

    def body(i, x):
        nonlocal count
        count += 1
        return i + 1, x + count

    return while_loop(lambda i, _: i < n, body, [0, x])[1]


def noting_in_a_branch(x, n):
    notes = []
    return cond(n > 5, lambda: x, lambda: notes.append(1) or -x) * len(notes)


@pytest.mark.parametrize(("function", "name"), [(counting_in_a_loop, "count"), (noting_in_a_branch, "notes")])
def test_a_branch_or_a_loop_cannot_change_python_state(function, name, tmp_path):
    with pytest.raises(UnimplementedError, match=f"changes {name} in Python"):
        dygrad.jit.save(function, tmp_path / "model", SPEC)
