"""Ops whose composites loop have kernels, which give the CPU's values across blocks and teams."""

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad.kernels.core.device import as_device
from dygrad.kernels.cuda.catalogue import KERNELS, Kernel, program
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops.sampling_grad import expansion
from tests.cuda.test_kernels import assert_like_cpu, integers, normal

pytestmark = pytest.mark.training

SHAPES = np.geomspace(1e-3, 1e6, 700)


def ctc(scores, labels, steps, lengths):
    loss = F.ctc_loss(scores.requires_grad_(), labels, steps, lengths, reduction="none")
    return [loss, *dygrad.grad(loss.sum(), scores)]


def viterbi(*inputs):
    return [result for bounded in (False, True) for result in OPS["viterbi"](*inputs, bounded)]


def test_ctc_with_more_states_than_a_block_has_threads(any_grid):
    labels = 1 + np.arange(3 * 140).reshape(3, 140) % 4
    lengths = np.array([150, 9, 1]), np.array([140, 4, 0])
    assert_like_cpu(ctc, normal(150, 3, 5), labels.astype("int32"), *lengths, tolerance=2e-6)


def test_viterbi_with_more_tags_than_a_block_has_threads(any_grid):
    assert_like_cpu(viterbi, np.round(normal(3, 4, 260)), np.round(normal(260, 260)), np.array([4, 0, 2]))


def test_the_barrier_between_steps_is_missed_when_removed(emulator, monkeypatch):
    inputs = [dygrad.to_tensor(x) for x in (normal(6, 1, 5), np.ones((1, 3, 5), bool), [6], [4])]
    expected, chosen = OPS["path_sum"](*inputs).item(), KERNELS["path_sum<float>"]
    text = "".join(program([chosen]).rsplit("__syncthreads();", 1))
    mutant = Kernel(
        "runtime/platform.cuh", chosen.name, lambda: [text[text.index('#line 1 "runtime/types') :]]
    )
    backend = as_device("gpu").backend
    monkeypatch.setitem(backend._loaded, chosen, backend.card.load(mutant))
    assert OPS["path_sum"](*inputs).item() != expected


@pytest.mark.parametrize("shape", [(3, 70, 70), (300, 9), (2, 5, 140)])
def test_lu(any_grid, shape):
    assert_like_cpu(lambda x: [*OPS["lu"](x)], normal(*shape).astype("float64"), tolerance=1e-12)


@pytest.mark.parametrize(("size", "columns"), [(150, 1), (40, 37)])
def test_substitution(any_grid, size, columns):
    def solutions(x, y):
        return [OPS["substitute"](x, y, upper, upper) for upper in (False, True)]

    x = normal(2, size, size) / size + np.eye(size)
    assert_like_cpu(solutions, x, normal(2, size, columns).astype("float64"), tolerance=1e-14)


def test_draws_by_rejection_have_the_cpus_values(any_grid):
    def counts(means):
        trials = dygrad.full_like(means, np.inf), (3 * means).ceil()
        return [OPS["random_binomial"](count, means, 2**64 - 5, 9) for count in trials]

    def gammas(a):
        logs = OPS["random_gamma"](a, True, 2**64 - 5, 9)
        return [logs / (1 + 1 / a), OPS["gamma_slope"](a, logs, expansion()) * a / (1 + 1 / a)]

    assert_like_cpu(counts, SHAPES)
    assert_like_cpu(gammas, SHAPES, tolerance=1e-10)


def test_special_functions(any_grid):
    assert_like_cpu(lambda a, x: OPS["incomplete_gamma"](a, x, True), SHAPES, SHAPES * 1.001, tolerance=1e-12)
    x = np.concatenate([6 * integers(2**60, 700) - 2**61, [-(2**63), 0]])
    assert_like_cpu(OPS["gcd"], x, np.roll(x, 1))


def test_launches_do_not_grow_with_the_steps_of_a_sequence(emulator):
    counts = set()
    for steps in 5, 40:
        x, lengths = dygrad.randn([steps, 2, 4]), dygrad.full([2], steps, "int64")
        emulator.calls.clear()
        viterbi(x.transpose([1, 0, 2]), dygrad.ones([4, 4]), lengths)
        ctc(x, dygrad.ones([2, 2], "int32"), lengths, dygrad.full([2], 2, "int64"))
        counts.add(emulator.calls.total() - emulator.calls["upload"])
    assert len(counts) == 1
