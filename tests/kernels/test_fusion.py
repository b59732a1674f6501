"""What waits, runs together and is stored. stress/endurance/fusion.py compares the bits at random."""

import gc
import math
import os
import threading
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core import flags
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.errors import InvalidArgumentError, NonFiniteError, ResourceExhaustedError
from dygrad.kernels.cpu import native
from dygrad.kernels.dispatch.fusion import scheduler
from tests.stress.endurance.fusion import bits, data
from tests.support import at_thread_counts, run_python

SHAPE = [256, 512]
BYTES = 4 * math.prod(SHAPE)


@contextmanager
def flags_set(**values):
    before = {name: flags.get(name) for name in values}
    dygrad.set_flags(values)
    try:
        yield
    finally:
        dygrad.set_flags(before)


@pytest.fixture(autouse=True, scope="module")
def default_size():
    gc.collect()  # What other tests left waiting would show among the chains.
    scheduler.compute_visible(CPU)
    with flags_set(FLAGS_fusion=True, FLAGS_fusion_min_size=32768):
        yield


@pytest.fixture
def chains():
    """The ops of each chain that runs. One whose result is stored ends in "!"."""
    found = []

    def note(chain):
        names = [value.op.name + "!" * (value.output is not None) for value in chain.values if value.op]
        found.append(" ".join([*names, chain.consumer_op.name] if chain.consumer_op else names))
        return nullcontext()

    scheduler.set_timer(note)
    yield found
    scheduler.set_timer(None)


def tensors(count, shape=SHAPE, dtype="float32"):
    with flags_set(FLAGS_fusion=False):
        return [data(seed, shape, dtype) for seed in range(count)]


def peak_of(action):
    dygrad.device.reset_max_memory_allocated()
    before = dygrad.device.memory_allocated()
    action()
    return dygrad.device.max_memory_allocated() - before


def test_large_ops_wait_and_then_run_as_one(chains):
    x, y = tensors(2)
    z = dygrad.tanh(x * y + 1)
    assert chains == []
    z.data_ptr()
    assert chains == ["multiply add tanh!"]
    np.testing.assert_allclose(z.numpy(), np.tanh(x.numpy() * y.numpy() + 1), atol=1e-6)


@pytest.mark.parametrize("setting", [{"FLAGS_fusion": False}, {"FLAGS_fusion_min_size": 10**6}])
def test_a_flag_turns_it_off(chains, setting):
    x, y = tensors(2)
    with flags_set(**setting):
        (x * y + 1).sum().item()
    assert chains == []


def test_the_nan_check_names_the_op():
    (x,) = tensors(1)
    with flags_set(FLAGS_check_nan_inf=True), pytest.raises(NonFiniteError, match="log gave"):
        (x * 2).log()


def test_errors_are_raised_at_the_call():
    x, y = dygrad.ones(SHAPE, "int32"), dygrad.zeros(SHAPE, "int32")
    with pytest.raises(InvalidArgumentError, match="broadcast"):
        (x + 1) * dygrad.ones([3], "int32")
    with pytest.raises(InvalidArgumentError, match="division by zero"):
        x // (y * 2)
    with pytest.raises(ResourceExhaustedError):
        dygrad.ones([10**7, 1]) + dygrad.ones([1, 10**7])


@pytest.mark.skipif("DYGRAD_TEST_SANITIZED" in os.environ, reason="the sanitizers need the address space")
def test_a_late_lack_of_memory_names_the_op_and_loses_nothing():
    code = """if True:
        import resource, dygrad
        y = (dygrad.ones([20000, 1]) * dygrad.ones([1, 10000])).exp()
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (300 << 20), resource.RLIM_INFINITY))
        try:
            y.data_ptr()
        except dygrad.errors.ResourceExhaustedError as error:
            print(error, round(y[:10].mean().item(), 3))
    """
    found = run_python(code)
    assert "exp, which waited" in found.stdout and found.stdout.endswith(" 2.718\n"), found.stderr


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_a_reduction_takes_a_broadcast_that_is_never_stored(chains, dtype):
    (points,), (means,) = tensors(1, [512, 1, 64], dtype), tensors(1, [32, 64], dtype)
    assert peak_of(lambda: ((points - means) ** 2).sum(-1)) < 512 * 32 * 64 / 4
    assert chains == ["subtract square sum"]


def test_views_pass_down_to_the_inputs(chains):
    (x,), (bias,) = tensors(1), tensors(1, [512])
    y = x * 2 + bias
    (y[:, :256] * y[::-1, 256:].reshape([256, 2, 128]).flatten(1)).astype("float64").data_ptr()
    assert chains == ["multiply add multiply add multiply copy!"]


def test_pieces_are_read_where_they_came_from_and_are_still_copies(chains):
    (x,) = tensors(1)
    values = x.numpy()
    a, b = x.chunk(2, 1)
    assert np.array_equal((a * b).numpy(), values[:, :256] * values[:, 256:])
    assert chains == ["copy copy multiply copy!"]  # The last one is that of numpy().
    a[0], x[1] = 7, 9
    assert np.array_equal(x.numpy()[0], values[0])
    assert np.array_equal(b.numpy(), values[:, 256:])
    assert np.array_equal(a.numpy()[1:], values[1:, :256])


@pytest.mark.training
def test_pieces_that_wait_have_their_gradients():
    (x,) = tensors(1)
    x.stop_gradient = False
    a, b = x.chunk(2, 1)
    (a * b).sum().backward()
    assert np.array_equal(x.grad.numpy(), np.roll(x.numpy(), 256, 1))


def test_a_value_under_a_stencil_is_stored(chains):
    (u,) = tensors(1)
    for _ in range(3):
        u = u[2:] + u[:-2] - u[1:-1]
    u.data_ptr()
    assert chains == ["add subtract!"] * 3


def test_a_value_that_is_read_again_and_again_is_stored_in_the_end(chains):
    x, y = tensors(2)
    held = x * y
    for _ in range(20):
        (held + 1).sum()
    assert chains[0] == "multiply add sum" and chains[-1] == "add sum"


def test_chains_are_bounded_in_length(chains):
    (x,) = tensors(1)
    for _ in range(5000):
        x = x + 1
    x.data_ptr()
    assert max(len(chain.split()) for chain in chains) == 64 and len(chains) < 100


@pytest.mark.parametrize(
    "make",
    [
        lambda: dygrad.ones(SHAPE) + dygrad.ones(SHAPE) + dygrad.ones(SHAPE),
        lambda: dygrad.ones([1024, 512])[:256] * 2,
        lambda: dygrad.ones(SHAPE, "float64").astype("float32"),
    ],
)
def test_results_that_wait_do_not_keep_their_inputs_alive(make):
    kept = []
    peak = peak_of(lambda: kept.extend(make() for _ in range(100)))
    assert peak <= 110 * BYTES
    before = dygrad.device.memory_allocated()
    kept.clear()
    assert before - dygrad.device.memory_allocated() == 100 * BYTES


def test_a_result_takes_the_memory_of_an_input_that_dies():
    code = """if True:
        import dygrad
        y = dygrad.nn.functional.relu(dygrad.ones([512, 512]) + 1)
        y.data_ptr()
        print(dygrad.device.max_memory_allocated() >> 20)
    """
    assert run_python(code).stdout == "1\n"


def test_a_write_first_runs_what_reads_its_target(chains):
    x, y = tensors(2)
    expected = (x.numpy() + 1) * 2
    z, other = (x + 1) * 2, x[128:] * y[128:]
    x[:128] = 0
    assert chains == ["add multiply!"]
    np.testing.assert_array_equal(z.numpy(), expected)
    assert other.shape == [128, 512]


def test_a_write_takes_a_chain(chains):
    x, y = tensors(2)
    x[1:].add_((y * y + 1)[1:])
    dygrad.concat([-y, y])
    assert chains == ["multiply add add!", "negative copy!"]


def test_memory_whose_address_is_out_is_read_at_once():
    (x,) = tensors(1)
    expected = x.numpy() * 2
    before = x * 2
    array = np.from_dlpack(x)
    after = x * 2
    array[...] = 0
    np.testing.assert_array_equal(before.numpy(), expected)
    np.testing.assert_array_equal(after.numpy(), expected)


def test_synchronize_computes_what_python_holds(chains):
    (x,) = tensors(1)
    y = x * 2 + 1
    dygrad.device.synchronize()
    assert chains[-1] == "multiply add!" and y.shape == SHAPE


def test_a_write_waits_for_the_chain_that_another_thread_runs():
    for _ in range(30):
        x, totals = dygrad.ones([1 << 20]), []
        y = x.sin().asin().round()
        thread = threading.Thread(target=lambda y=y, totals=totals: totals.append(y.sum().item()))
        thread.start()
        x[1 << 19 :] = 0
        thread.join()
        assert totals == [1 << 20]


def test_the_profiler_shows_each_chain_with_its_ops():
    x, y = tensors(2)
    with dygrad.profiler.Profiler() as profiler:
        (x * y).exp().sum()
    assert "chain(multiply, exp, sum)" in profiler.summary()


@pytest.mark.training
def test_backward_computes_cheap_values_again_and_the_gradients_together(chains):
    x, y = (each.requires_grad_() for each in tensors(2))

    def step():
        z = 0.5 * x * (1 + dygrad.tanh(0.8 * x * x * x))
        ((z - y) * (z + y)).mean().backward()

    assert peak_of(step) < 2.1 * BYTES
    assert len(chains) == 2 and chains[1].count("!") == 2 and chains[1].count("tanh ") == 1


@pytest.mark.training
def test_a_sum_of_gradients_is_one_pass(chains):
    x, *seeds = tensors(5)
    x.stop_gradient = False
    dygrad.autograd.backward([x + 1 for _ in seeds], seeds)
    assert chains == ["add add add!"]


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int32"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ([70_001], [0]),
        ([3, 40_000], [1]),
        ([600, 1030], [0]),
        ([300, 260], [0]),
        ([200, 257], [0]),
        ([40, 1025], [0]),
        ([20_000, 3], [0]),
        ([9000, 4, 3], [1]),
        ([40, 30, 7, 7], [0, 2, 3]),
        ([8, 33, 500], [0, 2]),
    ],
)
def test_a_reduction_of_a_chain_has_the_same_bits_on_any_threads(shape, axes, dtype):
    x, y = data(0, shape, dtype), data(1, shape[1:], dtype)

    def results():
        return [bits(op(x * y + x, axes)) for op in (dygrad.sum, dygrad.amax)]

    with flags_set(FLAGS_fusion=False):
        expected = results()
    assert at_thread_counts(results, 1, 2, 5) == [expected] * 3


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_chain_with_more_values_than_registers_has_the_same_bits(dtype):
    inputs = [data(seed, [33_000], dtype, is_wild=True) for seed in range(40)]

    def results():
        terms = [x * (0.5 + i) for i, x in enumerate(inputs[:20])]
        first = sum(terms[1:], terms[0])
        for term in terms:
            first = dygrad.maximum(first, term)
        return bits(first), bits(sum(inputs))

    with flags_set(FLAGS_fusion=False):
        expected = results()
    assert results() == expected


@pytest.mark.parametrize("isa", native.supported_isas()[:-1])
def test_random_programs_have_the_same_bits_on_lower_instruction_sets(isa):
    found = run_python(
        "from tests.stress.endurance.fusion import main; main(300)", os.environ | {"DYGRAD_ISA": isa}
    )
    assert found.returncode == 0, found.stdout + found.stderr


@pytest.mark.parametrize("number", [3, 0.3, np.uint64(2**63 - 1).view("float64").item()])
def test_bfloat16_chains_round_every_value_as_single_ops_do(number):
    def bits():
        x = dygrad.arange(-(2**15), 2**15).astype("int16").view("bfloat16")
        y = x.roll(77)
        return ((x * y - x) / y * number + x * 1.5).view("int16").tolist()

    with flags_set(FLAGS_fusion=False):
        expected = bits()
    assert bits() == expected
