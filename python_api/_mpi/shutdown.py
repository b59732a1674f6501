"""Ends the whole job when this rank fails. Left alone, MPI would keep the other ranks waiting for ever."""

import atexit
import builtins
import os
import posix
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any, NoReturn

from dygrad._mpi import supervisor
from dygrad._mpi.environment import launched

# For the script's own threads and exit handlers, and again for MPI to abort.
GRACE_SECONDS = 2


class _Exit(SystemExit):
    """Notes the exit status, which atexit handlers are not told, when the interpreter itself reads it."""

    @property
    def code(self) -> Any:
        code = SystemExit.code.__get__(self)  # type: ignore[union-attr]
        if sys._getframe().f_back is None and threading.current_thread() is threading.main_thread():
            note_exit(code)
        return code

    @code.setter
    def code(self, code: object) -> None:
        SystemExit.code.__set__(self, code)  # type: ignore[union-attr]


def _exit(status: object = None, /) -> NoReturn:
    """Exit the interpreter by raising SystemExit(status)."""
    raise _Exit() if status is None else _Exit(status)


class _Watch:
    def __init__(self, leave: Callable[[], None], abort: Callable[[int], None]) -> None:
        self.leave, self.abort = leave, abort
        self.pid, self.status = os.getpid(), 0
        self.aborting = threading.Lock()
        self.report, sys.excepthook = sys.excepthook, self.on_exception
        sys.exit, os._exit = _exit, self.exit_at_once
        for name in ("exit", "quit"):
            setattr(builtins, name, lambda code=None: _exit(code))
        atexit.register(self.on_exit)

    def on_exception(
        self, kind: type[BaseException], error: BaseException, frames: TracebackType | None
    ) -> None:
        try:
            self.report(kind, error, frames)
        finally:
            # A library may call the hook to report an error that it survives.
            if getattr(sys, "last_value", None) is error:
                self.fail(128 + signal.SIGINT if issubclass(kind, KeyboardInterrupt) else 1)

    def fail(self, status: int) -> None:
        if os.getpid() == self.pid and not self.status:
            self.status = status
            timer = threading.Timer(GRACE_SECONDS, self.end_job)
            timer.daemon = True
            timer.start()

    def exit_at_once(self, status: int) -> NoReturn:
        """os._exit. mpiexec would kill the ranks that are still at work, and might report success."""
        if os.getpid() == self.pid:
            # Another thread cannot leave the job on behalf of the one that communicates.
            is_main = threading.current_thread() is threading.main_thread()
            self.status = self.status or status % 256 or int(not is_main)
            self.on_exit()
        posix._exit(status)

    def on_exit(self) -> None:
        if os.getpid() != self.pid:
            return
        if sys.excepthook != self.on_exception and hasattr(sys, "last_value"):  # The script has its own hook.
            self.status = self.status or 1
        try:
            if not self.status:
                self.leave()
                return supervisor.note_leaving()
        except BaseException:
            traceback.print_exc()
            self.status = 1
        self.end_job()

    def end_job(self) -> None:
        self.aborting.acquire()
        rank, size, _ = launched()
        notice = (
            f"dygrad: rank {rank} of {size or 'several'} failed with status {self.status}. Ending the job.\n"
        )
        for stream, text in ((sys.stdout, ""), (sys.stderr, notice)):
            with suppress(Exception):
                stream.write(text)
                stream.flush()
        time.sleep(0.1)  # An abort drops the output that the launcher has not yet passed on.
        # Aborting needs MPI_Init, which waits for all ranks. Death by a signal ends the job too.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(GRACE_SECONDS)
        try:
            self.abort(self.status)
        finally:
            posix._exit(self.status)


_watch: _Watch | None = None


def watch(leave: Callable[[], None], abort: Callable[[int], None]) -> None:
    """From now on, `leave()` is called when this process succeeds, and `abort(status)` when it fails."""
    global _watch
    if _watch is None or _watch.pid != os.getpid():
        _watch = _Watch(leave, abort)


def note_exit(code: object) -> None:
    """The process is ending by SystemExit(code)."""
    status = 0 if code is None else code % 256 if isinstance(code, int) else 1
    if status and _watch is not None:
        _watch.fail(status)
