"""Events as a table, and as a Chrome trace."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from itertools import count
from typing import Any

from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.profiler._recording import Event

_NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1.0}


class SortedKeys(Enum):
    """What the table is sorted by. An op's time includes its device's work, so CPU and GPU keys agree."""

    CPUTotal = 0
    CPUAvg = 1
    CPUMax = 2
    CPUMin = 3
    GPUTotal = 4
    GPUAvg = 5
    GPUMax = 6
    GPUMin = 7


_STATISTICS: list[Callable[[list[int]], float]] = [sum, lambda times: sum(times) / len(times), max, min]


def table(events: Sequence[Event], sorted_by: SortedKeys, by_shape: bool, time_unit: str) -> str:
    if time_unit not in _NANOSECONDS:
        raise InvalidArgumentError(f"summary: time_unit must be s, ms, us or ns, but it is {time_unit!r}.")
    groups: dict[tuple[str, str], list[Event]] = defaultdict(list)
    for event in events:
        if event.kind != "inner":
            name = f"{event.name} {event.shapes}" if by_shape and event.shapes else event.name
            groups[name, event.kind].append(event)
    in_ops = sum(event.own_duration for event in events if event.kind not in ("user", "inner"))
    statistic, unit = _STATISTICS[SortedKeys(sorted_by).value % 4], _NANOSECONDS[time_unit]
    width = max([len("op"), *(len(name) for name, kind in groups if kind != "fused" or len(name) <= 48)])
    lines = [
        f"{'op':{width}}  {'pass':8} {'calls':>8} {f'total {time_unit}':>13} {f'mean {time_unit}':>13} "
        f"{'share':>7} {'bytes allocated':>16}"
    ]
    for (name, kind), group in sorted(
        groups.items(), key=lambda item: -statistic([e.own_duration for e in item[1]])
    ):
        total = sum(event.own_duration for event in group)
        share = "" if kind == "user" else f"{total / max(in_ops, 1):.1%}"
        lines.append(
            f"{name:{width}}  {kind:8} {len(group):8} {total / unit:13.3f} {total / len(group) / unit:13.3f} "
            f"{share:>7} {sum(event.allocated for event in group):16,}"
        )
    return "\n".join(lines)


def _tracks(events: Sequence[Event]) -> Iterator[tuple[Event, int]]:
    """Each event, with the first of its thread's tracks in which it nests. Viewers drop any that overlap."""
    threads: dict[int, list[list[int]]] = defaultdict(list)  # for each track, the ends of its open events
    for event in sorted(events, key=lambda event: (event.start, -event.duration)):
        tracks, end = threads[event.thread], event.start + event.duration
        for number in count():
            if number == len(tracks):
                tracks.append([])
            ends = tracks[number]
            while ends and ends[-1] <= event.start:
                ends.pop()
            if not ends or end <= ends[-1]:
                ends.append(end)
                yield event, number
                break


def chrome_trace(events: Sequence[Event]) -> dict[str, Any]:
    origin, process = min((event.start for event in events), default=0), os.getpid()
    spare = count(max((event.thread for event in events), default=0) + 1)
    extra: dict[tuple[int, int], int] = defaultdict(spare.__next__)  # thread ids for further tracks
    spans = [
        {
            "name": f"{event.name}_backward" if event.kind == "backward" else event.name,
            "cat": event.kind,
            "ph": "X",
            "pid": process,
            "tid": extra[event.thread, track] if track else event.thread,
            "ts": (event.start - origin) / 1e3,
            "dur": event.duration / 1e3,
            "args": {"bytes allocated": event.allocated} | ({"shapes": event.shapes} if event.shapes else {}),
        }
        for event, track in _tracks(events)
    ]
    names = [
        {"name": "thread_name", "ph": "M", "pid": process, "tid": tid, "args": {"name": f"{thread}, overlap"}}
        for (thread, _), tid in extra.items()
    ]
    return {"displayTimeUnit": "ms", "traceEvents": spans + names}
