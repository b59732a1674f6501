"""spawn: a job whose ranks all call one function."""

from __future__ import annotations

import os
import pickle
import shutil
import subprocess
import tempfile
import traceback
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from dygrad._numbers import integer
from dygrad.device.cuda import device_count
from dygrad.distributed import _environment, _mpiexec
from dygrad.distributed._groups import _backend
from dygrad.kernels.core.errors import (
    InvalidArgumentError,
    InvalidTypeError,
    PreconditionNotMetError,
    UnimplementedError,
)
from dygrad.kernels.cpu import native


class MultiprocessContext:
    """A running job. Once `join` is true, `return_queues` has a queue with each rank's result."""

    def __init__(self, process: subprocess.Popen[bytes], folder: str, size: int, daemon: bool) -> None:
        self._process, self._folder, self._has_ended = process, Path(folder), False
        self._failure = ""
        self.return_queues: list[SimpleQueue[Any]] = [SimpleQueue() for _ in range(size)]
        # The job outlives this object, as processes outlive theirs.
        self._close = weakref.finalize(MultiprocessContext, _close, process, folder, daemon, os.getpid())

    def join(self, timeout: float | None = None) -> bool:
        """Whether the job has ended. If a rank failed, this raises with its traceback."""
        try:
            status = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            return False
        except BaseException:
            self._process.terminate()
            self._close()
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
                if (path := self._folder / f"result.{rank}").exists():
                    queue.put(pickle.loads(path.read_bytes()))


def _close(process: subprocess.Popen[bytes], folder: str, daemon: bool, owner: int) -> None:
    if os.getpid() == owner:
        if daemon:
            process.terminate()
        process.wait()
        shutil.rmtree(folder, ignore_errors=True)


def _ranks_and_cards(nprocs: int, gpus: str | None, backend: str) -> tuple[int, list[str]]:
    size = None if nprocs == -1 else integer(nprocs, "spawn", "nprocs", 1)
    if gpus is None:  # In Paddle, gloo is how a script asks for the CPU.
        cards = [] if backend == "gloo" else [str(card) for card in range(device_count())]
    else:
        cards = str(gpus).split(",")
    if size is None:
        size = (len(cards) or native.get_num_threads()) if _environment.has_mpi4py() else 1
    if len(cards) < size and gpus is not None:
        raise InvalidArgumentError(f"spawn: gpus must name {size} cards, but it is {gpus!r}.")
    return size, cards if len(cards) >= size else []


def spawn(
    func: Callable[..., Any],
    args: Iterable[Any] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    **options: Any,
) -> MultiprocessContext:
    """Call `func(*args)` on each of `nprocs` new ranks of this machine: by default, one a card or a core.

    Each imports the main script again, so this call belongs under `if __name__ == "__main__":`. The options
    are `gpus` ("0,1"), `backend`, and `start_method`, which can only be "spawn". With `daemon`, the job ends
    when this process does.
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
    size, cards = _ranks_and_cards(nprocs, gpus, backend)
    folder = tempfile.mkdtemp(prefix="dygrad-spawn-")
    try:
        Path(folder, "call").write_bytes(call)
        command, env = _mpiexec.command(size, 1, [], {"argv": [], "cards": cards, "call": folder})
        env["PADDLE_DISTRI_BACKEND"] = backend
        process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL)
    except BaseException:
        shutil.rmtree(folder)
        raise
    context = MultiprocessContext(process, folder, size, daemon)
    if join:
        context.join()
    return context


def serve(folder: str, rank: int) -> None:
    """A rank's side."""
    from multiprocessing import current_process
    from multiprocessing import spawn as startup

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
