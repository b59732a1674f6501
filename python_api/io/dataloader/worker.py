"""What runs in a loader's worker process."""

from __future__ import annotations

import ctypes
import os
import pickle
import random
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dygrad._binding.api import api
from dygrad.io.dataloader import _pipes
from dygrad.io.dataloader._fetch import Fetcher
from dygrad.kernels.core.device import CPU, set_current_device
from dygrad.kernels.core.generator import default_generator
from dygrad.kernels.cpu import native

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

__all__ = ["WorkerInfo", "get_worker_info"]

# Requests are (FETCH, indices), (NEXT, None), (RESTART, seed) and (STOP, None). The first two get a reply.
FETCH, NEXT, RESTART, STOP = range(4)
BATCH, EXHAUSTED, FAILED = range(3)
POLL_SECONDS = 0.2
_PR_SET_PDEATHSIG = 1


@api
class WorkerInfo(NamedTuple):
    id: int
    num_workers: int
    dataset: Any
    seed: int


_info: WorkerInfo | None = None


@api
def get_worker_info() -> WorkerInfo | None:
    """This worker's `id`, `num_workers`, `dataset` and `seed`, or None outside a worker."""
    return _info


def serve(
    info: WorkerInfo,
    fetcher: Fetcher,
    initialize: Callable[[int], object] | None,
    requests: Connection,
    replies: Connection,
    from_main_thread: bool,
) -> None:
    global _info
    _info = info
    # Ctrl-C is the parent's to handle. SIG_IGN would pass on to the programs that a dataset runs.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    if sys.platform == "linux" and from_main_thread:
        # _receive cannot run while a library holds the GIL. The kernel watches the thread that forked.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    set_current_device(CPU)  # No other device survives a fork.
    native.set_num_threads(1)
    # Threads serve both pipes, so that neither process can block the other by filling one.
    inbox: SimpleQueue[Any] = SimpleQueue()
    outbox: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_receive, args=(requests, inbox), daemon=True).start()
    threading.Thread(target=_send, args=(replies, outbox), daemon=True).start()
    # A new one has a new lock. Another thread may have held the old one during the fork.
    np.random.set_bit_generator(type(np.random.get_bit_generator())())  # type: ignore[attr-defined,unused-ignore]
    _seed(info.seed)
    stream: Iterator[Any] = iter(())
    end = object()
    while True:
        kind, argument = inbox.get()
        if kind == STOP:
            return
        try:
            if kind == RESTART:
                stream = fetcher.stream()
                if argument is not None:
                    _seed(argument + info.id)
                continue
            if initialize is not None:
                initialize(info.id)
                initialize = None
            batch = fetcher.at(argument) if kind == FETCH else next(stream, end)
            outbox.put(pickle.dumps((EXHAUSTED, None) if batch is end else (BATCH, batch), protocol=5))
        except Exception as error:
            outbox.put(pickle.dumps((FAILED, (_portable(error), traceback.format_exc()))))


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed([seed & 0xFFFFFFFF, seed >> 32])
    default_generator.manual_seed(seed)


def _portable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


def _receive(requests: Connection, inbox: SimpleQueue[Any]) -> None:
    """Queue the parent's requests, and end the process when the parent is gone."""
    import multiprocessing

    parent: Any = multiprocessing.parent_process()
    first_parent, receiver = os.getppid(), _pipes.Receiver(requests)
    try:
        # Siblings inherit the parent's ends of the pipes, so end-of-file alone would not tell.
        while os.getppid() == first_parent and parent.is_alive():
            while receiver.poll(POLL_SECONDS):
                inbox.put(pickle.loads(receiver.receive()))
    except (EOFError, OSError):
        pass
    except Exception:
        traceback.print_exc()
        sys.stderr.flush()
    os._exit(1)


def _send(replies: Connection, outbox: SimpleQueue[bytes]) -> None:
    try:
        while True:
            _pipes.send(replies, outbox.get())
    except OSError:
        pass  # The parent has gone, which _receive acts on.
