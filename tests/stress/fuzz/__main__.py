"""Feed dygrad bad input, and list the kinds of fault that it shows.

python -m tests.stress.fuzz calls 1000000 [--seed 0] [--only REGEX]
"""

import argparse
import importlib
import os
import re
import sys

# Workers are forked, and their time is measured as that of one thread.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.modules["cupy"] = sys.modules["pyopencl"] = None  # a call that names another device must not open it


ASAN_CAP = ":max_allocation_size_mb=128"


def main():
    if "DYGRAD_TEST_SANITIZED" in os.environ and ASAN_CAP not in os.environ["ASAN_OPTIONS"]:
        os.environ["ASAN_OPTIONS"] += ASAN_CAP  # which is read when a process starts
        os.execv(sys.executable, sys.orig_argv)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campaign", choices=["calls", "ops", "files", "programs", "paddle_programs"])
    parser.add_argument("count", type=int, help="about how many trials in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the jobs whose name holds this pattern")
    options = parser.parse_args()
    supervisor = importlib.import_module("tests.stress.fuzz.supervisor")
    jobs = importlib.import_module(f"tests.stress.fuzz.{options.campaign}").jobs(options.count)
    jobs = [job for job in jobs if re.search(options.only, job.name)]
    if not jobs:
        parser.error(f"no job's name holds {options.only!r}")
    report = supervisor.run(jobs, options.seed)
    print(report)
    print(f"{len(jobs)} jobs. No trial gave a result in:", *report.never_succeeded)
    sys.exit(bool(report.faults))


main()
