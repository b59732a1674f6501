"""Finds waits that can never end: on a rank that has left, or on one that waits for this one elsewhere.

A rank that has waited a while tells the others which operation it waits in, and how many it has started on
each channel. It starts no more until that one ends, so a cycle among such reports is a deadlock, however old
they are.
"""

import time
from typing import Any, NamedTuple

ChannelKey = tuple[int, ...]


class Report(NamedTuple):
    started: dict[ChannelKey, int]
    channel: ChannelKey | None = None  # None once the rank has left
    position: int = 0
    members: tuple[int, ...] = ()
    what: str = ""


class DeadlockDetector:
    """Keeps the latest report of each rank."""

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

    def deadlock(self, own: Report, is_blocked: bool) -> str | None:
        """Why this rank's wait cannot end, if that is certain. A blocked rank starts no other operation."""
        self._receive()
        waiting, seen = [(own, "")], set()
        while waiting:
            report, chain = waiting.pop()
            for rank in report.members:
                other = own if rank == self._rank else self._latest.get(rank)
                if other is None or other.started.get(report.channel or (), 0) > report.position:
                    continue
                if other is own and is_blocked:
                    return f"{chain}this rank"
                if other.channel is None:
                    return f"{chain}rank {rank}, which has ended"
                if other is not own and rank not in seen:
                    seen.add(rank)
                    waiting.append((other, f"{chain}rank {rank}, which is in {other.what} and waits for "))
        return None

    def leave(self, started: dict[ChannelKey, int]) -> None:
        """Returns when all have left, and so no report is on its way."""
        self.send(Report(started))
        while sum(report.channel is None for report in self._latest.values()) < self._communicator.size - 1:
            time.sleep(0.005)
            self._receive()
        self._mpi.Request.Waitall(self._sends)
