import gc

import pytest

import dygrad
from dygrad import device as devices
from dygrad.errors import ResourceExhaustedError

MIB = 1 << 20


def mebibytes(count):
    return dygrad.empty([count * MIB], "uint8")


@pytest.mark.parametrize("name", ["cpu", "numpy:1"])
def test_the_figures_follow_tensors_and_the_cache(name):
    dygrad.set_device(name)
    gc.collect()
    devices.empty_cache()
    devices.reset_peak_memory_stats()
    base = devices.memory_allocated()

    def figures():
        names = ["memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"]
        return [(getattr(devices, figure)(name) - base) / MIB for figure in names]

    kept, dropped = mebibytes(1), mebibytes(2)
    assert figures() == [3, 3, 3, 3]
    del dropped
    assert figures() == [1, 3, 3, 3]
    devices.reset_max_memory_allocated()
    devices.empty_cache()
    assert figures() == [1, 1, 1, 3]
    devices.reset_max_memory_reserved()
    assert figures() == [1, 1, 1, 1] and kept.size == MIB


def test_running_out_empties_the_cache_and_collects_cycles_then_retries(variant):
    dygrad.set_device(variant(capacity=4 * MIB))
    mebibytes(2)
    cycle = [mebibytes(1)]
    cycle.append(cycle)
    del cycle
    assert devices.memory_reserved() == 3 * MIB
    assert mebibytes(4).size == devices.memory_reserved() == 4 * MIB


def test_running_out_for_good_gives_the_figures_and_loses_nothing(variant):
    name = variant(capacity=4 * MIB)
    dygrad.set_device(name)
    kept = mebibytes(2).fill_(7)
    with pytest.raises(MemoryError, match=f"3,145,728 bytes on {name}:0.*hold 2,097,152 bytes") as raised:
        mebibytes(3)
    assert isinstance(raised.value, ResourceExhaustedError)
    assert (kept[:2] + 1).tolist() == [8, 8]


def test_the_host_refuses_an_impossible_size():
    with pytest.raises(ResourceExhaustedError, match="on cpu"):
        mebibytes(1 << 35)


def test_synchronize_reaches_the_device(calls):
    devices.synchronize()
    devices.synchronize("numpy")
    assert calls == {"synchronize": 1}
