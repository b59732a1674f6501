"""Finds waits that can never end: on a rank that has left, or on one that waits for this one elsewhere.

A rank that has waited a while tells the others which operation it waits in, and how many it has started on
each lane. It starts no more until that one ends, so a cycle among such reports is final, whatever their age.
"""

from __future__ import annotations

import time
from typing import Any, NamedTuple

LaneKey = tuple[int, ...]


class Report(NamedTuple):
    started: dict[LaneKey, int]
    lane: LaneKey | None = None  # None once the rank has left
    position: int = 0
    members: tuple[int, ...] = ()
    what: str = ""


class Reports:
    """The latest report of each rank."""

    def __init__(self, mpi: Any, communicator: Any) -> None:
        self._mpi, self._communicator = mpi, communicator
        self._rank: int = communicator.rank
        self._latest: dict[int, Report] = {}
        self._sends: list[Any] = []

    def send(self, report: Report) -> None:
        self._sends = [request for request in self._sends if not request.Test()]
        peers = [rank for rank in range(self._communicator.size) if rank != self._rank]
        self._sends += [self._communicator.isend(report, peer) for peer in peers]

    def _receive(self) -> None:
        status = self._mpi.Status()
        while message := self._communicator.improbe(status=status):
            source = status.source
            self._latest[source] = message.recv()

    def obstacle(self, own: Report, is_held_up: bool) -> str | None:
        """Why this rank's wait cannot end, if that is certain. If `is_held_up`, it starts no more."""
        self._receive()
        waiting, seen = [(own, "")], set()
        while waiting:
            report, story = waiting.pop()
            for rank in report.members:
                other = own if rank == self._rank else self._latest.get(rank)
                if other is None or other.started.get(report.lane or (), 0) > report.position:
                    continue
                if other is own and is_held_up:
                    return f"{story}this rank"
                if other.lane is None:
                    return f"{story}rank {rank}, which has ended"
                if other is not own and rank not in seen:
                    seen.add(rank)
                    waiting.append((other, f"{story}rank {rank}, which is in {other.what} and waits for "))
        return None

    def leave(self, started: dict[LaneKey, int]) -> None:
        """Returns when all have left, and so no report is on its way."""
        self.send(Report(started))
        while sum(report.lane is None for report in self._latest.values()) < self._communicator.size - 1:
            time.sleep(0.005)
            self._receive()
        self._mpi.Request.Waitall(self._sends)
