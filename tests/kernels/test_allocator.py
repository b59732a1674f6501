import pytest

import dygrad
from dygrad.kernels.core.device import CPU


@pytest.fixture
def allocator():
    dygrad.set_flags({"FLAGS_allocator_cache_mb": 4})
    CPU.allocator.empty_cache()
    yield CPU.allocator
    dygrad.set_flags({"FLAGS_allocator_cache_mb": 1024})


def test_freed_memory_is_reused(allocator):
    dygrad.empty([1000])
    reserved = allocator.reserved
    for _ in range(10):
        dygrad.empty([1000])
    assert allocator.cached > 0
    assert allocator.reserved == reserved


def test_blocks_are_large_enough_and_waste_little(allocator):
    for nbytes in [
        *range(1, 5000, 7),
        *(2**power + extra for power in range(12, 26) for extra in (-1, 0, 1)),
    ]:
        before = allocator.allocated
        held = dygrad.empty([nbytes], "uint8")
        assert nbytes <= allocator.allocated - before <= max(nbytes + 63, nbytes * 1.25)
        del held


def test_the_cache_is_bounded_and_keeps_the_size_in_use(allocator):
    for size in range(100_000, 3_000_000, 100_000):
        dygrad.empty([size], "uint8")
        dygrad.empty([77], "uint8")
        assert allocator.cached <= 4 << 20
    cached = allocator.cached
    held = dygrad.empty([77], "uint8")
    assert allocator.cached < cached
    del held
