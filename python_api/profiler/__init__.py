"""Where the time and the memory go, op by op."""

from dygrad._binding import lazy as _lazy
from dygrad.profiler._profiler import Profiler, ProfilerTarget, export_chrome_tracing
from dygrad.profiler._recording import RecordEvent
from dygrad.profiler._report import SortedKeys
from dygrad.profiler._schedule import ProfilerState, make_scheduler

__all__ = [
    "Profiler",
    "ProfilerState",
    "ProfilerTarget",
    "RecordEvent",
    "SortedKeys",
    "export_chrome_tracing",
    "make_scheduler",
]

_lazy.finish_module(__name__)
