"""The parent of a rank, which stands between it and mpiexec.

mpiexec takes any status of 0 for success, although it kills the other ranks if that one had not left the job.
And its ranks are in process groups of their own, so they outlive a kill of the launcher's.
"""

import mmap
import os
import posix
import resource
import signal
from typing import NoReturn

POLL_SECONDS = 0.5
_SENT_TO_THE_GROUP = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGXCPU")

_has_left: mmap.mmap | None = None


def start(rank: int) -> None:
    """Forks, and returns only in the child, which goes on as the rank."""
    global _has_left
    _has_left, launcher = mmap.mmap(-1, 1), os.getppid()
    if child := os.fork():
        status = _wait(child, launcher)
        if status == 0 and not _has_left[0]:
            os.write(2, f"dygrad: rank {rank} ended without leaving the job, which cuts it short.\n".encode())
            status = 1
        _end_with(status)


def note_leaving() -> None:
    if _has_left is not None:
        _has_left[0] = 1


def _wait(child: int, launcher: int) -> int:
    def kill_orphans(*_: object) -> None:
        if os.getppid() != launcher:
            os.kill(0 if os.getpgrp() == os.getpid() else child, signal.SIGKILL)

    for name in _SENT_TO_THE_GROUP:
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    signal.signal(signal.SIGALRM, kill_orphans)
    signal.setitimer(signal.ITIMER_REAL, POLL_SECONDS, POLL_SECONDS)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _end_with(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # It would replace the rank's core dump.
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    posix._exit(status)
