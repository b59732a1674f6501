"""Runs communication without blocking in MPI, so that it overlaps with work and a wait can be given up.

An operation is a generator that yields lists of MPI requests, and goes on when they are complete. A lane runs
its operations one at a time, in the order of their start, which is the same on all its members. Different
lanes are independent. MPI moves data only while it is called, so whoever waits or polls advances them all.
"""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from typing import Any, TypeVar

from dygrad.distributed._standstill import LaneKey, Report, Reports
from dygrad.kernels.core.errors import PreconditionNotMetError

_Result = TypeVar("_Result")
Steps = Generator[list[Any], None, _Result]

SPIN_SECONDS = 0.02
REPORT_SECONDS = 1.0

SAME_CALLS = "All ranks must make the same calls in the same order, and so take the same number of steps."


class MismatchError(PreconditionNotMetError):
    """The members' calls do not fit together. All raise it at the same point, and so stay in step."""


class Hub:
    """What the lanes of one process share."""

    def __init__(self, reports: Reports | None) -> None:
        self.reports = reports
        self.lock = threading.RLock()
        self.busy: dict[Lane, None] = {}
        self.started: dict[LaneKey, int] = {}
        self.threads: set[int] = set()
        self.unseen_errors: list[Exception] = []
        self.bytes_sent = 0
        self.closed_because = ""

    def poll(self) -> None:
        with self.lock:
            for lane in list(self.busy):
                lane.advance()

    def drain(self, lanes: Sequence[Lane] | None = None) -> None:
        """Finish what these lanes hold, or all, and raise an error that nobody has waited for."""
        for lane in list(self.busy) if lanes is None else lanes:
            if lane.queue:
                lane.queue[-1].wait()
        if self.unseen_errors:
            raise self.unseen_errors.pop(0)


class Lane:
    """`members` are ranks of the world, and `peers` the others' ranks in `communicator`."""

    def __init__(
        self, hub: Hub, communicator: Any, key: LaneKey, members: Sequence[int], rank: int, timeout: float
    ) -> None:
        self.hub, self.communicator, self.key, self.timeout = hub, communicator, key, timeout
        self.members, self.rank, self.size = tuple(members), rank, len(members)
        self.peers = [(rank + step) % self.size for step in range(1, self.size)]
        self.tag = 0
        self.queue: deque[Task] = deque()
        self.is_meeting = False  # whether the first operation waits for members that may be far behind

    def beside(self, tag: int) -> Lane:
        """Another lane among the same ranks. It only has messages between pairs, which bear its tag."""
        lane = Lane(self.hub, self.communicator, (*self.key, tag), self.members, self.rank, self.timeout)
        lane.tag = tag
        return lane

    @property
    def started(self) -> int:
        return self.hub.started.get(self.key, 0)

    def start(self, what: str, steps: Steps[Any]) -> Task:
        hub = self.hub
        if hub.closed_because:
            raise PreconditionNotMetError(f"{what}: {hub.closed_because}")
        with hub.lock:
            task = Task(self, what, steps)
            hub.started[self.key] = self.started + 1
            hub.threads.add(threading.get_ident())
            self.queue.append(task)
            hub.busy[self] = None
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
        del self.hub.busy[self]


class Task:
    """An operation that has started. Its results are in place once `wait()` returns."""

    def __init__(self, lane: Lane, what: str, steps: Steps[Any]) -> None:
        self._lane, self._what, self._position = lane, what, lane.started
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
                self._steps, hub = None, self._lane.hub
                if self._lane.peers and not isinstance(error, MismatchError):
                    hub.closed_because = f"{self._what} was cut short here, so the ranks are out of step."
                if not isinstance(error, Exception):
                    raise
                self._error = error  # It belongs to whoever waits for this task, not to whoever polled.
                hub.unseen_errors.append(error)
        return self._steps is None

    def is_completed(self) -> bool:
        """Whether `wait()` would return at once. Asking also lets the operation proceed."""
        if self._steps is not None and not self._lane.hub.closed_because:
            self._lane.hub.poll()
        return self._steps is None

    def wait(self) -> bool:
        """Wait for the end of the operation, and raise its error if it had one."""
        if not self.is_completed():
            self._wait_for_peers()
        if self._error is not None:
            if self._error in self._lane.hub.unseen_errors:
                self._lane.hub.unseen_errors.remove(self._error)
            raise self._error
        return True

    def synchronize(self) -> None:
        self.wait()

    def _wait_for_peers(self) -> None:
        lane, hub, begin, has_reported = self._lane, self._lane.hub, time.monotonic(), False
        next_look = SPIN_SECONDS
        while not self.is_completed():
            if hub.closed_because:
                raise PreconditionNotMetError(f"{self._what}: {hub.closed_because}")
            waited = time.monotonic() - begin
            # Data moves only while it is polled, but a rank that is far behind needs the core more.
            if waited > SPIN_SECONDS and lane.is_meeting:
                time.sleep(min(waited / 100, 0.002))
            else:
                os.sched_yield()
            if waited < next_look:
                continue
            next_look = waited + SPIN_SECONDS
            assert hub.reports is not None
            with hub.lock:
                own = Report(dict(hub.started), lane.key, self._position, lane.members, self._what)
                # With several threads, one that waits does not hold the rank up.
                if not has_reported and waited > REPORT_SECONDS and len(hub.threads) == 1:
                    hub.reports.send(own)
                    has_reported = True
                obstacle = hub.reports.obstacle(own, len(hub.threads) == 1)
            if obstacle:
                hub.closed_because = f"this rank waited for {obstacle}. {SAME_CALLS}"
            elif waited > lane.timeout:
                hub.closed_because = (
                    f"the other ranks did not come within {lane.timeout:g} s. PADDLE_PG_TIMEOUT sets that "
                    "limit, in milliseconds."
                )
