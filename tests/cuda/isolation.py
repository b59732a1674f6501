"""Runs tests so that one which loses the card, or its process, fails alone.

After an illegal address, CUDA refuses all further work in that process. So each worker is a pytest process
with this module as a plug-in. It waits for the card after each test, stops if the card is lost, and keeps a
journal from which the next process goes on.
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dygrad.kernels.core.device import open_devices
from dygrad.kernels.core.errors import ExternalError

NOT_RUN, DIED = "not run", "ended its process"


def pytest_addoption(parser):
    parser.addoption("--journal", type=Path)
    parser.addoption("--shard", type=int, nargs=2, metavar=("INDEX", "COUNT"))


def outcomes(journal):
    """Each line is a test and its state. The last one counts."""
    return dict(line.rsplit("\t", 1) for line in journal.read_text().splitlines())


def note(config, state, *items):
    with config.getoption("--journal").open("a") as journal:
        journal.writelines(f"{item.nodeid}\t{state}\n" for item in items)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    (index, count), known = config.getoption("--shard"), outcomes(config.getoption("--journal"))
    items[:] = [item for item in items[index::count] if known.get(item.nodeid, NOT_RUN) == NOT_RUN]
    note(config, NOT_RUN, *items)


def pytest_runtest_protocol(item):
    note(item.config, DIED, item)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    try:
        for device in open_devices():
            if device.kind == "gpu" and not item.session.shouldstop:
                device.backend.card.synchronize()
    except ExternalError as error:
        item.session.shouldstop = "the card is lost, so a new process goes on"
        if not report.failed:
            report.outcome, report.longrepr = "failed", str(error)
    if not report.passed and vars(item).get("outcome") != "failed":
        item.outcome = report.outcome
    if report.failed:  # now, since the process may not live to its summary
        print(f"\n{item.nodeid}\n{report.longreprtext}", file=sys.__stdout__, flush=True)
    if call.when == "teardown":
        note(item.config, vars(item).get("outcome", "passed"), item)
    return report


def run_shard(arguments, shard, journal, deadline):
    journal.touch()
    command = [sys.executable, "-m", "pytest", "-p", __name__, "-p", "no:cacheprovider", "-qq", "--tb=short"]
    command += ["--no-summary", f"--journal={journal}", "--shard", *map(str, shard), *arguments]
    before = {}
    while True:
        try:
            status = subprocess.run(command, timeout=deadline - time.monotonic()).returncode
        except subprocess.TimeoutExpired:
            status = None
        found = outcomes(journal)
        left = sum(state == NOT_RUN for state in found.values())
        if status is None:
            found = {test: "ran out of time" if state == DIED else state for test, state in found.items()}
        if status is None or not left or left == len(found) or found == before:
            is_clean = status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
            explained = is_clean or {*found.values()} - {"passed", "skipped"}
            return found if explained else {**found, f"pytest, worker {shard[0]}": "failed"}
        before = found


def run_tests(arguments, workers, seconds):
    """Each test's outcome. `arguments` are for pytest."""
    deadline, found = time.monotonic() + seconds, {}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(workers) as pool:
        for shard in pool.map(
            lambda i: run_shard(arguments, (i, workers), Path(folder, str(i)), deadline), range(workers)
        ):
            found |= shard
    return found


def report(found):
    """Print what did not pass, and say whether all is well."""
    for test, state in found.items():
        if state not in ("passed", "skipped", NOT_RUN):
            print(f"{state}: {test}")
    counts = Counter(found.values())
    print(", ".join(f"{count} {state}" for state, count in counts.items()) or "no test was found", flush=True)
    return counts["passed"] > 0 and counts.keys() <= {"passed", "skipped"}
