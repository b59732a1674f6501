"""Runs trials in forked workers under a cap on memory and time, and survives the ones that crash or hang.

A trial is made from its job, its number and the seed alone, so one that killed its worker can be described.
"""

import faulthandler
import gc
import mmap
import os
import pickle
import random
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from dygrad.errors import DygradError

IS_SANITIZED = "DYGRAD_TEST_SANITIZED" in os.environ
SPARE_BYTES = 128 << 20
CPU_SECONDS = float(os.environ.get("DYGRAD_FUZZ_SECONDS", 15 if IS_SANITIZED else 3))
WALL_SECONDS = 120
DEATHS_PER_JOB = 2

OUTCOMES = ("result", "typed error", "Python's own error", "out of memory", "fault")
_TELLING = re.compile(
    r"ERROR: .*|.*runtime error: .*|#[0-3] .*|File (?!.*(?:stress|runpy)).*|^\w*Error.*", re.M
)
_OUTSIDE = ("socket.", "subprocess.", "os.system", "os.exec", "os.fork", "os.posix_spawn", "urllib.")


class Fault(Exception):
    """A trial saw something wrong by itself."""


class Expected(Exception):
    """The call failed as Python's conventions ask, as with a wrong signature or a missing key."""


@dataclass
class Job:
    """`make(rng)` gives a trial: an object with `run()`, whose repr says what it does."""

    name: str
    make: Callable
    count: int
    changes_settings: bool = False  # no other job may follow it in a worker


@dataclass
class Report:
    counts: dict = field(default_factory=dict)
    faults: dict = field(default_factory=dict)  # the first trial of each kind
    never_succeeded: list = field(default_factory=list)

    def __str__(self):
        lines = [f"{kind}\n    {example}" for kind, example in sorted(self.faults.items())]
        tally = ", ".join(f"{outcome} {count:,}" for outcome, count in self.counts.items())
        return "\n".join([*lines, f"{sum(self.counts.values()):,} trials: {tally}"])


def trial_of(job, number, seed):
    return job.make(random.Random(f"{seed} {job.name} {number}"))


def outcome_of(error):
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, DygradError):
        return "typed error"
    return "Python's own error" if isinstance(error, Expected) else "fault"


def _kind_of(job, error):
    if isinstance(error, Fault):
        return f"{job.name}: {error.args[0]}"
    places = [
        f"{frame.f_globals['__name__']}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith("dygrad")
        and "_function" not in frame.f_code.co_name
    ]
    return f"{places[-1] if places else job.name} {type(error).__name__}"


def _stay_inside(event, args):
    if event.startswith(_OUTSIDE):
        raise Fault(f"tried to reach outside the process, by {event}")


def _confine(folder):
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open("stderr", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    warnings.simplefilter("ignore")
    faulthandler.enable(2)
    faulthandler.register(signal.SIGPROF, 2, chain=True)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if not IS_SANITIZED:  # AddressSanitizer reserves terabytes, and has a cap of its own
        with open("/proc/self/statm") as file:
            cap = int(file.read().split()[0]) * mmap.PAGESIZE + SPARE_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    sys.addaudithook(_stay_inside)


def _work(jobs, seed, position, tallies):
    """Run on from `position`, which always holds the job and the number of the trial in progress."""
    seen = set()
    with open("faults", "ab", buffering=0) as log:
        while position[0] < len(jobs):
            job = jobs[position[0]]
            signal.alarm(WALL_SECONDS + job.count // 100)
            while position[1] < job.count:
                trial, outcome = trial_of(job, position[1], seed), "result"
                signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
                try:
                    trial.run()
                except Exception as error:
                    outcome = outcome_of(error)
                    if outcome == "fault" and (kind := _kind_of(job, error)) not in seen:
                        seen.add(kind)
                        log.write(pickle.dumps((kind, f"{trial!r:.600}\n    {error!s:.300}")))
                tallies[position[0] * len(OUTCOMES) + OUTCOMES.index(outcome)] += 1
                position[1] += 1
            position[0], position[1] = position[0] + 1, 0
            if job.changes_settings:
                return


def _shared_integers(count):
    return memoryview(mmap.mmap(-1, 8 * count)).cast("q")


def _cause_of_death(status):
    code = os.waitstatus_to_exitcode(status)
    if -code in (signal.SIGPROF, signal.SIGALRM):
        return "hang"
    return f"crash ({signal.Signals(-code).name if code < 0 else f'exit code {code}'})"


def run(jobs, seed):
    report, deaths = Report(), Counter()
    position, tallies = _shared_integers(2), _shared_integers(len(jobs) * len(OUTCOMES))
    gc.freeze()  # a failed allocation runs the collector
    with tempfile.TemporaryDirectory() as folder:
        while position[0] < len(jobs):
            if (worker := os.fork()) == 0:
                try:
                    _confine(folder)
                    _work(jobs, seed, position, tallies)
                    os._exit(0)
                finally:
                    traceback.print_exc()
                    os._exit(1)
            if status := os.waitpid(worker, 0)[1]:
                job = jobs[position[0]]
                with open(f"{folder}/stderr", errors="replace") as file:
                    last_words = "\n      ".join(re.findall(_TELLING, file.read())[:8])
                example = f"{trial_of(job, position[1], seed)!r:.600}\n      {last_words}"
                report.faults[f"{job.name} #{position[1]}: {_cause_of_death(status)}"] = example
                tallies[position[0] * len(OUTCOMES) + OUTCOMES.index("fault")] += 1
                deaths[job.name] += 1
                position[1] = position[1] + 1 if deaths[job.name] < DEATHS_PER_JOB else job.count
        with open(f"{folder}/faults", "rb") as log:
            while log.peek(1):
                report.faults.setdefault(*pickle.load(log))
    report.counts = {outcome: sum(tallies[i :: len(OUTCOMES)]) for i, outcome in enumerate(OUTCOMES)}
    report.never_succeeded = [job.name for job, count in zip(jobs, tallies[:: len(OUTCOMES)]) if not count]
    return report
