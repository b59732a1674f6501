"""Shares the batch of a library op between the CPU's threads."""

import math
from typing import Any

import numpy as np

from dygrad.kernels.cpu.native import get_num_threads, parallel_for
from dygrad.kernels.dispatch.declare import Function
from dygrad.kernels.dispatch.library import fill

_MOST_THREADS = 32  # OpenBLAS has memory for a fixed number of callers.


def fill_in_pieces(
    function: Function, outputs: list[Any], args: tuple[Any, ...], rank: int, least: int
) -> None:
    """As `fill`, where the first `rank` axes of each array are the batch. `least` items repay a thread."""
    batch = args[0].shape[:rank]
    count = math.prod(batch)
    threads = min(get_num_threads(), _MOST_THREADS, count // least)
    if threads < 2 or any(isinstance(arg, np.ndarray) and arg.shape[:-2] != batch for arg in args[1:]):
        fill(function, outputs, *args)
        return
    arrays = [
        x.reshape(count, *x.shape[rank:]) if isinstance(x, np.ndarray) else x for x in (*outputs, *args)
    ]

    def task(begin: int, end: int) -> None:
        pieces = [x[begin:end] if isinstance(x, np.ndarray) else x for x in arrays]
        fill(function, pieces[: len(outputs)], *pieces[len(outputs) :])

    parallel_for(count, -(-count // threads), task)
