"""Collects events: ops as an observer of the dispatcher, and grad nodes through the engine's timer."""

import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from dataclasses import dataclass
from time import perf_counter_ns
from typing import Any

from dygrad._binding.api import api
from dygrad.autograd._engine import set_timer
from dygrad.kernels.core.device import open_devices
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.modes import add_observer, remove_observer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.fusion import scheduler
from dygrad.kernels.dispatch.fusion.chain import Chain
from dygrad.kernels.dispatch.op import Op


@dataclass(slots=True)
class Event:
    name: str
    kind: str  # "forward", "backward", "fused", "user", or "inner" for what runs inside an op or a node
    thread: int
    shapes: list[list[int]] | None
    start: int = 0
    duration: int = 0
    allocated: int = 0
    fused: int = 0  # of its duration, what went into chains, which have rows of their own

    @property
    def own_duration(self) -> int:
        return self.duration - self.fused


class _Depth(threading.local):
    count = 0
    fused = 0  # nanoseconds in chains so far


class Recording:
    """The events of all threads between `open` and `close`."""

    active: "Recording | None" = None

    def __init__(self, with_shapes: bool) -> None:
        self.events: list[Event] = []
        self.with_shapes = with_shapes
        self.depth = _Depth()

    def open(self) -> None:
        if Recording.active is not None:
            raise PreconditionNotMetError("Profiler: another one is recording. Stop that first.")
        Recording.active = self
        add_observer(self._time_op)
        set_timer(lambda node: _Span(self, node.name().removesuffix("_backward"), "backward"))
        scheduler.set_timer(self._time_chain)

    def close(self) -> None:
        remove_observer(self._time_op)
        set_timer(None)
        scheduler.set_timer(None)
        Recording.active = None

    def _time_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[[Op, tuple[Any, ...]], Any]) -> Any:
        shapes = [list(arg.shape) for arg in args if isinstance(arg, Tensor)] if self.with_shapes else None
        with _Span(self, op.name, "forward", shapes):
            return proceed(op, args)

    def _time_chain(self, chain: Chain) -> "_Span":
        ops = [op.name for op in (*[value.op for value in chain.values], chain.consumer_op) if op is not None]
        return _Span(self, f"chain({', '.join(ops)})", "fused", [[chain.numel]] if self.with_shapes else None)


def _synchronized_bytes() -> int:
    """The bytes ever allocated. It waits for the devices, so that an op's time includes their work."""
    total = 0
    for device in open_devices():
        if not device.is_host:
            device.backend.synchronize()
        total += device.allocator.ever_allocated
    return total


class _Span:
    def __init__(
        self, recording: Recording, name: str, kind: str, shapes: list[list[int]] | None = None
    ) -> None:
        self.recording = recording
        self.nests = kind != "user"
        kind = "inner" if self.nests and kind != "fused" and recording.depth.count else kind
        self.event = Event(name, kind, threading.get_native_id(), shapes)

    def __enter__(self) -> None:
        self.event.allocated = _synchronized_bytes()
        self.recording.depth.count += self.nests
        self.event.fused = self.recording.depth.fused
        self.event.start = perf_counter_ns()

    def __exit__(self, *exception: object) -> None:
        self.recording.depth.count -= self.nests
        self.event.allocated = _synchronized_bytes() - self.event.allocated
        self.event.duration = perf_counter_ns() - self.event.start
        self.event.fused = self.recording.depth.fused - self.event.fused if self.nests else 0
        if self.event.kind == "fused":
            self.recording.depth.fused += self.event.duration
        self.recording.events.append(self.event)


@api
class RecordEvent(ContextDecorator):
    """Names a stretch of your own code in the table and the trace."""

    def __init__(self, name: str, event_type: object = None) -> None:
        self.name = str(name)
        self._open: list[tuple[int, _Span | None]] = []  # with the threads that began them

    def _recreate_cm(self) -> "RecordEvent":
        return RecordEvent(self.name)

    def begin(self) -> None:
        """Start the named stretch."""
        span = None if Recording.active is None else _Span(Recording.active, self.name, "user")
        if span is not None:
            span.__enter__()
        self._open.append((threading.get_ident(), span))

    def end(self) -> None:
        """End the stretch that `begin` started."""
        if not self._open:
            raise PreconditionNotMetError(f"RecordEvent: {self.name!r} was not begun.")
        own = [entry for entry in self._open if entry[0] == threading.get_ident()]
        self._open.remove(last := (own or self._open)[-1])
        if span := last[1]:
            span.__exit__()

    def __enter__(self) -> "RecordEvent":
        self.begin()
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()
