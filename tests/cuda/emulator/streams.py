"""Stands in for kernels/cuda/libraries/streams.py, with the slowest streams that CUDA allows.

Work on a stream other than the default one runs only when the default stream waits for it. An event is done
only after it has been asked about a few times. Whatever depends on luck on a card is a fault here.
"""

import itertools
import weakref
from collections import defaultdict

import numpy as np

POLLS = 3
_handles = itertools.count(1000)


class OrderFault(AssertionError):
    """Streams, events or pinned memory were used in a way that races on a card."""


class Event:
    def __init__(self, stream, position, time):
        self.stream, self.position, self.time, self.polls = stream, position, time, 0


class Streams:
    is_rocm = False

    def __init__(self, index):
        self.index, self.faults = index, []
        self.queues, self.issued = defaultdict(list), defaultdict(int)
        self.finished = defaultdict(int)  # how much of each stream the host knows to be done
        self.caught_up = {}  # the time of the default stream for which each other one has waited
        self.readers = {}  # of pinned memory, by its address

    def time(self):
        """It advances with all work on the default stream."""
        from tests.cuda.emulator.runtime import calls

        return sum(calls.values()) - calls["pinned upload"] - calls["pageable upload"]

    def create(self):
        return next(_handles)

    def enqueue(self, stream, work):
        self.check()
        if stream and self.caught_up.pop(stream, None) != self.time():
            raise OrderFault("a stream does not wait for the kernels that may still use its memory")
        self.issued[stream] += 1
        self.queues[stream].append(work) if stream else work()

    def record(self, stream):
        return Event(stream, self.issued[stream], self.time())

    def wait(self, stream, event):
        if stream:
            self.caught_up[stream] = event.time
        else:
            queue = self.queues[event.stream]
            while self.issued[event.stream] - len(queue) < event.position:
                queue.pop(0)()

    def is_done(self, event):
        has_run = self.issued[event.stream] - len(self.queues[event.stream]) >= event.position
        event.polls += has_run
        if event.polls >= POLLS:
            self.finished[event.stream] = max(self.finished[event.stream], event.position)
        return event.polls >= POLLS

    def pinned(self, nbytes):
        self.check()
        memory = bytearray(nbytes)
        array = np.frombuffer(memory, np.uint8)
        self.readers[array.ctypes.data] = 0, 0
        weakref.finalize(array, self._release, array.ctypes.data).atexit = False
        return array

    def _release(self, address):
        stream, position = self.readers.pop(address)
        if self.finished[stream] < position:
            self.faults.append("pinned memory was released while the card may still read it")

    def upload(self, stream, address, data):
        from tests.cuda.emulator.runtime import calls, device_bytes

        is_pinned = data.ctypes.data in self.readers
        calls["pinned upload" if is_pinned else "pageable upload"] += 1
        source = memoryview(data.base) if is_pinned else data.tobytes()

        def copy():
            device_bytes(address, len(source))[:] = np.frombuffer(source, np.uint8)

        self.enqueue(stream, copy)
        if is_pinned:
            self.readers[data.ctypes.data] = stream, self.issued[stream]

    def check(self):
        if self.faults:
            raise OrderFault(self.faults.pop())
