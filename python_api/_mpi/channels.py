"""Runs communication without blocking in MPI, so that it overlaps with work and a wait can time out.

An operation is a generator that yields lists of MPI requests, and goes on when they are complete. A channel
runs its operations one at a time, in the order of their start, which is the same on all its members. Channels
are independent. MPI moves data only while it is called, so whoever waits or polls advances them all.
"""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from typing import Any, TypeVar

from dygrad._mpi.deadlock import ChannelKey, DeadlockDetector, Report
from dygrad.kernels.core.errors import PreconditionNotMetError

_Result = TypeVar("_Result")
Steps = Generator[list[Any], None, _Result]

SPIN_SECONDS = 0.02
REPORT_SECONDS = 1.0

SAME_CALLS = "All ranks must make the same calls in the same order, and so take the same number of steps."


class MismatchError(PreconditionNotMetError):
    """The members' calls do not fit together. All raise it at the same point, and so stay in step."""


class ProgressEngine:
    """Advances the channels of one process."""

    def __init__(self) -> None:
        self.detector: DeadlockDetector | None = None
        self.lock = threading.RLock()
        self.busy: dict[Channel, None] = {}
        self.started: dict[ChannelKey, int] = {}
        self.threads: set[int] = set()
        self.unseen_errors: list[Exception] = []
        self.bytes_sent = 0
        self.closed_because = ""

    def poll(self) -> None:
        with self.lock:
            for channel in list(self.busy):
                channel.advance()

    def drain(self, channels: Sequence[Channel] | None = None) -> None:
        """Finish these channels' operations, or all, and raise an error that nobody has waited for."""
        for channel in list(self.busy) if channels is None else channels:
            if channel.queue:
                channel.queue[-1].wait()
        if self.unseen_errors:
            raise self.unseen_errors.pop(0)


class Channel:
    """`members` are ranks of the world, and `peers` the others' ranks in `communicator`."""

    def __init__(
        self,
        engine: ProgressEngine,
        communicator: Any,
        key: ChannelKey,
        members: Sequence[int],
        rank: int,
        timeout: float,
    ) -> None:
        self.engine, self.communicator, self.key, self.timeout = engine, communicator, key, timeout
        self.members, self.rank, self.size = tuple(members), rank, len(members)
        self.peers = [(rank + step) % self.size for step in range(1, self.size)]
        self.tag = 0
        self.nccl: Any = None  # what serves tensors on GPUs, if this is a group's own channel
        self.queue: deque[Task] = deque()
        self.in_handshake = False  # if so, it waits for members that may be far behind

    def with_tag(self, tag: int) -> Channel:
        """Another channel among the same ranks, for point-to-point messages with this MPI tag."""
        key = *self.key, tag
        channel = Channel(self.engine, self.communicator, key, self.members, self.rank, self.timeout)
        channel.tag = tag
        return channel

    @property
    def started(self) -> int:
        return self.engine.started.get(self.key, 0)

    def start(self, what: str, steps: Steps[Any]) -> Task:
        engine = self.engine
        if engine.closed_because:
            raise PreconditionNotMetError(f"{what}: {engine.closed_because}")
        with engine.lock:
            task = Task(self, what, steps)
            engine.started[self.key] = self.started + 1
            engine.threads.add(threading.get_ident())
            self.queue.append(task)
            engine.busy[self] = None
            self.advance()
        return task

    def run(self, what: str, steps: Steps[_Result]) -> _Result:
        task = self.start(what, steps)
        task.wait()
        result: _Result = task._result
        return result

    def advance(self) -> None:
        while self.queue:
            if not self.queue[0]._advance():
                return
            self.queue.popleft()
        del self.engine.busy[self]


class Task:
    """An operation that has started. Its results are in place once `wait()` returns."""

    def __init__(self, channel: Channel, what: str, steps: Steps[Any]) -> None:
        self._channel, self._what, self._position = channel, what, channel.started
        self._steps: Steps[Any] | None = steps
        self._requests: list[Any] = []
        self._result: Any = None
        self._error: Exception | None = None

    def _advance(self) -> bool:
        while self._steps is not None and (not self._requests or self._requests[0].Testall(self._requests)):
            try:
                self._requests = next(self._steps)
            except StopIteration as end:
                self._steps, self._result = None, end.value
            except BaseException as error:
                self._steps, engine = None, self._channel.engine
                if self._channel.peers and not isinstance(error, MismatchError):
                    engine.closed_because = f"{self._what} was cut short here, so the ranks are out of step."
                if not isinstance(error, Exception):
                    raise
                self._error = error  # It belongs to whoever waits for this task, not to whoever polled.
                engine.unseen_errors.append(error)
        return self._steps is None

    def is_completed(self) -> bool:
        """Whether `wait()` would return at once. Asking also lets the operation proceed."""
        if self._steps is not None and not self._channel.engine.closed_because:
            self._channel.engine.poll()
        return self._steps is None

    def wait(self) -> bool:
        """Wait for the end of the operation, and raise its error if it had one."""
        if not self.is_completed():
            self._wait_for_peers()
        if self._error is not None:
            if self._error in self._channel.engine.unseen_errors:
                self._channel.engine.unseen_errors.remove(self._error)
            raise self._error
        return True

    def synchronize(self) -> None:
        self.wait()

    def _wait_for_peers(self) -> None:
        channel, engine, begin, has_reported = self._channel, self._channel.engine, time.monotonic(), False
        next_check = SPIN_SECONDS
        while not self.is_completed():
            if engine.closed_because:
                raise PreconditionNotMetError(f"{self._what}: {engine.closed_because}")
            waited = time.monotonic() - begin
            # Data moves only while it is polled, but a rank that is far behind needs the core more.
            if waited > SPIN_SECONDS and channel.in_handshake:
                time.sleep(min(waited / 100, 0.002))
            else:
                os.sched_yield()
            if waited < next_check:
                continue
            next_check = waited + SPIN_SECONDS
            assert engine.detector is not None
            with engine.lock:
                own = Report(dict(engine.started), channel.key, self._position, channel.members, self._what)
                # With several threads, one that waits does not hold the rank up.
                if not has_reported and waited > REPORT_SECONDS and len(engine.threads) == 1:
                    engine.detector.send(own)
                    has_reported = True
                deadlock = engine.detector.deadlock(own, len(engine.threads) == 1)
            if deadlock:
                engine.closed_because = f"this rank waited for {deadlock}. {SAME_CALLS}"
            elif waited > channel.timeout:
                engine.closed_because = (
                    f"the other ranks did not come within {channel.timeout:g} s. PADDLE_PG_TIMEOUT sets that "
                    "limit, in milliseconds."
                )
