"""A step that raises has moved all parameters or none."""

import itertools
import os
import signal
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.kernels.core.modes import add_observer, remove_observer
from dygrad.optimizer import SGD, Adam, AdamWMini, Lamb
from dygrad.optimizer._plan import separate_overlaps
from tests.support import leaf, run_python


@contextmanager
def intercepted(function):
    add_observer(function)
    try:
        yield
    finally:
        remove_observer(function)


def with_gradients(*params):
    for param in params:
        param.sum().backward()
    return list(params)


def counts(optimizer):
    return [state.steps.value for state in optimizer._states.values()]


@pytest.mark.parametrize("kind", [Adam, Lamb])
def test_ctrl_c_waits_for_the_last_parameter(kind):
    params = with_gradients(leaf([1.0]), leaf([1.0]), leaf([1.0], "float64"))
    optimizer, calls = kind(0.5, parameters=params), itertools.count()

    def interrupt(op, args, proceed):
        if op.name in ("adam", "lamb") and next(calls) == 1:
            os.kill(os.getpid(), signal.SIGINT)
        return proceed(op, args)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), intercepted(interrupt):
            optimizer.step()
    finally:
        signal.signal(signal.SIGINT, before)
    assert [param.item() for param in params] == pytest.approx([0.5] * 3, rel=1e-5)
    assert counts(optimizer) == [1] * 3


@pytest.mark.parametrize("ran", [False, True])
def test_a_step_counts_just_if_its_kernel_ran(ran):
    optimizer = Adam(parameters=with_gradients(leaf([1.0])))

    def fail(op, args, proceed):
        if op.name != "adam":
            return proceed(op, args)
        if ran:
            proceed(op, args)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), intercepted(fail):
        optimizer.step()
    assert counts(optimizer) == [ran]


def test_a_bad_parameter_or_gradient_is_found_before_any_write():
    overlapping = dygrad.ones([3], "float64").unfold(0, 2, 1).detach().requires_grad_()
    good, other = with_gradients(leaf([1.0]), leaf([1.0], "float64"))
    with pytest.raises(RuntimeError, match="overlap"):
        SGD(0.5, [good, *with_gradients(overlapping)]).step()
    with pytest.raises(ValueError, match="must have its shape"):
        SGD(0.5, [good, other], grad_clip=lambda pairs: [(p, g.astype("float32")) for p, g in pairs]).step()
    assert good.item() == 1


def test_the_nan_check_lets_the_step_finish():
    first, second = with_gradients(leaf([1.0]), leaf([1.0], "float64"))
    first.grad = dygrad.full([1], np.nan)
    dygrad.set_flags({"FLAGS_check_nan_inf": True})
    try:
        with pytest.raises(dygrad.errors.NonFiniteError):
            SGD(0.5, [first, second]).step()
    finally:
        dygrad.set_flags({"FLAGS_check_nan_inf": False})
    assert second.item() == 0.5


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("regularizer", [None, dygrad.regularizer.L1Decay(0.1)])
@pytest.mark.parametrize("kind", [Lamb, AdamWMini])
def test_a_composite_needs_no_more_memory_than_it_took_beforehand(kind, regularizer, dtype, monkeypatch):
    net = nn.Sequential(
        *[nn.Linear(64, 64, dygrad.ParamAttr(regularizer=regularizer), False) for _ in range(3)]
    )
    with_gradients(*net.to(dtype=dtype).parameters())
    given = {"parameters": net.parameters()} if kind is Lamb else {"named_parameters": net.named_parameters()}
    optimizer, peaks = kind(multi_precision=True, **given), []
    for _ in range(3):
        dygrad.device.reset_max_memory_allocated()
        optimizer.step()
        peaks.append(dygrad.device.max_memory_allocated())
        if peaks[1:]:
            monkeypatch.setattr(optimizer, "_require_memory", lambda *_: None)
    assert peaks[2] < peaks[1]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_step_that_lacks_memory_moves_nothing():
    done = run_python("""
import resource, dygrad
dygrad.set_num_threads(1)
limits = resource.getrlimit(resource.RLIMIT_AS)
for kind, sparse in ("Adam", True), ("Lamb", False), ("SGD", False):
    small, table = dygrad.ones([1], "float64").requires_grad_(), dygrad.zeros([2**19, 20]).requires_grad_()
    (small.sum() + dygrad.nn.functional.embedding(dygrad.arange(1), table, sparse=sparse).sum()).backward()
    optimizer = getattr(dygrad.optimizer, kind)(parameters=[small, table])
    optimizer.step()
    before = small.item()
    saving = kind == "SGD" and (table * table).sum()  # so the step must copy the table
    dygrad.device.empty_cache()
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**23, limits[1]))
    try:
        optimizer.step()
    except MemoryError:
        print(small.item() == before, [state.steps.value for state in optimizer._states.values()])
    resource.setrlimit(resource.RLIMIT_AS, limits)
""")
    assert done.stdout.splitlines() == ["True [1, 1]"] * 3, done.stderr


def test_only_views_that_overlap_get_calls_of_their_own():
    flat = dygrad.zeros([10])
    views = [flat[6:], flat[:2], flat[5:7], flat[2:4], dygrad.zeros([10]), flat[7:]]
    assert separate_overlaps(views, list(range(6))) == [[0, 1, 3, 4], [2], [5]]
