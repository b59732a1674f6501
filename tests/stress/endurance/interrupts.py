"""Ctrl-C at random moments leaves the process able to train. The argument is the number of interrupts."""

import itertools
import random
import signal
import sys
import time

import dygrad
from dygrad.kernels.core import modes, state
from tests.stress.endurance import workloads


def interrupt(work, seconds):
    """Call `work()` until Ctrl-C comes. The error is returned, as a notebook would keep it."""
    try:
        # Again and again, since Python drops an error that is raised in a finalizer.
        signal.setitimer(signal.ITIMER_REAL, seconds, 0.5)
        while True:
            work()
    except KeyboardInterrupt as error:
        signal.setitimer(signal.ITIMER_REAL, 0)
        return error


def fingerprint():
    dygrad.seed(0)
    model = dygrad.nn.Sequential(dygrad.nn.Linear(4, 4), dygrad.nn.Dropout())
    model(dygrad.randn([2, 4])).square().sum().backward()
    settings = (
        dygrad.is_grad_enabled(),
        state.in_backward(),
        state.swap_saver(None),
        modes.mode_at(modes.WRITE_LOG),
    )
    return settings, model[0].weight.grad.tolist()


def a_long_backward_stops_early():
    x = dygrad.ones([1_000_000]).requires_grad_()
    y, nodes = x, []
    for _ in range(5000):
        y = -y
        nodes.append(y.grad_fn)
    began = time.perf_counter()
    interrupt(lambda: y.backward(retain_graph=True), 0.01)
    print(f"a long backward stopped {time.perf_counter() - began - 0.01:.4f} s after the signal")
    assert x.grad is None
    y.backward()
    assert (x.grad == 1).all()


def main(count):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    sys.unraisablehook = lambda _: None
    a_long_backward_stops_early()
    chance, expected, numbers = random.Random(0), fingerprint(), itertools.count()
    steps = [workload() for workload in workloads.ALL[:-1]]
    for step in steps:
        step(0)
    for _ in range(count):
        step = chance.choice(steps)
        error = interrupt(lambda step=step: step(next(numbers)), chance.uniform(2e-5, 1e-3))
        try:
            assert fingerprint() == expected
            step(next(numbers))
        except Exception as failure:
            raise failure from error
    print(f"{count} interrupts, and training went on after each")


if __name__ == "__main__":
    main(int(sys.argv[1]))
