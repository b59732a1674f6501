"""Where the time and the memory go, op by op."""

from dygrad._binding import lazy as _lazy
from dygrad.profiler._profiler import (
    Profiler as Profiler,
    ProfilerTarget as ProfilerTarget,
    export_chrome_tracing as export_chrome_tracing,
)
from dygrad.profiler._recording import RecordEvent as RecordEvent
from dygrad.profiler._report import SortedKeys as SortedKeys
from dygrad.profiler._schedule import ProfilerState as ProfilerState, make_scheduler as make_scheduler

_lazy.finish_module(__name__)
