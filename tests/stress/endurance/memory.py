"""With the collector off, memory stays flat. The argument is the number of steps of each workload."""

import gc
import resource
import sys
from pathlib import Path

import dygrad
from tests.stress.endurance import workloads

WARM_UP = 420  # every shape and every mistake has come up twice
# A leak of one object, in one step of every nine, exceeds these within a thousand steps.
LIMITS = {
    "allocated": 0,
    "reserved": 16384,
    "in cycles": 0,
    "objects": 20,
    "blocks": 100,
    "resident KiB": 1024,
}


def resident_kib():
    if sys.platform == "darwin":  # only the peak is on offer
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() // 1024


def usage():
    return {
        "allocated": dygrad.device.memory_allocated(),
        "reserved": dygrad.device.memory_reserved(),
        "in cycles": gc.collect(),  # which also empties Python's free lists
        "objects": len(gc.get_objects()),
        "blocks": sys.getallocatedblocks(),
        "resident KiB": resident_kib(),
    }


def growth(workload, steps):
    step = workload()
    for number in range(WARM_UP):
        step(number)
    gc.collect()
    before = usage()
    for number in range(WARM_UP, WARM_UP + steps + steps % 2):
        step(number)
    return {measure: value - before[measure] for measure, value in usage().items()}


def main(steps):
    dygrad.seed(0)
    gc.disable()
    for workload in workloads.ALL:
        grown = growth(workload, steps)
        print(f"{workload.__name__}: {steps} steps changed {grown}")
        assert all(grown[measure] <= limit for measure, limit in LIMITS.items())


if __name__ == "__main__":
    main(int(sys.argv[1]))
