"""Plans: what is replayed without Python, what may change between replays, and what is never replayed."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad.errors import OutOfRangeError, PreconditionNotMetError
from dygrad.kernels.cuda.runtime.replay import Launcher, plan_bytes
from dygrad.kernels.dispatch.op import OPS


@pytest.fixture
def flag():
    before = dygrad.get_flags(["FLAGS_gpu_plan_cache_mb", "FLAGS_fusion_min_size"])
    yield lambda name, value: dygrad.set_flags({name: value})
    dygrad.set_flags(before)


def python_frames(work):
    """The functions of the GPU back end that `work` runs."""
    names = []

    def note(frame, event, _):
        own, caller = frame.f_globals["__name__"], frame.f_back.f_globals["__name__"]
        if event == "call" and own.startswith("dygrad.kernels.cuda") and ".emulator" not in caller:
            names.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return names


CALLS = {
    "add": lambda x, i, n: x + x[0],
    "float": lambda x, i, n: x * (n + 0.5),
    "int for a float": lambda x, i, n: n - x,
    "int": lambda x, i, n: i + n,
    "fill": lambda x, i, n: dygrad.full([5], -n, "int64"),
    "cast": lambda x, i, n: x.t().astype("float16"),
    "sum in parts": lambda x, i, n: x.expand([300, 6, 8]).sum(),
    "layer norm": lambda x, i, n: F.layer_norm(x.t(), 6),
    "softmax": lambda x, i, n: F.softmax(x),
    "cross entropy": lambda x, i, n: F.cross_entropy(x, i),
    "linear": lambda x, i, n: F.linear(x, x.t(), x[:, 0]),
    "embedding": lambda x, i, n: F.embedding(i, x),
    "index_add": lambda x, i, n: dygrad.index_add(x, i, 0, x),
    "dropout": lambda x, i, n: F.dropout(x, 0.5),
    "rand": lambda x, i, n: dygrad.rand([9]),
    "attention": lambda x, i, n: F.scaled_dot_product_attention(
        *[x.reshape([1, 6, 2, 4])] * 3, dropout_p=0.5
    ),
    "chain": lambda x, i, n: (x.expand([9, 6, 8]) * (n + 0.5) + n).tanh(),
    "reduced chain": lambda x, i, n: (x.expand([9, 6, 8]) * (n + 0.5) + n).sum(1),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_replay_has_no_python_and_takes_new_tensors_numbers_and_seeds(flag, name):
    flag("FLAGS_fusion_min_size", 400 if "chain" in name else 1 << 16)
    kept = []
    for n in (3, 7):
        rng, results = np.random.default_rng(n), []
        arrays = rng.standard_normal((6, 8), "float32"), rng.integers(0, 6, 6)
        for device in ("cpu", "gpu"):
            dygrad.set_device(device)
            dygrad.seed(n)
            x, i = map(dygrad.to_tensor, arrays)

            def work():
                results.append(CALLS[name](x, i, n))  # noqa: B023
                results[-1].data_ptr()  # noqa: B023

            frames = python_frames(work)
        kept += [x, i, *results]
        assert bool(frames) == (n == 3), frames
        np.testing.assert_allclose(results[1].numpy(), results[0].numpy(), 1e-4, 1e-5)


@pytest.mark.training
@pytest.mark.parametrize("kind", ["SGD", "Momentum", "AdamW"])
def test_rates_and_step_counts_change_under_one_plan(kind):
    weights = {}
    for device in ("cpu", "gpu"):
        dygrad.set_device(device)
        dygrad.seed(0)
        net = dygrad.nn.Linear(4, 3, dygrad.ParamAttr(learning_rate=0.3))
        optimizer = getattr(dygrad.optimizer, kind)(0.1, parameters=net.parameters())
        for step in range(4):
            optimizer.set_lr(0.1 / (step + 1))
            net(dygrad.ones([2, 4])).square().sum().backward()
            frames = python_frames(optimizer.step)
        weights[device] = net.weight.numpy()
    assert "launch" not in frames
    np.testing.assert_allclose(weights["gpu"], weights["cpu"], 1e-5)


def test_each_replay_reports_its_own_bad_index():
    table = dygrad.zeros([4])
    for index in (1, 9, 2, 8, 3):
        OPS["index_put"].inplace(table, dygrad.to_tensor([0, index]), dygrad.full([2], float(index)), 0)
        if index > 3:
            with pytest.raises(OutOfRangeError, match=f"index {index} "):
                table.numpy()
        assert table.numpy()[0] == (index if index < 4 else 10 - index)


def test_alignment_and_aliasing_do_not_carry_over():
    values = np.arange(40, dtype="float32")
    x, index = dygrad.to_tensor(values), dygrad.to_tensor([1, 0])
    for start in (0, 1, 4, 2):  # Only aligned rows move as vectors.
        rows = F.embedding(index, x[start : start + 8].reshape([2, 4]))
        np.testing.assert_array_equal(rows.numpy(), values[start : start + 8].reshape(2, 4)[::-1])
    for a, b in ((0, 0), (4, 8), (8, 4)):
        assert (x[a : a + 4] - x[b : b + 4]).tolist() == [a - b] * 4


def test_a_number_that_equals_an_address_stays_a_number():
    first, second = dygrad.zeros([2], "int64"), dygrad.zeros([2], "int64")
    number = first.data_ptr()
    assert (first + number).tolist() == (second + number).tolist() == [number] * 2


COUNTER = itertools.count()
IMPURE = {
    "a derived number": lambda out, n: 2 * n,
    "a counter": lambda out, n: next(COUNTER),
    "a derived address": lambda out, n: out._storage.buffer.ptr // 256 % 1000,
    "a download": lambda out, n: int(out[0]) + 1,
    "the card": lambda out, n: out._device.backend.card.index + n,
}


@pytest.mark.parametrize("name", IMPURE)
def test_a_launcher_that_a_plan_cannot_follow_runs_each_time(name):
    from dygrad.kernels.cuda.elementwise.elementwise import copy

    written = []

    def function(out, n):
        written.append(IMPURE[name](out, n))
        copy(out, written[-1])

    launcher, out = Launcher(function, by_value=[1]), dygrad.zeros([3], "int64")
    for n in (5, 6, 7):
        written.clear()
        launcher(out, n)
        assert out.tolist() == [written[-1]] * 3 and (n == 5 or len(written) == 1)


def test_ops_on_other_tensors_run_for_real_during_a_dry_run():
    """As those of a signal handler or a finalizer must."""
    other, seen = dygrad.ones([2]), []
    Launcher(lambda out: seen.append((other + 1).tolist()))(dygrad.zeros([2]))
    assert seen == [[2, 2]] * 2


def test_a_flag_drops_the_plans(launched, request):
    x, index = dygrad.ones([4]), dygrad.to_tensor([1, 1, 2, 3])
    dygrad.index_add(x, index, 0, x)
    assert "atomically" in launched[-1].name
    request.getfixturevalue("deterministic")
    dygrad.index_add(x, index, 0, x)
    assert "in_order" in launched[-1].name


def test_the_cache_is_bounded_and_can_be_turned_off(flag):
    flag("FLAGS_gpu_plan_cache_mb", 1)
    x, held = dygrad.ones([40, 40]), []
    for rows, columns in itertools.product(range(1, 37), repeat=2):
        -x[:rows, :columns]
        held.append(plan_bytes())
    assert 0.99 * 2**20 < max(held) <= 2**20 and held[-1] < max(held)
    flag("FLAGS_gpu_plan_cache_mb", 0)
    assert F.linear(x, x).sum().item() == 64000 and plan_bytes() == 0


def test_threads_share_plans():
    def work(n):
        x = dygrad.to_tensor([0, 1], place="gpu")
        for _ in range(200):
            x = x + n
        return x.tolist()

    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(work, range(8))) == [[200 * n, 200 * n + 1] for n in range(8)]
    finally:
        sys.setswitchinterval(before)


@pytest.mark.parametrize(
    "use", [lambda x: x + x, lambda x: x.numpy(), lambda x: x], ids=["op", "read", "yield"]
)
def test_a_forked_worker_is_told_why_it_cannot_use_the_gpu(use):
    x = dygrad.ones([2])
    x + x

    class Rows(dygrad.io.Dataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return use(x)

    with pytest.raises(PreconditionNotMetError, match="forked after its parent had opened the GPU"):
        list(dygrad.io.DataLoader(Rows(), num_workers=1))
