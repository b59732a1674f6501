"""The command that starts a job's ranks."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from typing import Any

from dygrad.distributed import _environment, _job
from dygrad.kernels.core.errors import PreconditionNotMetError, UnavailableError
from dygrad.kernels.cpu import native


def _find() -> str:
    if not _environment.has_mpi4py():
        raise UnavailableError("several ranks need mpi4py and an MPI library: pip install mpi4py mpich")
    # mpi4py prefers the library in Python's own environment, which need not be on the PATH.
    path = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if path is None:
        raise UnavailableError(
            "mpiexec was not found. Install an MPI library, such as with: pip install mpich"
        )
    return path


def command(
    per_machine: int, machines: int, hosts: Sequence[str], work: dict[str, Any]
) -> tuple[list[str], dict[str, str]]:
    """The arguments and the environment that run `_rank.main(**work)` on every rank."""
    if _environment.launched().size > 1:
        raise PreconditionNotMetError(
            "this process is already one of several ranks, and each would start a job of its own. Run the "
            'launcher once, and call spawn under `if __name__ == "__main__":`.'
        )
    env = {name: value for name, value in os.environ.items() if name not in _job.MARKS}
    rank = [sys.executable, "-m", "dygrad.distributed._rank", json.dumps(work)]
    if per_machine * machines == 1 and not hosts:
        return rank, env
    mpiexec, is_local = _find(), machines == 1 and not hosts
    version = subprocess.run([mpiexec, "--version"], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    options = ["-n", str(per_machine * machines)]
    if any(name in version.stdout for name in ("Open MPI", "OpenRTE")):
        # It would bind each rank to one core, and refuse more ranks than cores.
        options += ["--bind-to", "none", "--map-by", f"ppr:{per_machine}:node:OVERSUBSCRIBE"]
        options += ["--host", ",".join(f"{host}:{per_machine}" for host in hosts)] if hosts else []
    elif is_local:
        # The machine's name need not resolve, and its network need not work.
        options += ["-launcher", "fork", "-iface", "lo" if sys.platform == "linux" else "lo0"]
        options += ["-hosts", "localhost"] if "SLURM_JOB_ID" in env else []
        env.setdefault("UCX_TLS", "self,sm")
    else:
        options += ["-ppn", str(per_machine), *(["-hosts", ",".join(hosts)] if hosts else [])]
    if is_local:  # NumPy's libraries read this before a rank could divide the cores.
        env.setdefault("OMP_NUM_THREADS", str(max(native.get_num_threads() // per_machine, 1)))
    return [mpiexec, *options, *rank], env
