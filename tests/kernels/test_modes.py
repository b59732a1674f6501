import threading
from functools import partial

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core import modes
from dygrad.kernels.core.scope import Swapped


class Noting(modes.Mode):
    def __init__(self, label, seen):
        self.label, self.seen = label, seen

    def __call__(self, op, args):
        self.seen.append((self.label, op.name))
        return op(*args)


class Writes(modes.Mode):
    def __init__(self):
        self.storages = []

    def before_write(self, target):
        self.storages.append(target._storage)


def entered(level, mode):
    return Swapped((partial(modes.swap_mode, level), mode))


@pytest.mark.parametrize("order", [(300, 200), (200, 300)])
def test_a_call_passes_the_modes_by_level_and_once_each(order):
    x, seen = dygrad.ones([2]), []
    with entered(order[0], Noting(order[0], seen)), entered(order[1], Noting(order[1], seen)):
        y = x + x
    assert seen == [(300, "add"), (200, "add")] and y.tolist() == [2, 2]
    assert not modes.is_intercepting()


def test_another_thread_does_not_enter_a_mode():
    x, seen, sums = dygrad.ones([2]), [], []
    with entered(200, Noting("mine", seen)):
        thread = threading.Thread(target=lambda: sums.append(x + x))
        thread.start()
        thread.join()
    assert seen == [] and sums[0].tolist() == [2, 2]


def test_an_error_leaves_the_stack_whole():
    x, seen = dygrad.ones([2]), []
    other = dygrad.ones([3])
    with entered(200, Noting("mode", seen)):
        with pytest.raises(ValueError, match="broadcast"):
            x + other
        x * x
    assert [name for _, name in seen] == ["add", "multiply"]


WRITES = {
    "set_value": lambda x: x.set_value(np.float32([3, 4])),
    "copy_": lambda x: x.copy_(x + 1),
    "item": lambda x: x.__setitem__(0, 5),
    "add_": lambda x: x.add_(x),
    "clip_": lambda x: x.clip_(2, 3),
    "zero_": lambda x: x.zero_(),
    "normal_": lambda x: x.normal_(),
    "out": lambda x: dygrad.exp(x, out=x),
    "initializer": lambda x: dygrad.nn.initializer.Constant(7)(x),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_every_write_passes_through_the_stack(write):
    class Refusing(modes.Mode):
        def __call__(self, op, args):
            if not op.outputs or op.name.endswith("_"):
                raise PermissionError
            return op(*args)

    x, log = dygrad.ones([2]), Writes()
    with entered(200, Refusing()), pytest.raises(PermissionError):
        write(x)
    assert x.tolist() == [1, 1]
    with entered(modes.WRITE_LOG, log), dygrad.amp.auto_cast():
        write(x)
    assert x._storage in log.storages and x.tolist() != [1, 1]


@pytest.mark.parametrize("share", [lambda x: x.data_ptr(), np.from_dlpack])
def test_an_address_that_leaves_marks_its_storage(share):
    x = dygrad.ones([2]) * 2
    assert x.numpy().sum() == 4 and not x._storage.exposed
    share(x[1:])
    assert x._storage.exposed
