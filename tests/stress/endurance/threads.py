"""Eight threads train at once. The argument is the number of steps that each takes."""

import copy
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

import dygrad
from dygrad import nn
from tests.stress.endurance import workloads

THREADS = 8
LARGE = 50_000  # enough elements for a kernel to release the GIL


def together(work):
    barrier = threading.Barrier(THREADS)

    def start(index):
        barrier.wait()
        return work(index)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(start, range(THREADS)))


def separate_models_end_as_they_would_alone(steps):
    def train(index):
        numbers = np.random.default_rng(index)
        model = nn.Sequential(
            nn.Conv2D(4, 8, 3), nn.BatchNorm2D(8), nn.GELU(), nn.Flatten(), nn.Linear(1568, 32)
        )
        for parameter in model.parameters():
            parameter.set_value(numbers.uniform(0.0, 0.1, parameter.shape))
        optimizer = dygrad.optimizer.AdamW(
            parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1)
        )
        for _ in range(steps):
            x = dygrad.to_tensor(numbers.normal(size=(4, 4, 16, 16)), "float32")
            with dygrad.amp.auto_cast(index % 2 == 0, dtype="bfloat16"):
                out = dygrad.autograd.recompute(model, x) if index % 3 == 0 else model(x)
            out.float().square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
        return [parameter.numpy().tobytes() for parameter in model.parameters()]

    assert together(train) == [train(index) for index in range(THREADS)]


def every_workload_runs_beside_the_others(steps):
    def train(index):
        # The last one changes the warning filters, which belong to the process.
        step = workloads.ALL[index % (len(workloads.ALL) - 1)]()
        for number in range(steps):
            step(number)
        return dygrad.is_grad_enabled()

    assert all(together(train))


def shared_leaves_lose_no_gradient(steps):
    leaves = [
        dygrad.ones([size], dtype).requires_grad_()
        for size, dtype in ((3, "float32"), (LARGE, "float32"), (LARGE, "bfloat16"))
    ]
    table = dygrad.ones([LARGE // 10, 10]).requires_grad_()
    every_row = dygrad.arange(LARGE // 10)

    def accumulate(index):
        for number in range(steps):
            rows = nn.functional.embedding(every_row, table, sparse=number < steps // 2 or index % 2 == 0)
            dygrad.autograd.backward([rows, *(leaf * 1 for leaf in leaves)])
            for leaf in (*leaves, table):
                held = leaf.grad  # Whole, and not changed by the passes that follow.
                held = held.to_dense() if held.is_selected_rows() else held
                assert held.min() == held.max()

    together(accumulate)
    for leaf in (*leaves, table):
        assert (leaf.grad == dygrad.full([], THREADS * steps, leaf.dtype)).all()


def a_shared_optimizer_under_a_lock_loses_no_update(steps):
    weight, lock = dygrad.zeros([LARGE]).requires_grad_(), threading.Lock()
    optimizer = dygrad.optimizer.SGD(1.0, [weight])

    def train(_):
        for _ in range(steps):
            loss = (weight + 1).sum()
            with lock:
                loss.backward()
                optimizer.step()
                optimizer.clear_grad()

    together(train)
    assert (weight == -THREADS * steps).all()


def a_shared_model_without_a_lock_still_learns(steps):
    model = nn.Sequential(nn.Embedding(300, 200, sparse=True), nn.LayerNorm(200), nn.Linear(200, 200))
    optimizers = [
        kind(1e-3, parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1))
        for kind in (dygrad.optimizer.Adam, dygrad.optimizer.Momentum)
    ]

    def loss():
        return model(dygrad.arange(200)).square().mean()

    def train(index):
        for number in range(steps):
            loss().backward()
            optimizers[index % 2].step()
            optimizers[index % 2].clear_grad(number % 2 == 0)

    before = loss()
    together(train)
    assert loss() < 0.9 * before


def a_shared_optimizer_saves_the_state_that_it_uses(steps):
    for _ in range(steps):
        weights = [dygrad.zeros([LARGE], "bfloat16").requires_grad_() for _ in range(3)]
        optimizer = dygrad.optimizer.Momentum(1.0, 0.0, weights, multi_precision=True)
        dygrad.autograd.backward(weights)
        together(lambda _, optimizer=optimizer: optimizer.step())
        dygrad.autograd.backward(weights)
        optimizer.step()
        state = optimizer.state_dict()
        del state["master_weights"]
        assert all((velocity == 2).all() for velocity in state.values())


def parameters_survive_whatever_is_done_to_them(steps):
    model = nn.Sequential(nn.Linear(200, 200), nn.BatchNorm1D(200), nn.Tanh())
    optimizer, weight = dygrad.optimizer.Adam(parameters=model.parameters()), model[0].weight
    actions = [
        optimizer.step,
        model.clear_gradients,
        lambda: model(dygrad.ones([200, 200], weight.dtype)).sum().backward(),
        lambda: (weight * weight).sum().backward(),
        lambda: weight.register_hook(lambda gradient: gradient * 2).remove(),
        lambda: setattr(weight, "grad", dygrad.ones_like(weight)),
        lambda: setattr(weight, "data", weight.detach().clone()),
        lambda: model.set_state_dict(copy.deepcopy(model.state_dict())),
        lambda: optimizer.set_state_dict(optimizer.state_dict()),
        lambda: model.to(dtype="float64" if weight.dtype is dygrad.float32 else "float32"),
        dygrad.device.empty_cache,
    ]

    def meddle(index):
        chance = random.Random(index)
        for _ in range(5 * steps):
            with suppress(dygrad.errors.DygradError):  # such as for a dtype that changed halfway
                chance.choice(actions)()

    together(meddle)
    weight.clear_gradient(False)
    (weight * 3).sum().backward()
    assert (weight.grad == 3).all()


def main(steps):
    dygrad.seed(0)
    dygrad.set_num_threads(2)
    sys.setswitchinterval(1e-5)
    for scenario in (
        separate_models_end_as_they_would_alone,
        every_workload_runs_beside_the_others,
        shared_leaves_lose_no_gradient,
        a_shared_optimizer_under_a_lock_loses_no_update,
        a_shared_model_without_a_lock_still_learns,
        a_shared_optimizer_saves_the_state_that_it_uses,
        parameters_survive_whatever_is_done_to_them,
    ):
        scenario(steps)
        print(f"{scenario.__name__}: {THREADS} threads, {steps} steps each")


if __name__ == "__main__":
    main(int(sys.argv[1]))
