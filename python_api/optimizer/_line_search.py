"""A search for a step that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from dygrad.kernels.core.tensor import Tensor

_DECREASE, _CURVATURE = 1e-4, 0.9
_MAX_TRIALS = 25
_LEAST_CHANGE = 1e-9
_MARGIN = 0.1  # of an interval: a trial this near to an end barely shrinks it


class Point(NamedTuple):
    """The objective at one step length along a direction."""

    length: float
    loss: float
    slope: float
    gradient: Tensor


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Within [low, high], of the cubic with both points' values and slopes; the middle if it has none."""
    a, b = (a, b) if a.length <= b.length else (b, a)
    span = b.length - a.length
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / span
        root = math.sqrt(bend * bend - a.slope * b.slope)
        minimum = b.length - span * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        minimum = math.nan
    return (low + high) / 2 if math.isnan(minimum) else min(max(minimum, low), high)


class _Search:
    def __init__(self, evaluate: Callable[[float], Point], start: Point) -> None:
        self.evaluate, self.start, self.trials = evaluate, start, 0

    def attempt(self, length: float) -> Point:
        self.trials += 1
        point = self.evaluate(length)
        # A step that leaves the loss's domain is too long, like any other that does not lower it.
        return point if math.isfinite(point.loss + point.slope) else point._replace(loss=math.inf)

    def descends(self, point: Point) -> bool:
        return point.loss <= self.start.loss + _DECREASE * point.length * self.start.slope

    def is_flat(self, point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * self.start.slope

    def bracket(self, length: float) -> tuple[Point, Point]:
        """Two points with a good step between them, or a good point twice."""
        before, point = self.start, self.attempt(length)
        while self.trials < _MAX_TRIALS:
            if not self.descends(point) or (self.trials > 1 and point.loss >= before.loss):
                return before, point
            if self.is_flat(point):
                return point, point
            if point.slope >= 0:
                return before, point
            shortest = point.length + 0.01 * (point.length - before.length)
            before, point = point, self.attempt(_cubic_minimum(before, point, shortest, 10 * point.length))
        return self.start, point

    def zoom(self, best: Point, other: Point, reach: float) -> Point:
        was_near_end = False
        while True:
            best, other = (best, other) if best.loss <= other.loss else (other, best)
            low, high = sorted((best.length, other.length))
            if self.trials >= _MAX_TRIALS or (high - low) * reach < _LEAST_CHANGE:
                return best
            length, margin = _cubic_minimum(best, other, low, high), _MARGIN * (high - low)
            inner = min(max(length, low + margin), high - margin)
            was_near_end = inner != length and not was_near_end and low < length < high
            point = self.attempt(length if was_near_end else inner)
            if not self.descends(point) or point.loss >= best.loss:
                other = point
            elif self.is_flat(point):
                return point
            else:
                best, other = point, best if point.slope * (other.length - best.length) >= 0 else other


def strong_wolfe(evaluate: Callable[[float], Point], start: Point, length: float, reach: float) -> Point:
    """The best point found, trying `length` first. A step of length 1 moves no element more than `reach`."""
    search = _Search(evaluate, start)
    return search.zoom(*search.bracket(length), reach)
