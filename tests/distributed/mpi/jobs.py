"""Starting jobs on this machine, over shared memory."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[3]
SCRIPTS = Path(__file__).parent / "scripts"


def plain(size):
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts"))
    assert mpiexec, "these tests need the mpich wheel: make test-mpi"
    return [mpiexec, "-launcher", "fork", "-iface", "lo", "-n", size, sys.executable]


def launcher(size, *options):
    return [sys.executable, "-m", "dygrad.distributed.launch", "--nproc_per_node", size, *options]


@contextmanager
def started(*command, **variables):
    env = {**os.environ, "UCX_TLS": "self,sm", "OMP_NUM_THREADS": "1", **variables}
    env = {name: value for name, value in env.items() if value is not None}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*map(str, command)], cwd=ROOT, env=env, text=True, start_new_session=True, **pipes
    ) as job:
        try:
            yield job
        finally:
            job.send_signal(signal.SIGTERM)


def run(*command, limit=60, **variables):
    """A script that should have been ended sleeps for longer than `limit`."""
    with started(*command, **variables) as job:
        out, errors = job.communicate(timeout=limit)
    return subprocess.CompletedProcess(command, job.returncode, out, errors)


def assert_gone(pids):
    def is_running(pid):
        try:
            os.kill(int(pid), 0)
            return sys.platform != "linux" or "zombie" not in Path(f"/proc/{pid}/status").read_text()
        except (ProcessLookupError, FileNotFoundError):
            return False

    deadline = time.monotonic() + 20
    while (alive := [*filter(is_running, pids)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert pids and not alive
