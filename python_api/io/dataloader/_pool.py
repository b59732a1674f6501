"""The parent's side of a loader's worker processes."""

import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dygrad.io.dataloader import _pipes, worker
from dygrad.io.dataloader._fetch import Fetcher
from dygrad.kernels.core.errors import PreconditionNotMetError

_GRACE_SECONDS = 0.5


class WorkerTraceback(Exception):
    """Shows where in a worker an exception was raised."""


class _Worker:
    def __init__(self, info: worker.WorkerInfo, *setup: object) -> None:
        context = _context()
        self.id = info.id
        self.unanswered = 0
        their_requests, self.requests = context.Pipe(duplex=False)
        self.replies, their_replies = context.Pipe(duplex=False)
        self._receiver = _pipes.Receiver(self.replies, is_wide=True)
        with their_requests, their_replies:
            is_main = threading.current_thread() is threading.main_thread()
            arguments = info, *setup, their_requests, their_replies, is_main
            self.process = context.Process(target=worker.serve, args=arguments, daemon=True)
            self.process.start()

    def send(self, kind: int, argument: object = None) -> None:
        try:
            _pipes.send(self.requests, pickle.dumps((kind, argument)))
        except BrokenPipeError:
            pass  # receive() reports the death, after the batches that came before it.
        self.unanswered += kind in (worker.FETCH, worker.NEXT)

    def receive(self, timeout: float) -> memoryview:
        deadline = time.monotonic() + (timeout or float("inf"))
        try:
            while not self._receiver.poll(max(0, min(worker.POLL_SECONDS, deadline - time.monotonic()))):
                if not self.process.is_alive():
                    raise EOFError
                if time.monotonic() >= deadline:
                    break
            else:
                self.unanswered -= 1
                return self._receiver.receive()
        except (EOFError, OSError):
            raise self._death() from None
        raise PreconditionNotMetError(
            f"DataLoader: worker {self.id} gave no batch within the timeout of {timeout:g} s."
        )

    def _death(self) -> PreconditionNotMetError:
        self.process.join(_GRACE_SECONDS)
        code = self.process.exitcode
        how = (
            f"was killed by signal {-code} ({signal.strsignal(-code)})"
            if code and code < 0
            else f"exited with status {code}"
        )
        hint = (
            "The machine may be out of memory." if code == -signal.SIGKILL else "Use num_workers=0 to debug."
        )
        return PreconditionNotMetError(f"DataLoader: worker {self.id} (pid {self.process.pid}) {how}. {hint}")


@contextmanager
def _deferring_interrupts(in_finalizer: bool = False) -> Iterator[None]:
    """Defer Ctrl-C until the block ends. Python drops what a finalizer or a hook of `fork` raises."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    signal.signal(signal.SIGINT, lambda number, frame: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held and in_finalizer:
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
        elif held:
            signal.raise_signal(signal.SIGINT)


def _context() -> Any:
    """Paddle forks, and so its scripts have no main guard and their datasets need not pickle."""
    method = multiprocessing.get_start_method(allow_none=True)
    # Merely making a lock fixes the method at Python's default, so the default does not count as a choice.
    default = multiprocessing.context._default_context._default_context.get_start_method()  # type: ignore[attr-defined]
    return multiprocessing.get_context(
        "fork" if sys.platform == "linux" and method in (None, default) else method
    )


def _stop(workers: list[_Worker], owner: int, in_finalizer: bool) -> None:
    if os.getpid() == owner:  # and not in a forked child's copy of the pool
        with _deferring_interrupts(in_finalizer):
            _end(workers)


def _end(workers: list[_Worker]) -> None:
    for each in workers:
        if each.unanswered:
            each.process.terminate()
        else:
            each.send(worker.STOP)
    deadline = time.monotonic() + _GRACE_SECONDS
    for each in workers:
        each.process.join(max(0, deadline - time.monotonic()))
        each.process.kill()
        each.process.join()
        each.requests.close()
        each.replies.close()


class Pool:
    """Workers that are asked in turn, so that the order of batches never depends on timing."""

    def __init__(
        self, count: int, fetcher: Fetcher, initialize: Callable[[int], object] | None, seed: int
    ) -> None:
        self._workers: list[_Worker] = []
        self._is_fresh = True
        self.owner = os.getpid()
        self._finalizer = weakref.finalize(self, _stop, self._workers, self.owner, True)
        with _deferring_interrupts():
            for number in range(count):
                info = worker.WorkerInfo(number, count, fetcher.dataset, seed + number)
                self._workers.append(_Worker(info, fetcher, initialize))

    def close(self, in_finalizer: bool) -> None:
        if self._finalizer.detach():
            _stop(self._workers, self.owner, in_finalizer)

    def run(self, indices: Iterator[Any] | None, seed: int, ahead: int, timeout: float) -> Iterator[Any]:
        """One pass: a batch for each item of `indices`, or, with None, each worker's stream."""
        for each in self._workers:
            while each.unanswered:  # left by a pass that was abandoned
                each.receive(timeout)
            each.send(worker.RESTART, None if self._is_fresh else seed)
        self._is_fresh = False
        requests: Iterator[tuple[int, Any]] = (
            itertools.repeat((worker.NEXT, None)) if indices is None else ((worker.FETCH, i) for i in indices)
        )
        waiting: deque[_Worker] = deque()

        def ask(each: _Worker) -> None:
            if request := next(requests, None):
                each.send(*request)
                waiting.append(each)

        for each in self._workers * ahead:
            ask(each)
        while waiting:
            each = waiting.popleft()
            kind, value = pickle.loads(each.receive(timeout))
            if kind == worker.FAILED:
                raise value[0] from WorkerTraceback(f"in DataLoader worker {each.id}:\n{value[1]}")
            if kind == worker.BATCH:
                ask(each)
                yield value
                if os.getpid() != self.owner:
                    raise PreconditionNotMetError(
                        "DataLoader: this pass was begun before a fork, and its workers serve the parent. "
                        "Begin a new pass in this process."
                    )
