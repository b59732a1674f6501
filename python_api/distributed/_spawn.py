"""spawn: a job whose ranks all call one function."""

from __future__ import annotations

import os
import pickle
import subprocess
import tempfile
import traceback
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.numbers import integer
from dygrad._mpi import environment
from dygrad._mpi.shutdown import GRACE_SECONDS
from dygrad.device.cuda import device_count
from dygrad.distributed import _mpiexec
from dygrad.distributed._groups import _backend
from dygrad.kernels.core.errors import (
    InvalidArgumentError,
    InvalidTypeError,
    PreconditionNotMetError,
    UnimplementedError,
)
from dygrad.kernels.cpu import native

# It reads the job's pid, and later a line that says that the job is over. If its input ends first, the
# caller was killed. It is in a session of its own, so that it survives a signal to the caller's group.
_CLEANUP = """
read job
read over || { kill $job; rm -rf -- "$0"; sleep 2; kill -9 $job; } 2>/dev/null
rm -rf -- "$0"
"""


class _Processes:
    """The job and its folder. Neither outlives this process, however that ends."""

    def __init__(self, call: bytes, size: int, cards: list[str], backend: str) -> None:
        self.folder, self._owner = Path(tempfile.mkdtemp(prefix="dygrad-spawn-")), os.getpid()
        command = ["/bin/sh", "-c", _CLEANUP, str(self.folder)]
        self._cleanup = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, start_new_session=True)
        assert self._cleanup.stdin is not None
        os.register_at_fork(after_in_child=self._cleanup.stdin.close)
        try:
            (self.folder / "call").write_bytes(call)
            command, env = _mpiexec.command(
                size, 1, [], {"argv": [], "cards": cards, "call": str(self.folder)}
            )
            env["PADDLE_DISTRI_BACKEND"] = backend
            self.job = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL)
        except BaseException:
            self._cleanup.communicate(b"\n\n")
            raise
        self._cleanup.stdin.write(b"%d\n" % self.job.pid)

    def close(self, ends_job: bool) -> None:
        if os.getpid() != self._owner or self._cleanup.returncode is not None:
            return
        if ends_job:
            self.job.terminate()
            try:
                self.job.wait(GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                self.job.kill()
        self.job.wait()
        self._cleanup.communicate(b"\n")


class MultiprocessContext:
    """A running job. Once `join` is true, `return_queues` has a queue with each rank's result."""

    def __init__(self, processes: _Processes, size: int, daemon: bool) -> None:
        self._processes, self._folder, self._has_ended = processes, processes.folder, False
        self._failure = ""
        self.return_queues: list[SimpleQueue[Any]] = [SimpleQueue() for _ in range(size)]
        # The job outlives this object, as processes outlive theirs.
        self._close = weakref.finalize(MultiprocessContext, processes.close, daemon)

    def join(self, timeout: float | None = None) -> bool:
        """Whether the job has ended. If a rank failed, this raises with its traceback."""
        try:
            status = self._processes.job.wait(timeout)
        except subprocess.TimeoutExpired:
            return False
        except BaseException:
            self._processes.close(True)
            self._has_ended, self._failure = True, self._failure or "the job was interrupted."
            raise
        if not self._has_ended:
            self._has_ended = True
            try:
                self._collect(status)
            finally:
                self._close()
        if self._failure:
            raise PreconditionNotMetError(f"spawn: {self._failure}")
        return True

    def _collect(self, status: int) -> None:
        errors = sorted(self._folder.glob("error.*"), key=lambda path: path.stat().st_mtime_ns)
        if status and errors:  # The first is the cause of the others.
            self._failure = f"rank {errors[0].suffix[1:]} failed:\n\n{errors[0].read_text('utf-8')}"
        elif status:
            self._failure = f"a rank exited or was killed, with status {status}."
        else:
            for rank, queue in enumerate(self.return_queues):
                path = self._folder / f"result.{rank}"  # A rank that calls sys.exit() leaves none.
                queue.put(pickle.loads(path.read_bytes()) if path.exists() else None)


def _ranks_and_gpus(nprocs: int, gpus: str | None, backend: str) -> tuple[int, list[str]]:
    size = None if nprocs == -1 else integer(nprocs, "spawn", "nprocs", 1)
    if gpus is None:  # In Paddle, gloo is how a script asks for the CPU.
        cards = [] if backend == "gloo" else [str(card) for card in range(device_count())]
    else:
        cards = str(gpus).split(",")
    if size is None:
        size = (len(cards) or native.get_num_threads()) if environment.has_mpi4py() else 1
    if len(cards) < size and gpus is not None:
        raise InvalidArgumentError(f"spawn: gpus must name {size} cards, but it is {gpus!r}.")
    return size, cards if len(cards) >= size else []


@api
def spawn(
    func: Callable[..., Any],
    args: Iterable[Any] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    **options: Any,
) -> MultiprocessContext:
    """Call `func(*args)` on each of `nprocs` new ranks of this machine: by default, one per GPU or core.

    Each imports the main script again, so this call belongs under `if __name__ == "__main__":`. The options
    are `gpus` ("0,1"), `backend`, and `start_method`, which can only be "spawn". At its exit this process
    waits for the job, or with `daemon` ends it. If it is killed, the job ends either way.
    """
    from multiprocessing import spawn as startup

    op, gpus = "spawn", options.pop("gpus", None)
    backend = _backend(options.pop("backend", None), op)
    if options.get("start_method") in (None, "spawn"):
        options.pop("start_method", None)
    if options:
        raise UnimplementedError(f"{op}: these options are not supported: {options}.")
    if not callable(func):
        raise InvalidTypeError(f"{op}: func must be callable, but it is {func!r}.")
    preparation = startup.get_preparation_data("rank")  # It refuses while the main script is being imported.
    preparation["authkey"] = bytes(preparation["authkey"])
    try:
        call = pickle.dumps(preparation) + pickle.dumps((func, tuple(args)))
    except (pickle.PicklingError, AttributeError, RuntimeError, TypeError) as error:
        raise InvalidTypeError(f"{op}: func and args must be picklable: {error}") from None
    size, cards = _ranks_and_gpus(nprocs, gpus, backend)
    context = MultiprocessContext(_Processes(call, size, cards, backend), size, daemon)
    if join:
        context.join()
    return context


def serve(folder: str, rank: int) -> None:
    """Runs on each rank: makes the pickled call, and leaves its result or its error in `folder`."""
    from multiprocessing import current_process, spawn as startup

    try:
        with open(os.path.join(folder, "call"), "rb") as file:
            vars(current_process())["_inheriting"] = True
            startup.prepare(pickle.load(file))
            func, args = pickle.load(file)
            del vars(current_process())["_inheriting"]
        Path(folder, f"result.{rank}").write_bytes(pickle.dumps(func(*args)))
    except Exception:
        Path(folder, f"error.{rank}").write_text(traceback.format_exc(), "utf-8", "replace")
        raise
