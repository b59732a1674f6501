"""Whatever goes wrong in one rank ends the job. A rank that sleeps would outlast the test."""

import os
import signal
import sys

import pytest

from tests.distributed.mpi.jobs import SCRIPTS, assert_gone, launcher, plain, run, started

TROUBLE = SCRIPTS / "trouble.py"
OWN_FAULT = 'raise ZeroDivisionError("rank 1\'s own fault")'
HAS_ENDED = "this rank waited for rank 1, which has ended"


@pytest.mark.parametrize(
    ("start", "one", "others", "status", "text"),
    [
        (plain, "raises", "sleeps", 1, OWN_FAULT),
        (launcher, "raises_past_a_hook_of_its_own", "step", 1, OWN_FAULT),
        (plain, "exits", "sleeps", 3, "rank 1 of 2 failed with status 3"),
        (launcher, "raises_system_exit", "sleeps", 5, "rank 1 of 2 failed with status 5"),
        (plain, "leaves", "step", 1, f"DataParallel's backward: {HAS_ENDED}"),
        (plain, "leave_at_once", "step", 1, HAS_ENDED),
        (launcher, "waits", "step", 1, "rank 0 is in DataParallel's backward of 2 parameters"),
        (plain, "waits_in_a_group", "waits", 1, "which is in barrier and waits for this rank"),
    ],
)
def test_a_failure_ends_the_job(start, one, others, status, text):
    result = run(*start(2), TROUBLE, one, others)
    assert result.returncode == status, result.stderr
    assert text in result.stderr


def test_a_job_that_c_code_cuts_short_fails():
    result = run(*launcher(2), TROUBLE, "exits_in_c", "sleeps")
    # mpiexec may report the rank that it then killed.
    assert result.returncode in (1, signal.SIGKILL) and "rank 1 ended without leaving" in result.stderr


def test_a_failure_before_joining_ends_the_job():
    result = run(*plain(2), TROUBLE, "raise_at_once", "sleeps")
    # It is the alarm where the other rank is slow to start.
    assert result.returncode in (1, signal.SIGALRM) and "OSError: no such data" in result.stderr


def test_a_killed_rank_ends_the_job_and_its_workers():
    result = run(*plain(2), TROUBLE, "is_killed", "sleeps")
    pids = [line for line in result.stdout.splitlines() if line.isdigit()]
    assert result.returncode == signal.SIGKILL and len(pids) == 2
    assert_gone(pids)


def test_a_wait_has_a_limit():
    script = "import time, dygrad.distributed as d; time.sleep(600 * d.init_parallel_env().rank); d.barrier()"
    result = run(*plain(2), "-c", script, PADDLE_PG_TIMEOUT="200")
    assert result.returncode == 1 and "barrier: the other ranks did not come within 0.2 s" in result.stderr


def test_the_wait_for_a_rank_that_never_joins_has_a_limit():
    script = "from dygrad._mpi import job; job.LEAST_JOIN_SECONDS = 0\n"
    script += "import dygrad.distributed as d; d.init_parallel_env()"
    result = run(*plain(1), "-c", script, ":", sys.executable, "-c", "", PADDLE_PG_TIMEOUT="1000")
    assert result.returncode != 0 and "in init_parallel_env" in result.stderr


@pytest.mark.parametrize("action", ["survives_an_exit_and_a_childs", "leaves_by_os_exit"])
def test_a_rank_may_end_before_the_others(action):
    result = run(*plain(2), TROUBLE, action, "finishes_later")
    assert (result.returncode, result.stdout, result.stderr) == (0, "finished\n", "")


@pytest.mark.parametrize(
    ("kill", "number"),
    [
        (os.kill, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        (os.kill, signal.SIGKILL),
        (os.killpg, signal.SIGKILL),
    ],
)
def test_a_signal_to_the_launcher_leaves_no_rank(kill, number):
    with started(*launcher(2), TROUBLE, "sleeps", "sleeps") as job:
        pids = [int(job.stdout.readline()) for _ in range(2)]
        kill(job.pid, number)
        assert job.wait(60) != 0
        assert_gone(pids)


@pytest.mark.parametrize(("kill", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGKILL)])
def test_a_killed_caller_of_spawn_leaves_no_rank_and_no_folder(kill, number, tmp_path):
    work = "import os, time; print(os.getpid()); time.sleep(600)"
    script = f"import dygrad; dygrad.distributed.spawn(exec, [{work!r}], 2)"
    with started(sys.executable, "-c", script, TMPDIR=str(tmp_path)) as job:
        pids = [int(job.stdout.readline()) for _ in range(2)]
        kill(job.pid, number)
        job.communicate(timeout=60)
    assert_gone(pids)
    assert not list(tmp_path.iterdir())
