"""Which steps of a run are recorded."""

from collections.abc import Callable
from enum import Enum

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidArgumentError


class ProfilerState(Enum):
    """What the profiler does during a step. After a RECORD_AND_RETURN step it calls `on_trace_ready`."""

    CLOSED = 0
    READY = 1
    RECORD = 2
    RECORD_AND_RETURN = 3


Scheduler = Callable[[int], ProfilerState]


@api
def make_scheduler(
    *, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0
) -> Scheduler:
    """After `skip_first` steps, cycles of closed, ready and recorded steps: `repeat` of them, or for ever."""
    if min(closed, ready, repeat, skip_first) < 0 or record < 1:
        raise InvalidArgumentError("make_scheduler: record must be positive, and no count can be negative.")
    period = closed + ready + record

    def state_at(step: int) -> ProfilerState:
        cycle, position = divmod(step - skip_first, period)
        if cycle < 0 or 0 < repeat <= cycle or position < closed:
            return ProfilerState.CLOSED
        if position < closed + ready:
            return ProfilerState.READY
        return ProfilerState.RECORD_AND_RETURN if position == period - 1 else ProfilerState.RECORD

    return state_at


def as_scheduler(scheduler: Scheduler | tuple[int, int] | list[int] | None) -> Scheduler:
    if scheduler is None:
        return lambda step: ProfilerState.RECORD
    if callable(scheduler):
        return scheduler
    if not isinstance(scheduler, tuple | list) or len(scheduler) != 2 or not 0 <= scheduler[0] < scheduler[1]:
        raise InvalidArgumentError(
            f"Profiler: scheduler must be a function of the step, or (first, end), but it is {scheduler!r}."
        )
    return make_scheduler(closed=scheduler[0], ready=0, record=scheduler[1] - scheduler[0], repeat=1)
