import itertools
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import dygrad
from dygrad import io

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


class Calls(io.Dataset):
    def __init__(self, function, length=8):
        self.function, self.length = function, length

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.length


class Shards(io.IterableDataset):
    def __iter__(self):
        info = io.get_worker_info()
        return iter(range(7) if info is None else range(info.id, 7, info.num_workers))


def values(loader):
    return [batch.tolist() for batch in loader]


def run(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, timeout=60
    ).stdout


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_keep_their_order_and_structure(workers):
    dataset = Calls(lambda i: (np.full(2, i, "float32"), {"y": i, "t": dygrad.full([], i), "s": str(i)}), 5)
    loader = io.DataLoader(dataset, batch_size=2, num_workers=workers)
    batches = list(loader())
    assert len(loader) == len(batches) == 3
    x, rest = batches[1]
    assert (x.tolist(), x.dtype) == ([[2, 2], [3, 3]], dygrad.float32)
    assert (rest["y"].tolist(), rest["t"].tolist(), rest["s"]) == ([2, 3], [2, 3], ["2", "3"])
    assert values(io.DataLoader(range(5), batch_size=2, drop_last=True, num_workers=workers)) == [
        [0, 1],
        [2, 3],
    ]
    assert list(io.DataLoader(range(3), batch_size=None, num_workers=workers)) == [0, 1, 2]
    assert multiprocessing.active_children() == []


def test_streams():
    assert values(io.DataLoader(Shards(), batch_size=3)) == [[0, 1, 2], [3, 4, 5], [6]]
    loader = io.DataLoader(Shards(), batch_size=3, num_workers=2, persistent_workers=True)
    assert values(loader) == values(loader) == [[0, 2, 4], [1, 3, 5], [6]]
    assert len(list(loader)) == 3


def test_shuffling_follows_either_seed():
    code = """
import dygrad, numpy
def order(): return next(iter(dygrad.io.DataLoader(range(6), batch_size=6, shuffle=True))).tolist()
dygrad.seed(1); first = order(), order()
dygrad.seed(1); print(first == (order(), order()), first[0] != first[1])
numpy.random.seed(0); print(order(), order())
"""
    assert run(code) == "True True\n[5, 2, 1, 3, 0, 4] [1, 3, 4, 0, 2, 5]\n"  # as Paddle prints


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_draw_distinct_repeatable_numbers(persistent):
    def two_passes():
        np.random.seed(3)
        dataset = Calls(lambda i: np.array([np.random.rand(), dygrad.rand([]).item()]), 4)
        loader = io.DataLoader(dataset, num_workers=2, persistent_workers=persistent)
        return values(loader) + values(loader)

    drawn = two_passes()
    assert drawn == two_passes()
    assert len(np.unique(drawn)) == 16


def test_persistent_workers_survive_an_abandoned_pass_and_end_with_the_loader():
    loader = io.DataLoader(
        Calls(lambda i: np.array([i, os.getpid()])), num_workers=2, persistent_workers=True
    )
    first = next(iter(loader)).tolist()
    again = values(loader)
    assert again[0] == first and [batch[0][0] for batch in again] == list(range(8))
    assert all(a[0, 0] == b[0, 0] for a, b in zip(loader, loader))
    del loader
    assert multiprocessing.active_children() == []


def test_large_requests_and_replies_do_not_block_each_other():
    loader = io.DataLoader(range(200_000), batch_size=50_000, num_workers=1)
    assert [int(batch[-1]) for batch in loader] == [49_999, 99_999, 149_999, 199_999]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dataset": Calls(lambda i: {}["gone"])}, KeyError, "gone"),
        ({"dataset": Calls(lambda i: os._exit(3))}, RuntimeError, "worker 0 .* exited with status 3"),
        ({"dataset": Calls(lambda i: os.kill(os.getpid(), signal.SIGKILL))}, RuntimeError, "signal 9"),
        ({"dataset": Calls(lambda i: time.sleep(60)), "timeout": 0.1}, RuntimeError, "timeout of 0.1 s"),
        ({"dataset": range(4), "worker_init_fn": lambda i: 1 / 0}, ZeroDivisionError, "zero"),
        ({"dataset": range(4), "collate_fn": lambda b: (n for n in b)}, TypeError, "pickle"),
        ({"dataset": [np.ones(1), np.ones(2)], "batch_size": 2}, ValueError, "one shape"),
        ({"dataset": range(4), "batch_size": 0}, ValueError, "batch_size"),
        ({"dataset": Shards(), "shuffle": True}, ValueError, "shuffle"),
    ],
)
def test_failures_are_reported_and_leave_no_worker(options, error, message):
    with pytest.raises(error, match=message):
        list(io.DataLoader(num_workers=2, **options))
    assert multiprocessing.active_children() == []


def test_workers_die_with_their_parent():
    code = """
import dygrad, time
batches = iter(dygrad.io.DataLoader(range(99), num_workers=2))
print(next(batches).item(), flush=True)
time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"0\n"
        parent.kill()
        # The pipe ends when its last holder does.
        assert select.select([parent.stdout], [], [], 20)[0] and parent.stdout.read() == b""


@pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")
def test_a_worker_that_holds_the_gil_dies_with_its_parent():
    code = """
import ctypes, dygrad, os
def stuck(rows):
    os.write(1, b"stuck\\n")
    ctypes.PyDLL(None).sleep(30)
next(iter(dygrad.io.DataLoader(range(1), num_workers=1, collate_fn=stuck)))
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"stuck\n"
        parent.kill()
        assert select.select([parent.stdout], [], [], 20)[0] and parent.stdout.read() == b""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere workers are spawned")
def test_forking_beside_the_loader():
    code = """
import dygrad, multiprocessing, numpy, os, signal, time
from dygrad.io import DataLoader
from dygrad.io.dataloader import _pool

# As on Python 3.14, after a library has made a lock.
multiprocessing.context._default_context._default_context = multiprocessing.get_context("forkserver")
multiprocessing.RLock()
loader = DataLoader(range(4), batch_size=2, num_workers=1, collate_fn=lambda x: x, persistent_workers=True)
with numpy.random.get_bit_generator().lock:
    print(list(loader), flush=True)
if not os.fork():
    print(list(loader), loader._idle_pool.owner == os.getpid(), flush=True)
    os._exit(0)
os.wait()

end = _pool._end
_pool._end = lambda workers: (signal.raise_signal(signal.SIGINT), end(workers))
try:
    for _ in DataLoader(range(9), num_workers=1):
        break
    time.sleep(20)
except KeyboardInterrupt:
    print("while stopping")
_pool._end = end
os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGINT))
try:
    list(DataLoader(range(9), num_workers=1))
except KeyboardInterrupt:
    print("while forking")
"""
    batches = "[[0, 1], [2, 3]]"
    assert run(code).splitlines() == [batches, f"{batches} True", "while stopping", "while forking"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere workers are spawned")
def test_workers_are_forked_under_a_progress_bar():
    pytest.importorskip("tqdm")
    # The bar makes a lock, which on Python 3.14 selects forkserver. That could not pickle the lambda.
    code = """
import dygrad, tqdm
loader = dygrad.io.DataLoader(range(4), batch_size=2, num_workers=1, collate_fn=lambda x: x)
print([batch for epoch in tqdm.trange(2) for batch in tqdm.tqdm(loader)])
"""
    assert run(code) == f"{[[0, 1], [2, 3]] * 2}\n"


def test_a_stream_is_not_read_past_its_end():
    class Restarting(io.IterableDataset):
        at = 0

        def __iter__(self):
            return self

        def __next__(self):
            self.at = (self.at + 1) % 4
            if not self.at:
                raise StopIteration
            return np.uint16(50254 + self.at)

    batches = itertools.islice(io.DataLoader(Restarting(), batch_size=2), 5)
    assert values(batches) == [[50255, 50256], [50257]]


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_spawned_workers(method):
    code = f"""
import dygrad, multiprocessing
multiprocessing.set_start_method("{method}")
print([batch.tolist() for batch in dygrad.io.DataLoader(range(3), batch_size=2, num_workers=1)])
"""
    assert run(code) == "[[0, 1], [2]]\n"


def test_datasets_and_samplers():
    pairs = io.TensorDataset([dygrad.arange(3), dygrad.arange(3) * 2])
    assert [int(field) for field in io.ComposeDataset([pairs, [7, 8, 9]])[2]] == [2, 4, 9]
    assert list(io.ConcatDataset([[1], [], [2, 3]])) == [1, 2, 3]
    assert list(io.ChainDataset([Shards(), Shards()])) == [*range(7), *range(7)]
    parts = io.random_split(range(7), [0.5, 0.5])
    assert [len(part) for part in parts] == [4, 3] and sorted([*parts[0], *parts[1]]) == list(range(7))
    assert sorted(io.WeightedRandomSampler([0, 1, 0, 5], 2, replacement=False)) == [1, 3]
    assert sorted(io.SubsetRandomSampler([9, 4])) == [4, 9]
    with pytest.raises(ValueError, match="sum to the 7 samples"):
        io.random_split(range(7), [3, 3])


def described(batch):
    if isinstance(batch, dict):
        return {key: described(field) for key, field in batch.items()}
    if isinstance(batch, list):
        return [described(field) for field in batch]
    return (batch.dtype, batch.shape, batch.tolist()) if isinstance(batch, dygrad.Tensor) else batch


GRID = np.arange(24, dtype="float32").reshape(4, 2, 3)


@pytest.mark.parametrize(
    "dataset",
    [
        [
            (row, i, i / 2, np.int8(i), np.bool_(i), row[0, 0], row[:0], np.array(i), "a")
            for i, row in enumerate(GRID)
        ],
        [{"x": row.T, "y": [row.astype("uint16"), row.astype(">f4")]} for row in GRID],
        [(1, GRID[0], True), (2.5, GRID[1].astype("float64"), False)],
        [(row, row.t()) for row in dygrad.to_tensor(GRID)],
        io.TensorDataset([dygrad.to_tensor(GRID), GRID, GRID[:, 1], np.arange(4, dtype="uint16")]),
        io.TensorDataset([GRID, list("abcd")]),
        io.Subset(io.Subset(io.TensorDataset([dygrad.to_tensor(GRID)]), [3, -4, 1]), np.array([2, 1])),
    ],
)
def test_the_loader_collates_as_the_public_function_does(dataset):
    slow = io.DataLoader(
        dataset, batch_size=3, collate_fn=lambda batch: io.dataloader.collate.default_collate_fn(batch)
    )
    assert described(list(io.DataLoader(dataset, batch_size=3))) == described(list(slow))
