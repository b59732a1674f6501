"""A model whose results depend on state is refused. One that only keeps notes is saved."""

import itertools
import random
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.errors import UnimplementedError
from dygrad.static import InputSpec
from tests.python_api.jit.models import check_saved, noise

SPEC = [InputSpec([None, 3])]


class Keeper(nn.Layer):
    def __init__(self, body):
        super().__init__()
        self.body, self.calls, self.history, self.cache = body, 0, [], {}
        self.ticks, self.last = itertools.count(), None
        self.register_buffer("steps", dygrad.zeros([]))

    def forward(self, x):
        self.calls += 1
        return self.body(self, x)


def by_history(layer, x):
    layer.history.append(1)
    return x * (2 if len(layer.history) > 500 else 1)


def by_buffer(layer, x):
    layer.steps = layer.steps + 1
    return x * (2 if layer.steps > 500 else 1)


def by_last_input(layer, x):
    previous, layer.last = x if layer.last is None else layer.last, x
    return x + previous.mean()


def beside_a_mask(layer, x):
    noisy = x + dygrad.to_tensor(np.random.gumbel(size=3).astype("float32"))
    return dygrad.where(dygrad.to_tensor([True, True, False]), noisy, dygrad.full_like(x, -1e9))


STATEFUL = {
    "a schedule": lambda layer, x: x * 0.5 ** (layer.calls // 100),
    "a warm-up": lambda layer, x: x if layer.calls < 1000 else x * 2,
    "an iterator": lambda layer, x: x * (1 + next(layer.ticks) // 100),
    "a rare draw": lambda layer, x: x * 2 if random.random() < 0.001 else x,
    "a rare draw of NumPy's": lambda layer, x: x * 2 if np.random.rand() > 0.999 else x,
    "faint noise": lambda layer, x: x + 1e-9 * np.random.rand(),
    **{each.__name__: each for each in (by_history, by_buffer, by_last_input, beside_a_mask)},
}


@pytest.mark.parametrize("name", STATEFUL)
def test_state_that_reaches_a_result_is_refused(name, path):
    with pytest.raises(UnimplementedError, match="jit.save"):
        dygrad.jit.save(Keeper(STATEFUL[name]), path, SPEC)
    assert not list(path.parent.iterdir())


def rotated(items):
    items.rotate()
    return items[0]


def counted(holder):
    holder.calls = getattr(holder, "calls", 0) + 1
    return holder.calls // 100


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (set, lambda seen: seen.add(len(seen)) or len(seen) // 100),
        (dict, lambda seen: seen.update({len(seen): None}) or len(seen) // 100),
        (lambda: deque([2] + [1] * 50), rotated),
        (lambda: itertools.cycle([1] * 50 + [2]), next),
        (threading.local, counted),
        pytest.param(
            lambda: dygrad.optimizer.lr.StepDecay(1.0, 100),
            lambda schedule: schedule.step() or schedule(),
            marks=pytest.mark.training,
        ),
    ],
)
def test_state_in_other_holders_is_refused_only_if_it_is_used(make, use, path):
    state = make()
    with pytest.raises(UnimplementedError, match="changes model.state"):
        dygrad.jit.save(lambda x: x * use(state), path, SPEC)
    check_saved(lambda x: x * 2 if state is not None else x, SPEC, path, *noise((2, 3)))
    assert type(state) is type(make())


def test_a_counter_in_a_closure_is_named(path):
    calls = 0

    def model(x):
        nonlocal calls
        calls += 1
        return x * 0.5 ** (calls // 100)

    with pytest.raises(UnimplementedError, match="changes model.calls"):
        dygrad.jit.save(model, path, SPEC)


def test_a_lookup_on_another_thread_is_refused(path):
    table = nn.Embedding(10, 2)

    def model(ids):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(table, ids).result() * 2

    with pytest.raises(UnimplementedError, match="another thread"):
        dygrad.jit.save(model, path, [dygrad.to_tensor([1])])


@pytest.mark.parametrize(
    "read", [dygrad.Tensor.numpy, dygrad.Tensor.item, dygrad.Tensor.tolist, np.asarray, np.from_dlpack]
)
def test_a_read_on_another_thread_is_refused(read, path):
    def model(ids):
        with ThreadPoolExecutor(1) as pool:
            return ids * int(np.sum(pool.submit(read, ids).result()) > 3)

    with pytest.raises(UnimplementedError, match="computes on another thread"):
        dygrad.jit.save(model, path, [InputSpec([1], "int64")])


def keeps_notes(layer, x):
    layer.last = x * 2, x.shape
    layer.history.append(x.sum())
    layer.cache[len(layer.cache)] = x.mean()
    return layer.last[0] + 1


def fills_a_cache(layer, x):
    if "table" not in layer.cache:
        layer.cache["table"] = dygrad.arange(3.0)
    return x + layer.cache["table"]


def draws_in_vain(layer, x):
    return x if random.random() < 0.5 and layer.training else x * 2


@pytest.mark.parametrize("body", [keeps_notes, fills_a_cache, draws_in_vain])
def test_state_that_reaches_no_result_is_allowed_and_put_back(body, path):
    model = Keeper(body)
    dygrad.jit.save(model, path, SPEC)
    assert (model.calls, model.history, model.cache, model.last) == (0, [], {}, None)
    check_saved(model, SPEC, path, *noise((1, 3), (4, 3)))
