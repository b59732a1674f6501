"""Profiler, which starts and stops recordings, and prints or exports them."""

import json
import os
import time
from collections.abc import Callable, Iterable
from enum import Enum

from dygrad._atomic import replacing
from dygrad._binding.api import api
from dygrad._paths import as_path
from dygrad.kernels.core.errors import InvalidArgumentError, PreconditionNotMetError, UnimplementedError
from dygrad.profiler._recording import Event, Recording
from dygrad.profiler._report import SortedKeys, chrome_trace, table
from dygrad.profiler._schedule import ProfilerState, Scheduler, as_scheduler

_RECORDING = (ProfilerState.RECORD, ProfilerState.RECORD_AND_RETURN)


class ProfilerTarget(Enum):
    """Kinds of device. Ops are timed on whichever device they run."""

    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM_DEVICE = 3


@api
class Profiler:
    """Times each op and each grad node, on all threads, between `start()` and `stop()`.

    Call `step()` after each training step to use a `scheduler`, or `step_info()`. Every device and the
    bytes allocated are always recorded, so `targets` and `profile_memory` change nothing.
    """

    def __init__(
        self,
        *,
        targets: Iterable[ProfilerTarget] | None = None,
        scheduler: Scheduler | tuple[int, int] | None = None,
        on_trace_ready: Callable[["Profiler"], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        timer_only: bool = False,
        emit_nvtx: bool = False,
        custom_device_types: list[str] | None = None,
        with_flops: bool = False,
    ) -> None:
        if emit_nvtx or with_flops:
            raise UnimplementedError("Profiler: emit_nvtx and with_flops are not supported.")
        self._scheduler = as_scheduler((lambda step: ProfilerState.CLOSED) if timer_only else scheduler)
        self._on_trace_ready = on_trace_ready
        self._record_shapes = record_shapes
        self._recording: Recording | None = None
        self._events: list[Event] = []
        self._step_start: float | None = None
        self._steps: list[tuple[float, int | None]] = []
        self._state = ProfilerState.CLOSED
        self.step_num = 0

    def start(self) -> None:
        """Start profiling, with the first step."""
        if self._step_start is not None:
            raise PreconditionNotMetError("Profiler: it has already started.")
        self._enter_step()

    def step(self, num_samples: int | None = None) -> None:
        """End a step, in which `num_samples` were trained on, and begin the next."""
        if self._step_start is None:
            raise PreconditionNotMetError("Profiler: call start() before step().")
        self._steps.append((time.perf_counter() - self._step_start, num_samples))
        self.step_num += 1
        self._enter_step()

    def stop(self) -> None:
        """Stop profiling, and finish the recording."""
        self._step_start = None
        self._finish_recording()

    def __enter__(self) -> "Profiler":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _enter_step(self) -> None:
        ended, self._state = self._state, self._scheduler(self.step_num)
        if ended is ProfilerState.RECORD_AND_RETURN or self._state not in _RECORDING:
            self._finish_recording()
        if self._state in _RECORDING and self._recording is None:
            recording = Recording(self._record_shapes)
            recording.open()
            self._recording = recording
        self._step_start = time.perf_counter()

    def _finish_recording(self) -> None:
        recording, self._recording = self._recording, None
        if recording is not None:
            recording.close()
            self._events = recording.events
            if self._on_trace_ready is not None:
                self._on_trace_ready(self)

    def step_info(self, unit: str | None = None) -> str:
        """The mean time and throughput of the steps since this was last called."""
        steps, self._steps = self._steps, []
        if not steps:
            return ""
        seconds = sum(duration for duration, _ in steps)
        samples = sum(count or 0 for _, count in steps)
        rate = (
            f"{samples / seconds:.3f} {unit or 'samples'}/s"
            if samples
            else f"{len(steps) / seconds:.3f} steps/s"
        )
        return f"batch_cost: {seconds / len(steps):.5f} s ips: {rate}"

    def summary(
        self,
        sorted_by: SortedKeys = SortedKeys.CPUTotal,
        op_detail: bool = True,
        thread_sep: bool = False,
        time_unit: str = "ms",
        views: object = None,
    ) -> str:
        """Print and return the table of the last finished recording.

        With `record_shapes`, `op_detail` gives each set of input shapes its own row.
        """
        if views is not None:
            raise UnimplementedError("summary: there is one view, the table of ops, so views must be None.")
        threads = dict.fromkeys(event.thread for event in self._events) if thread_sep else {}
        parts = [
            (f"thread {thread}\n", [e for e in self._events if e.thread == thread]) for thread in threads
        ]
        text = "\n\n".join(
            title + table(events, sorted_by, op_detail, time_unit)
            for title, events in parts or [("", self._events)]
        )
        print(text)
        return text

    def export(self, path: str | os.PathLike[str], format: str = "json") -> None:
        """Write the last finished recording as a trace that Chrome and Perfetto open."""
        if format != "json":
            raise InvalidArgumentError(f"export: format must be 'json', but it is {format!r}.")
        with replacing(as_path(path, "export")) as file:
            file.write(json.dumps(chrome_trace(self._events)).encode())


@api
def export_chrome_tracing(dir_name: str, worker_name: str | None = None) -> Callable[[Profiler], None]:
    """An `on_trace_ready` that writes each recording to a new file in a folder."""
    folder = os.path.abspath(as_path(dir_name, "export_chrome_tracing", "dir_name"))
    os.makedirs(folder, exist_ok=True)

    def write(profiler: Profiler) -> None:
        name = f"{worker_name or f'pid_{os.getpid()}'}_time_{time.time_ns()}.paddle_trace.json"
        profiler.export(os.path.join(folder, name))

    return write
