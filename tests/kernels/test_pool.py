"""The thread pool, seen through kernels that are large enough to use it."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dygrad

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, or sets CPU affinity")

PRELUDE = """
import os, time
import numpy as np
import dygrad

def product_is_right():
    x = dygrad.to_tensor(np.ones((300, 300), "float32"))
    return bool((dygrad.matmul(x, x).numpy() == 300).all())

def thread_ids():
    return set(os.listdir("/proc/self/task"))
"""


def run(script, threads=None):
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    environment.pop("OMP_NUM_THREADS", None)
    if threads is not None:
        environment["OMP_NUM_THREADS"] = threads
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(autouse=True)
def restore_threads():
    before = dygrad.get_num_threads()
    yield
    dygrad.set_num_threads(before)


@pytest.fixture
def compute():
    x = dygrad.to_tensor(np.random.default_rng(0).standard_normal((450, 700), np.float32))

    def bits():
        results = [
            dygrad.matmul(x, x, transpose_y=True),
            x * x + x,
            x.sum(),
            x.sum(0),
            x.norm(),
            x.t().clone(),
        ]
        return b"".join(result.numpy().tobytes() for result in results)

    return bits


def test_results_are_the_same_at_any_thread_count(compute):
    results = set()
    for count in (1, 2, 3, 7, 2):
        dygrad.set_num_threads(count)
        assert dygrad.get_num_threads() == count
        results.add(compute())
    assert len(results) == 1


def test_python_threads_compute_at_once_while_the_count_changes(compute):
    def change_and_compute(index):
        dygrad.set_num_threads(1 + index % 5)
        return compute()

    expected = compute()
    with ThreadPoolExecutor(4) as executor:
        assert set(executor.map(change_and_compute, range(32))) == {expected}


@pytest.mark.parametrize(("value", "expected"), [("1", "1"), ("5", "5"), ("3,2", "3"), ("100000", "256")])
def test_omp_num_threads_sets_the_default(value, expected):
    assert run("print(dygrad.get_num_threads())", value) == expected


def test_a_bad_omp_num_threads_is_ignored():
    counts = {run("print(dygrad.get_num_threads())", value) for value in (None, "0", "77x")}
    assert len(counts) == 1


@linux_only
def test_the_default_honours_cpu_affinity():
    script = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(dygrad.get_num_threads())
    """
    assert run(script) == "1"


@linux_only
def test_workers_start_on_demand_block_signals_and_sleep_when_idle():
    script = """
        import signal

        def status(thread, field):
            with open(f"/proc/self/task/{thread}/status") as lines:
                return next(line.split()[1] for line in lines if line.startswith(field))

        before = thread_ids()
        dygrad.to_tensor([1.0, 2.0]) * 2
        assert thread_ids() == before
        assert product_is_right()
        workers = thread_ids() - before
        assert len(workers) == 2
        while any(status(worker, "State") != "S" for worker in workers):
            time.sleep(0.01)
        assert all(int(status(worker, "SigBlk"), 16) >> (signal.SIGINT - 1) & 1 for worker in workers)
        assert product_is_right()
    """
    run(script, "3")


@linux_only
def test_a_forked_child_starts_its_own_workers_even_if_the_pool_was_busy():
    script = """
        import threading

        stop = threading.Event()

        def keep_busy():
            while not stop.is_set():
                product_is_right()

        assert product_is_right()
        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(10):
            child = os.fork()
            if child == 0:
                os._exit(0 if product_is_right() and len(thread_ids()) == 3 else 1)
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
        assert product_is_right()
    """
    run(script, "3")


@linux_only
def test_work_goes_on_when_no_thread_can_be_started():
    script = """
        import resource

        dygrad.set_num_threads(1)
        assert product_is_right()
        before = thread_ids()
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        hard = resource.getrlimit(resource.RLIMIT_AS)[1]
        resource.setrlimit(resource.RLIMIT_AS, (used + (3 << 20), hard))  # less than a worker's stack
        dygrad.set_num_threads(4)
        assert product_is_right()
        assert thread_ids() == before
    """
    run(script)


@pytest.mark.parametrize("shape", [(22_001,), (128, 26, 8), (3, 10_007), (9_001, 5), (130, 1000)])
def test_work_that_a_ready_worker_shares_gives_the_same_results(shape):
    x, large, before = dygrad.randn(shape), dygrad.ones([1 << 19]), dygrad.get_num_threads()
    calls = [dygrad.clone, dygrad.tanh, dygrad.sum, lambda x: x.astype("float64"), lambda x: x * x[..., :1]]
    calls += [lambda x: x + x[:1], lambda x: x.sum(0), lambda x: x.sum(-1), lambda x: x.T * 2]
    a, b, ids = dygrad.randn([131, 64]), dygrad.randn([64, 37]), dygrad.randint(0, 1 << 16, [3001])
    table = dygrad.randn([1 << 16, 8])
    calls += [lambda _: a @ b, lambda _: a.T @ a[:, :32], lambda _: table[ids]]
    try:
        for call in calls:
            dygrad.set_num_threads(1)
            alone = call(x)
            dygrad.set_num_threads(2)
            large + large  # which wakes the worker
            assert (call(x).numpy() == alone.numpy()).all()
    finally:
        dygrad.set_num_threads(before)
