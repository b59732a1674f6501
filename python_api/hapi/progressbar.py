"""A line that tells how far a loop has come."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable
from typing import TextIO

import numpy as np


def _text(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return " ".join(map(_text, value))
    if isinstance(value, (np.ndarray, np.generic)) and value.size == 1:
        value = value.item()
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) > 1e-3 else f"{value:.4e}"
    return str(value)


def _duration(seconds: float) -> str:
    unit, size = ("s", 1.0) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{seconds / size:.0f}{unit}"


class ProgressBar:
    """With `verbose` 1 it redraws a bar in place. With 2 or 3 each update is a line, which suits a log."""

    def __init__(
        self,
        num: int | None = None,
        width: int = 30,
        verbose: int = 1,
        start: bool = True,
        file: TextIO | None = None,
        name: str = "step",
    ) -> None:
        self._num, self._width, self._verbose, self.file, self.name = num, width, verbose, file, name
        self._drawn = 0
        self.start()

    def start(self) -> None:
        self._start = time.perf_counter()

    def update(self, current_num: int, values: Iterable[tuple[str, object]] = ()) -> None:
        total, each = self._num, (time.perf_counter() - self._start) / max(current_num, 1)
        count = f"{current_num:{len(str(total))}}/{total}" if total else f"{current_num:3}"
        parts, end = [f"{self.name} {count}", *(f"{key}: {_text(value)}" for key, value in values)], "\n"
        if self._verbose == 1 and total:
            bar = ("=" * (self._width * current_num // total) + ">")[: self._width]
            parts[0] += f" [{bar:.<{self._width}}]"
            if current_num < total:
                parts, end = [*parts, f"ETA: {_duration(each * (total - current_num))}"], ""
        line = " - ".join([*parts, f"{_duration(each)}/{self.name}"])
        if self._verbose == 1:
            line, self._drawn = "\r" + line.ljust(self._drawn), len(line)
        if self._verbose:
            print(line, end=end, file=self.file or sys.stdout, flush=True)
