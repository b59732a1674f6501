import os
import sys
import textwrap

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core import memory
from dygrad.kernels.core.device import CPU
from tests.support import run_python

MIB = 1 << 20


@pytest.fixture
def allocator():
    before = dygrad.get_flags("FLAGS_allocator_cache_mb")
    dygrad.set_flags({"FLAGS_allocator_cache_mb": 4})
    CPU.allocator.empty_cache()
    yield CPU.allocator
    dygrad.set_flags(before)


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


def mebibytes(count):
    """Its pages are never touched."""
    return dygrad.empty([int(count * MIB)], "uint8")


@pytest.mark.parametrize("order", [sorted, reversed, np.random.default_rng(0).permutation])
def test_steps_of_many_sizes_reserve_about_what_the_largest_needs(order):
    CPU.allocator.empty_cache()
    base = CPU.allocator.peak_reserved = CPU.allocator.reserved
    for size in 3 * list(order(np.geomspace(0.1, 8, 40))):
        [mebibytes(size) for _ in range(12)]
    assert CPU.allocator.peak_reserved <= 2 * (base + 12 * 8 * MIB)


def pyramid():
    """As inference does, with few tensors at a time, of many sizes."""
    held = []
    for size in np.geomspace(40, 0.3, 25):
        held = [*held[-1:], mebibytes(size)]


@pytest.mark.skipif(memory.address_room() is not None, reason="the address space is limited")
@pytest.mark.parametrize("step", [pyramid, lambda: [mebibytes(size) for size in (400, 400, 300, 200, 9)]])
def test_a_steady_loop_stops_asking_for_memory(step):
    CPU.allocator.empty_cache()
    for _ in range(4):
        obtained = CPU.allocator.ever_obtained
        step()
    assert CPU.allocator.ever_obtained == obtained
    CPU.allocator.empty_cache()
    assert CPU.allocator.reserved == CPU.allocator.allocated


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, and limits that are enforced")
@pytest.mark.parametrize(("limit", "field"), [("RLIMIT_AS", 0), ("RLIMIT_DATA", 5)])
def test_the_cache_leaves_a_limited_address_space_to_others(limit, field):
    run_python(f"""
import resource, numpy, dygrad
used = int(open("/proc/self/statm").read().split()[{field}]) * resource.getpagesize()
resource.setrlimit(resource.{limit}, (used + (400 << 20),) * 2)
for mebibytes in 8, 1:
    [dygrad.empty([mebibytes << 20], "uint8") for _ in range(360 // mebibytes)]
    numpy.empty(360 << 20, "uint8")
""")


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": 64 * MIB, "a/b/memory.swap.max": 0}, 64),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 64 * MIB, "memory.swap.max": 8 * MIB}, 72),
        ("0::/", {"memory.max": 64 * MIB}, 96),
        ("4:cpu,memory:/a b\n0::/", {"memory/a b/memory.limit_in_bytes": 64 * MIB}, 96),
        ("4:memory:/outside", {"memory/memory.memsw.limit_in_bytes": 80 * MIB}, 80),
    ],
)
def test_the_limits_of_the_own_cgroup_and_those_above_count(monkeypatch, groups, limits, expected):
    files = {os.path.join("/sys/fs/cgroup", name): f"{value}\n" for name, value in limits.items()}
    files |= {"/proc/self/cgroup": groups + "\n", "/proc/meminfo": "SwapTotal: 32768 kB\n"}
    monkeypatch.setattr(memory, "_read", lambda path, separator=None: files.get(path, "").split(separator))
    assert memory.host_limit() == expected * MIB
    CPU.allocator.empty_cache()
    with pytest.raises(MemoryError, match="on cpu"):
        mebibytes(100)


@pytest.mark.skipif(sys.platform != "linux" or "DYGRAD_TEST_SANITIZED" in os.environ, reason="reads /proc")
def test_a_full_cache_offers_old_blocks_to_the_system_and_not_the_one_in_use():
    code = """
        import re
        import dygrad
        from dygrad.kernels.core import allocator

        def offered():
            with open("/proc/self/smaps_rollup") as file:
                return int(re.search(r"LazyFree: +(\\d+)", file.read())[1]) >> 10

        allocator.host_limit = lambda: 256 << 20  # so 16 MiB stay resident
        dygrad.device.empty_cache()
        old = [dygrad.ones([1 << 20]) for _ in range(8)]
        del old
        dygrad.ones([1 << 19])
        before = offered()
        assert 16 <= before <= 20, before
        block = dygrad.ones([1 << 19])
        assert offered() == before
        del block
        assert offered() == before
    """
    result = run_python(textwrap.dedent(code))
    assert result.returncode == 0, result.stderr
