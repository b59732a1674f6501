"""Check how the large training steps use memory and share processors. Exits 1 if a figure is over its limit.

    python -m benchmarks.resources [WORKLOAD ...] [--threads N]

Every measurement has a new process. Memory is its peak resident size, less that after the imports and a
tiny training step. Two processes that share the same processors are timed by the slower.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from threading import Barrier
from typing import NamedTuple

from benchmarks import dialects
from benchmarks.workloads import LARGE_STEPS, WORKLOADS

WARM_STEPS = 3


class Usage(NamedTuple):
    seconds: float  # a step
    faults: float  # a step
    megabytes: float


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def page_faults() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_minflt + usage.ru_majflt


def train(framework: str, name: str, scale: int, args: argparse.Namespace, all_ready: Barrier) -> Usage:
    try:
        WORKLOADS["policy_mlp"].build(dialects.load(framework, args.threads))()
        imported = peak_megabytes()
        step = LARGE_STEPS[name].build(dialects.load(framework, args.threads), scale)
        for _ in range(WARM_STEPS):
            step()
    finally:
        all_ready.wait()
    steps, faults, start = 0, page_faults(), time.perf_counter()
    while steps < 2 or time.perf_counter() < start + args.seconds:
        step()
        steps += 1
    seconds = (time.perf_counter() - start) / steps
    return Usage(seconds, (page_faults() - faults) / steps, peak_megabytes() - imported)


def measure(framework: str, name: str, args: argparse.Namespace, scale: int = 1, processes: int = 1) -> Usage:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        all_ready = manager.Barrier(processes)
        runs = [pool.submit(train, framework, name, scale, args, all_ready) for _ in range(processes)]
        return max(run.result() for run in runs)


def check(name: str, args: argparse.Namespace) -> bool:
    ours, theirs = measure("dygrad", name, args), measure("torch", name, args)
    shared, larger = measure("dygrad", name, args, processes=2), measure("dygrad", name, args, scale=10)
    figures = [
        ("peak MiB (the limit is PyTorch's)", ours.megabytes, theirs.megabytes),
        (f"page faults a step (PyTorch: {theirs.faults:.0f})", ours.faults, 1),
        ("time, with 10 times the batch", larger.seconds / ours.seconds, 11),
        ("memory, with 10 times the batch", larger.megabytes / ours.megabytes, 11),
        ("time, with two processes", shared.seconds / ours.seconds, 2.5),
    ]
    print(f"{name:42}{'dygrad':>8}{'limit':>8}")
    for label, figure, limit in figures:
        print(f"  {label:40}{figure:8.1f}{limit:8.1f}{'  OVER' * (figure > limit)}", flush=True)
    return all(figure <= limit for _, figure, limit in figures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("select", nargs="*", help=f"of {', '.join(LARGE_STEPS)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=2.0, help="per measurement")
    args = parser.parse_args()
    if unknown := {*args.select} - {*LARGE_STEPS}:
        parser.error(f"nothing is called {sorted(unknown)}; workloads: {', '.join(LARGE_STEPS)}")
    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    passed = [check(name, args) for name in args.select or LARGE_STEPS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
