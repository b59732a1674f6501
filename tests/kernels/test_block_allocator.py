"""The GPU's allocators, over a driver that has only addresses."""

import gc
import random
import struct
import sys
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
from dygrad.kernels.cuda.runtime.allocators import MappedAllocator, new_allocator

MIB = 1 << 20


class Segment:
    def __init__(self, ptr, size):
        self.ptr, self.size = ptr, size

    def __del__(self):
        time.sleep(0)  # The driver lets other threads run.


@pytest.fixture(params=["mapped", "segments"])
def kind(request):
    return request.param


class Driver:
    """The virtual memory of card 1, by the rules and the structures of cuda.h."""

    def __init__(self, card):
        self.card, self.ranges, self.handles, self.pages = card, [], {}, {}

    def cuMemAddressReserve(self, start, size, alignment, hint, flags):
        start[0] = (len(self.ranges) + 1) << 54 | alignment.value
        self.ranges.append(range(start[0], start[0] + size.value))

    def cuMemCreate(self, handle, size, properties, flags):
        assert struct.unpack("4i2q", properties) == (1, 0, 1, 1, 0, 0) and size.value % (2 * MIB) == 0
        if not self.card.has_room(size.value):
            return 2
        handle[0] = self.card.requests
        self.handles[handle[0]] = size.value

    def cuMemMap(self, ptr, size, offset, handle, flags):
        assert ptr.value not in self.pages and self.handles[handle.value] == size.value
        assert any(ptr.value in each and ptr.value + size.value - 1 in each for each in self.ranges)
        self.pages[ptr.value] = 0
        self.card.held += size.value

    def cuMemRelease(self, handle):
        del self.handles[handle.value]

    def cuMemSetAccess(self, ptr, size, access, count):
        assert (struct.unpack("3i", access), count.value, self.pages[ptr.value]) == ((1, 1, 3), 1, 0)
        self.pages[ptr.value] = size.value

    def cuMemUnmap(self, ptr, size):
        assert self.pages.pop(ptr.value) == size.value
        self.card.held -= size.value


class Memory:
    """A card. Its segments touch, so that joining across two of them would show."""

    index = 1

    def __init__(self, kind, capacity=1 << 37):
        self.capacity, self.segments, self.top = capacity, weakref.WeakSet(), 1 << 30
        self.requests = self.held = self.waits = 0
        self.driver = Driver(self) if kind == "mapped" else SimpleNamespace(pages={})
        self.fence = (lambda ptr, nbytes: None) if kind == "fenced" else None
        backend = SimpleNamespace(new_allocator=lambda *args: new_allocator(*args, self))
        self.device = Device(Place("addresses"), backend, listed=False)
        self.allocator = self.device.allocator
        assert isinstance(self.allocator, MappedAllocator) == (kind == "mapped")

    def properties(self):
        return "addresses", self.capacity

    def select(self):
        pass

    empty_pool = select

    def synchronize_streams(self):
        self.waits += 1

    def has_room(self, nbytes):
        time.sleep(0) if threading.active_count() > 1 else None
        self.requests += 1
        return nbytes + self.held + sum(each.size for each in self.segments) <= self.capacity

    def allocate(self, nbytes):
        if not self.has_room(nbytes):
            raise MemoryError
        self.top += nbytes
        self.segments.add(segment := Segment(self.top - nbytes, nbytes))
        return segment

    def take(self, nbytes):
        return empty((int(nbytes),), "uint8", self.device)

    def check(self, live):
        spans = sorted((x._storage.buffer.ptr, x._storage.buffer.size, x.size) for x in live)
        assert all(start + size <= later for (start, size, _), (later, _, _) in pairwise(spans))
        for start, size, needed in spans:
            assert start % 256 == 0 and 0 <= size - needed <= 256
            if pages := self.driver.pages:
                covered = sum(max(min(start + size, at + n) - max(start, at), 0) for at, n in pages.items())
                assert covered == size
            else:
                assert any(each.ptr <= start <= each.ptr + each.size - size for each in self.segments)
        assert self.allocator.allocated == sum(size for _, size, _ in spans)
        assert self.allocator.reserved == self.held + sum(each.size - 256 for each in self.segments)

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


@pytest.mark.parametrize("kind", ["mapped", "segments", "fenced"])
@pytest.mark.parametrize("seed", range(3))
def test_random_use_keeps_blocks_apart_and_counted_and_leaves_nothing(seed, kind):
    memory = Memory(kind)
    churn(memory, seed, 1000, memory.check)
    memory.allocator.empty_cache()
    assert memory.allocator.reserved == memory.held == 0 and not memory.segments


def test_threads_may_allocate_and_free_while_the_driver_runs(kind):
    memory, kept = Memory(kind), []
    threads = [threading.Thread(target=lambda n=n: kept.extend(churn(memory, n, 2000))) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    memory.check(kept)
    kept.clear()
    memory.allocator.empty_cache()
    assert not memory.segments and not memory.held


def test_a_freed_block_is_split_and_joined_again(kind):
    memory = Memory(kind)
    start = memory.take(64 * MIB)._storage.buffer.ptr
    requests = memory.requests
    parts = [memory.take(16 * MIB) for _ in range(4)]
    assert [part._storage.buffer.ptr - start for part in parts] == [0, 16 * MIB, 32 * MIB, 48 * MIB]
    for index in (0, 2, 3, 1):
        parts[index] = None
    assert memory.take(64 * MIB)._storage.buffer.ptr == start and memory.requests == requests


def test_a_small_tensor_does_not_hold_on_to_a_large_segment(kind):
    memory = Memory(kind)
    memory.take(64 * MIB)
    small = memory.take(4)
    memory.allocator.empty_cache()
    assert 2 * MIB - 256 <= memory.allocator.reserved <= 2 * MIB and small.size == 4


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
def test_varying_sizes_reserve_little_more_than_their_peak(pattern, bound, lengths, kind):
    pattern(memory := Memory(kind), lengths)
    assert memory.overhead() <= bound + 0.1 * (kind == "segments") and not memory.waits


def test_a_loop_over_varying_sizes_stops_calling_the_driver(kind):
    memory, counts = Memory(kind), []

    def lengths():
        for _ in range(4):
            yield from LENGTHS
            counts.append(memory.requests)

    training(memory, lengths())
    assert counts[1] == counts[3]


def test_running_out_collects_cycles_and_empties_the_other_pool(kind):
    memory = Memory(kind, 33 * MIB)
    memory.take(100)
    gc.collect()
    cycle = [memory.take(7 * MIB)]
    cycle.append(cycle)
    del cycle
    memory.check([memory.take(32 * MIB)])


def test_running_out_for_good_names_the_gaps_and_loses_nothing(kind):
    memory = Memory(kind, 40 * MIB)
    live = [memory.take(5 * MIB) for _ in range(6)][::2]
    for size in (30 * MIB, 2**40, 2**55):
        with pytest.raises(ResourceExhaustedError, match=r"hold 15,728,640 bytes.* lie in gaps"):
            memory.take(size)
    memory.check(live)


def test_growing_continues_the_free_end():
    memory = Memory("mapped")
    memory.take(40 * MIB)
    assert memory.take(60 * MIB).size <= memory.held == 64 * MIB


def test_pages_between_tensors_are_released_after_a_wait_and_mapped_again():
    memory = Memory("mapped", 96 * MIB)
    first, middle, last = (memory.take(size * MIB) for size in (16, 48, 16))
    del middle
    with pytest.raises(ResourceExhaustedError):
        memory.take(80 * MIB)
    assert (memory.held, memory.waits) == (32 * MIB, 1)
    memory.check([first, last, memory.take(64 * MIB)])
    middle = memory.take(48 * MIB)
    memory.check([first, middle, last])


def test_freeing_beyond_the_limit_keeps_an_exception_that_is_being_raised(kind, monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", pytest.fail)
    memory = Memory(kind)
    memory.allocator.set_cache_limit(0)
    with pytest.raises(ZeroDivisionError):
        print(memory.take(3 * MIB), 1 / 0)
    assert memory.allocator.reserved == 0
