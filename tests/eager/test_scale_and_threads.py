import os
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dygrad
from tests.support import assert_values, leaf, run_python

DEEP = """
import threading, dygrad

class Copy(dygrad.autograd.PyLayer):
    forward = staticmethod(lambda ctx, x: ctx.save_for_backward(x) or x + 0)
    backward = staticmethod(lambda ctx, g: g)

def work():
    steps = {1_000_000: lambda y: y * 1, 50_000: lambda y: y[:].add_(y * 0), 20_000: Copy.apply}
    for length, step in steps.items():
        x = dygrad.ones([1]).requires_grad_()
        y = x + 0
        for _ in range(length):
            y = step(y)
        y.backward(retain_graph=True)
        del y
        print(x.grad.item())

threading.stack_size(256 << 10)
threading.Thread(target=work).start()
"""


def test_deep_graphs_run_and_free_on_a_small_stack():
    done = run_python(DEEP)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["1.0"] * 3, "")


@pytest.mark.parametrize("size", [4, 200_000])
def test_threads_accumulate_into_one_leaf(size):
    x = leaf(np.ones(size))
    shared = x * x

    def work(number):
        for _ in range(20):
            (shared + x * number).backward(retain_graph=True)
            assert x.grad is not None

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert_values(x.grad, np.full(size, 20 * (6 * 2 + 15)))


def test_the_grad_mode_belongs_to_the_thread():
    with dygrad.no_grad(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(dygrad.is_grad_enabled).result()


def test_a_signal_stops_a_long_pass():
    x = leaf([1.0])
    y = x
    for _ in range(10_000):
        y = y + 1
    y.register_hook(lambda g: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        y.backward()
    assert x.grad is None
    (x * 2).backward()
    assert_values(x.grad, [2])


def test_a_child_forked_while_another_thread_accumulates_can_run_backward():
    x, stop = leaf(np.ones(1_000_000)), threading.Event()

    def accumulate():
        while not stop.is_set():
            x.backward()

    worker = threading.Thread(target=accumulate)
    worker.start()
    try:
        for _ in range(5):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                child = os.fork()
            if child == 0:
                signal.alarm(60)
                try:
                    x.clear_gradient(False)
                    (x * 3).backward()
                    os._exit(int(x.grad.min().item()))
                finally:
                    os._exit(1)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    finally:
        stop.set()
        worker.join()
