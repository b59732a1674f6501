"""The shape walks of a trace: at other input sizes, and for other data.

Note: forks. A size that is read from data, or that comes out of a branch or a loop, could be another for
other data. So there the walks fork, and each fork goes on with another size. As with the probes, a size that
is the same in all of them is a guess which the program checks when it runs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.tensor import empty
from dygrad.kernels.graph.program import Step
from dygrad.kernels.graph.walk import WALK_ERRORS, ShapeWalk
from dygrad.kernels.ops.view import reshape


def far_from(size: Any) -> Any:
    """So much larger that strides do not divide the difference away."""
    return 2 * size + 33


SHIFTS: tuple[Callable[[Any], Any], ...] = (
    lambda size: size + 1,
    lambda size: size - 1,
    far_from,
    lambda size: size * 0,  # Otherwise x[mask][:k] may seem always to have k rows.
)
_OLDEST_FORKS, _NEWEST_FORKS = 6, 12


class Probe(ShapeWalk):
    is_fork = False
    # What it does to each number that is read from data. Equal numbers stay equal, as they may have to be.
    shift: Callable[[Any], Any] | None = None
    outer: Probe  # inside a branch or a loop, the walk that it continues

    def fork(self, shift: Callable[[Any], Any] | None = None) -> Probe:
        twin = self.copy()
        twin.is_fork, twin.shift = True, shift or self.shift
        return twin

    def inner(self) -> Probe:
        twin = self.copy()
        twin.outer = self
        return twin

    def run(self, step: Step) -> None:
        try:
            super().run(step)
        except WALK_ERRORS:
            # Other sizes with the same product exist, but no shift would find them.
            if not (self.shift and step.op is reshape and min(self.resolve(step.args[1]), default=-1) >= 0):
                raise
            x, shape = self.resolve(step.args)
            self.tensors[step.outputs[0]] = empty(shape, x.dtype, self.device)


def with_few_forks(probes: list[Probe]) -> list[Probe]:
    """Each costs time at every step. The oldest have shifted every number, and the newest the last ones."""
    dropped = [probe for probe in probes if probe.is_fork][_OLDEST_FORKS:-_NEWEST_FORKS]
    return [probe for probe in probes if probe not in dropped]
