"""Joining and leaving the job. mpi4py is imported here alone, and only in a job of several ranks."""

import faulthandler
import os
import re
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from dygrad._mpi import environment, shutdown, supervisor
from dygrad._mpi.channels import Channel, ProgressEngine
from dygrad._mpi.deadlock import DeadlockDetector
from dygrad._mpi.environment import UNKNOWN, Placement
from dygrad.framework import runtime
from dygrad.kernels.core.errors import PreconditionNotMetError, UnavailableError

# Children inherit the launcher's variables, and must not take themselves for the rank.
_FIRST, _JOINED = "DYGRAD_FIRST_PID", "DYGRAD_JOINED_PID"
MARKS = (_FIRST, _JOINED)
LEAST_JOIN_SECONDS = 60
_NOT_A_RANK = (
    "only a rank itself can communicate, and this process is a child of one, such as a loader's worker."
)


class Job:
    def __init__(self, place: Placement) -> None:
        self.place = place
        self.mpi: Any = None
        self.communicator: Any = None
        self.engine = ProgressEngine()
        if place.size == 1:
            return
        if os.environ.setdefault(_JOINED, str(os.getpid())) != str(os.getpid()):
            raise PreconditionNotMetError(f"init_parallel_env: {_NOT_A_RANK}")
        self._owns_mpi = "mpi4py.MPI" not in sys.modules
        self.mpi = _start_mpi(place)
        shutdown.watch(_leave, _abort)
        os.register_at_fork(after_in_child=lambda: setattr(self.engine, "closed_because", _NOT_A_RANK))
        # Copies, so that a script may use mpi4py as well.
        self.communicator = self.mpi.COMM_WORLD.Dup()
        self.engine.detector = DeadlockDetector(self.mpi, self.communicator.Dup())
        machine = self.communicator.Split_type(self.mpi.COMM_TYPE_SHARED)
        self.place = Placement(self.communicator.rank, self.communicator.size, machine.rank)
        _share_cores(machine)
        machine.Free()
        _unlink_shared_memory()
        with suppress(AttributeError, ValueError):  # Whole lines do not mix, and survive an abort.
            sys.stdout.reconfigure(line_buffering=True, write_through=False)  # type: ignore[union-attr]

    def channel(self, group_id: int, members: list[int], communicator: Any, timeout: float) -> Channel:
        """The main channel of a group. Its rank is -1 on a process that is not a member."""
        rank = members.index(self.place.rank) if self.place.rank in members else -1
        return Channel(self.engine, communicator, (group_id,), members, rank, timeout)

    def leave(self) -> None:
        if self.engine.detector is None or self.mpi.Is_finalized():
            return
        self.engine.drain()
        if self.engine.closed_because:
            raise PreconditionNotMetError(f"at exit: {self.engine.closed_because}")
        self.engine.closed_because = "this rank has left the job."
        self.engine.detector.leave(self.engine.started)
        if self._owns_mpi:
            self.mpi.Finalize()


_current: Job | None = None
_world: Channel | None = None
_was_asked = False
is_initialized = False  # from the first use of the world's channel until destroy_process_group


def _import_mpi() -> Any:
    # mpi4py would finalize MPI at the exit of a forked child too.
    import_module("mpi4py").rc.finalize = False
    return import_module("mpi4py.MPI")


def _start_mpi(place: Placement) -> Any:
    if not environment.has_mpi4py():
        raise UnavailableError(
            f"init_parallel_env: a launcher started this process as rank {place.rank} of a job, but mpi4py "
            "is not installed, so it cannot reach the others: pip install mpi4py mpich"
        )
    # MPI_Init waits for all ranks, and no Python code runs meanwhile.
    faulthandler.dump_traceback_later(
        max(environment.timeout_seconds(), LEAST_JOIN_SECONDS), exit=True, file=2
    )
    try:
        mpi = _import_mpi()
        if not mpi.Is_initialized():
            mpi.Init_thread()
    except (ImportError, RuntimeError) as error:
        raise UnavailableError(
            f"init_parallel_env: mpi4py cannot load an MPI library ({error}). Install one, such as the mpich "
            "wheel."
        ) from None
    finally:
        faulthandler.cancel_dump_traceback_later()
    size = mpi.COMM_WORLD.size
    if place.size not in (size, UNKNOWN) or place.rank >= size:
        started = (
            f"this is process {place.rank}" if place.size == UNKNOWN else f"there are {place.size} processes"
        )
        raise PreconditionNotMetError(
            f"init_parallel_env: {started}, but MPI sees {size}. "
            "Use the mpiexec of the library that mpi4py loads, or with srun the --mpi option that it needs."
        )
    return mpi


def _share_cores(machine: Any) -> None:
    """Divide this rank's processors by the number of ranks that may run on them."""
    own = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
    sharers = sum(not own.isdisjoint(other) for other in machine.allgather(own))
    runtime._share_threads(sharers)


def _unlink_shared_memory() -> None:
    """MPICH would leave its file for good if the job fails. All ranks of the machine have it open by now."""
    with suppress(OSError):
        for path in re.findall(rb"/dev/shm/mpich_shm_\w+$", Path("/proc/self/maps").read_bytes(), re.M):
            os.unlink(path)


def current() -> Job:
    """The job, which the first call joins. That waits for all ranks."""
    global _current
    if _current is None:
        _current = Job(environment.placement())
    return _current


def world() -> Channel:
    """The main channel among all ranks."""
    global _world, is_initialized
    if _world is None:
        timeout, job = environment.timeout_seconds(), current()
        _world = job.channel(0, list(range(job.place.size)), job.communicator, timeout)
    is_initialized = True
    return _world


def placement() -> Placement:
    global _was_asked
    _was_asked = True
    if _current is None and environment.placement().size != UNKNOWN:
        return environment.placement()
    return current().place


def _leave() -> None:
    # The others may be waiting for this rank in MPI_Init, and can only be told from the inside.
    if _current is not None or (_was_asked and environment.placement().size > 1):
        current().leave()


def _abort(status: int) -> None:
    if environment.has_mpi4py():
        mpi = _import_mpi()
        if mpi.Is_initialized() and not mpi.Is_finalized():
            mpi.COMM_WORLD.Abort(status)


def start_supervisor() -> None:
    """Go on as the rank in a child of this process."""
    if (place := environment.launched()).size > 1:
        supervisor.start(place.rank)
        os.environ.pop(_FIRST, None)
        watch_before_joining()


def watch_before_joining() -> None:
    """MPICH's mpiexec lets the others wait for ever for a rank that ends before MPI_Init."""
    size, pid = os.environ.get("PMI_SIZE", ""), str(os.getpid())
    is_one_of_several = size.isdigit() and int(size) > 1 and "PMI_FD" in os.environ
    if is_one_of_several and os.environ.setdefault(_FIRST, pid) == pid and environment.has_mpi4py():
        shutdown.watch(_leave, _abort)
