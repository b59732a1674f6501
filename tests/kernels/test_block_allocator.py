"""The GPU's allocator, over segments that are only addresses."""

import gc
import random
import threading
import time
import weakref
from itertools import pairwise
from types import SimpleNamespace

import pytest

from dygrad.errors import ResourceExhaustedError
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.place import Place
from dygrad.kernels.core.tensor import empty

MIB = 1 << 20


class Segment:
    def __init__(self, ptr, size):
        self.ptr, self.size = ptr, size

    def __del__(self):
        time.sleep(0)  # The driver lets other threads run.


class Memory:
    """Its segments touch, so that joining across two of them would show."""

    def __init__(self, capacity=1 << 50, fence=None):
        self.capacity, self.segments, self.top, self.requests = capacity, weakref.WeakSet(), 1 << 30, 0
        backend = SimpleNamespace(allocate=self.allocate, fence=fence)
        self.device = Device(Place("addresses"), backend, listed=False)
        self.allocator = self.device.allocator

    def allocate(self, nbytes):
        if nbytes > self.capacity - self.allocator.reserved:
            raise MemoryError
        self.top += nbytes
        self.requests += 1
        self.segments.add(segment := Segment(self.top - nbytes, nbytes))
        time.sleep(0)
        return segment

    def take(self, nbytes):
        return empty((int(nbytes),), "uint8", self.device)

    def check(self, live):
        spans = sorted((x._storage.buffer.ptr, x._storage.buffer.size, x.size) for x in live)
        assert all(start + size <= later for (start, size, _), (later, _, _) in pairwise(spans))
        for start, size, needed in spans:
            assert start % 256 == 0 and 0 <= size - needed <= 256
            assert any(each.ptr <= start <= each.ptr + each.size - size for each in self.segments)
        assert self.allocator.allocated == sum(size for _, size, _ in spans)
        assert self.allocator.reserved == sum(each.size for each in self.segments) <= self.capacity

    def overhead(self):
        return self.allocator.peak_reserved / self.allocator.peak_allocated


def churn(memory, seed, steps, check=None):
    rng, live = random.Random(seed), []
    for _ in range(steps):
        action = rng.random()
        if action < 0.5 or not live:
            live.append(memory.take(2 ** rng.uniform(0, 27) - 1))
        elif action < 0.98:
            live.pop(rng.randrange(len(live)))
        elif action < 0.99:
            memory.allocator.empty_cache()
        else:
            memory.allocator.set_cache_limit(rng.choice([0, 30 * MIB, 1 << 50]))
        if check:
            check(live)
    return live


@pytest.mark.parametrize("fence", [None, lambda ptr, nbytes: None], ids=["plain", "fenced"])
@pytest.mark.parametrize("seed", range(3))
def test_random_use_keeps_blocks_apart_and_counted_and_ends_in_whole_segments(seed, fence):
    memory = Memory(fence=fence)
    churn(memory, seed, 1000, memory.check)
    memory.allocator.empty_cache()
    assert memory.allocator.reserved == 0 and not memory.segments


def test_threads_may_allocate_and_free_while_the_driver_runs():
    memory, kept = Memory(), []
    threads = [threading.Thread(target=lambda n=n: kept.extend(churn(memory, n, 2000))) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    memory.check(kept)
    kept.clear()
    memory.allocator.empty_cache()
    assert not memory.segments


def test_a_freed_block_is_split_and_joined_again():
    memory = Memory()
    start = memory.take(64 * MIB)._storage.buffer.ptr
    parts = [memory.take(16 * MIB) for _ in range(4)]
    assert [part._storage.buffer.ptr - start for part in parts] == [0, 16 * MIB, 32 * MIB, 48 * MIB]
    for index in (0, 2, 3, 1):
        parts[index] = None
    assert memory.take(64 * MIB)._storage.buffer.ptr == start and memory.requests == 1


def test_a_small_tensor_does_not_hold_on_to_a_large_segment():
    memory = Memory()
    memory.take(64 * MIB)
    small = memory.take(4)
    memory.allocator.empty_cache()
    assert memory.allocator.reserved == 2 * MIB and small.size == 4


def training(memory, lengths):
    """Like GPT-2: activations and logits that grow with the length, gradients, and moments made late."""
    sizes = [154 * MIB, *[size * MIB for size in (7, 2.3, 9, 9, 0.01)] * 12]
    state = [memory.take(size) for size in sizes]
    for length in lengths:
        unit, gradients = 24576 * length, []
        saved = [memory.take(width * unit) for width in (2, 1, 3, 1, 2, 1, 4, 4, 2, 0.003) * 12]
        for width in (65, 130, 130, 65):
            flowing = memory.take(width * unit)
        while saved:
            flowing = memory.take(saved.pop().size)
            gradients += map(memory.take, sizes[len(saved) // 2 :][: len(saved) % 2])
        state += map(memory.take, sizes * 2 * (len(state) == len(sizes)))
        del flowing, gradients


def decoding(memory, lengths):
    """Each layer's keys and values are joined anew for each token."""
    caches = [None] * 24
    for length in sorted(lengths):
        for layer in range(24):
            caches[layer] = memory.take(length * 100_000)


def queueing(memory, lengths):
    """Lifetimes overlap, so no segment is idle for long."""
    rng, live = random.Random(0), [None] * 100
    for length in lengths * 40:
        live[rng.randrange(100)] = memory.take(length * rng.choice([10, 3000, 100_000]))


LENGTHS = random.Random(0).sample(range(64, 1025), 40)


@pytest.mark.parametrize(
    "lengths", [LENGTHS, sorted(LENGTHS), sorted(LENGTHS)[::-1]], ids=["any", "up", "down"]
)
@pytest.mark.parametrize(("pattern", "bound"), [(training, 1.3), (decoding, 1.3), (queueing, 1.5)])
def test_varying_sizes_reserve_little_more_than_their_peak(pattern, bound, lengths):
    pattern(memory := Memory(), lengths)
    assert memory.overhead() <= bound


def test_a_loop_over_varying_sizes_stops_calling_the_driver():
    memory, counts = Memory(), []

    def lengths():
        for _ in range(4):
            yield from LENGTHS
            counts.append(memory.requests)

    training(memory, lengths())
    assert counts[1] == counts[3]


def test_running_out_releases_idle_segments_and_cycles_and_asks_for_no_more_than_it_needs():
    memory = Memory(23 * MIB)
    memory.take(100)
    gc.collect()
    cycle = [memory.take(20 * MIB)]
    cycle.append(cycle)
    del cycle
    memory.check([memory.take(23 * MIB)])


def test_running_out_for_good_names_the_gaps_and_loses_nothing():
    memory = Memory(20 * MIB)
    live = [memory.take(5 * MIB) for _ in range(4)][::2]
    for size in (6 * MIB, 2**63 - 1):
        with pytest.raises(ResourceExhaustedError):
            memory.take(size)
    with pytest.raises(ResourceExhaustedError, match=r"hold 10,485,760 bytes.*10,485,760 lie in gaps"):
        memory.take(6 * MIB)
    memory.check(live)
