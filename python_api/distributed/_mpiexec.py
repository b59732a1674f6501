"""The command that starts a job's ranks."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from dygrad._mpi import _loopback, environment, job
from dygrad.kernels.core.errors import PreconditionNotMetError, UnavailableError
from dygrad.kernels.cpu import native

# A new job must not take these over from a shell that is itself a task of Slurm.
_OF_AN_OUTER_JOB = (*job.MARKS, *environment.RANKS, "PMI_SIZE", "PMI_FD", "PMI_PORT", "PMIX_NAMESPACE")
# Each machine has its own of these, or Open MPI passes them on itself.
_NOT_FORWARDED = re.compile(r"(HOST|HOSTNAME|DISPLAY|_)$|(SSH|SLURMD?|PBS|LSB|SGE|OMPI|PMIX|PRTE)_")


def _find() -> str:
    if not environment.has_mpi4py():
        raise UnavailableError("several ranks need mpi4py and an MPI library: pip install mpi4py mpich")
    # mpi4py prefers the library in Python's own environment, which need not be on the PATH.
    path = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if path is None:
        raise UnavailableError(
            "mpiexec was not found. Install an MPI library, such as with: pip install mpich"
        )
    return path


def _is_this_machine(host: str) -> bool:
    with suppress(OSError, UnicodeError):
        for family, *_, address in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM):
            with suppress(OSError), socket.socket(family) as probe:
                probe.bind(address)
                return True
    return False


def _keep_off_the_network(env: dict[str, str], interface: str) -> None:
    env.setdefault("UCX_TLS", "self,sm")
    env.setdefault("OMPI_MCA_btl", "self,vader")
    for name in ("FI_TCP_IFACE", "FI_SOCKETS_IFACE", "NCCL_SOCKET_IFNAME"):
        env.setdefault(name, interface)
    if sys.platform == "linux":
        library = _loopback.__file__
        if " " in library:  # LD_PRELOAD is split at spaces.
            folder, library = os.path.split(library)
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, [env.get("LD_LIBRARY_PATH"), folder]))
        env["LD_PRELOAD"] = f"{env.get('LD_PRELOAD', '')}:{library}"


def allow_any_address() -> None:
    """For a rank whose MPI has started. From here on, a socket gets the address that it asks for."""
    others, _, last = os.environ.get("LD_PRELOAD", "").rpartition(":")
    if os.path.basename(last) == os.path.basename(_loopback.__file__):
        del os.environ["LD_PRELOAD"]
        os.environ.update({"LD_PRELOAD": others} if others else {})


def command(
    per_machine: int, machines: int, hosts: Sequence[str], work: dict[str, Any]
) -> tuple[list[str], dict[str, str]]:
    """The arguments and the environment that run `_rank.main(**work)` on every rank."""
    place = environment.launched()
    if place.size > 1 or place.rank:
        raise PreconditionNotMetError(
            "this process is already one of several ranks, and each would start a job of its own. Run the "
            'launcher once, and call spawn under `if __name__ == "__main__":`.'
        )
    env = {name: value for name, value in os.environ.items() if name not in _OF_AN_OUTER_JOB}
    work = {**work, "per_machine": per_machine}
    rank = [sys.executable, "-m", "dygrad.distributed._rank", json.dumps(work)]
    is_local = machines == 1 and all(map(_is_this_machine, hosts))
    if is_local and per_machine == 1:
        return rank, env
    mpiexec, interface = _find(), "lo" if sys.platform == "linux" else "lo0"
    version = subprocess.run([mpiexec, "--version"], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    options = ["-n", str(per_machine * machines)]
    if is_local:
        hosts = ["localhost"]  # Otherwise mpiexec takes those of a scheduler's allocation.
        _keep_off_the_network(env, interface)
        # NumPy's libraries read this before a rank could divide the cores.
        env.setdefault("OMP_NUM_THREADS", str(max(native.get_num_threads() // per_machine, 1)))
    if any(name in version.stdout for name in ("Open MPI", "OpenRTE")):
        # It would bind each rank to one core, and refuse more ranks than cores.
        options += ["--bind-to", "none", "--map-by", f"ppr:{per_machine}:node:OVERSUBSCRIBE"]
        options += ["--host", ",".join(f"{host}:{per_machine}" for host in hosts)] if hosts else []
        if is_local:  # It would start a daemon on every machine of an allocation.
            env |= dict.fromkeys(("PRTE_MCA_ras", "OMPI_MCA_ras"), "^slurm,pbs,tm,lsf,gridengine")
        else:  # Unlike MPICH's, it gives other machines only the variables that it is told to.
            names = [name for name in env if name.isidentifier() and not _NOT_FORWARDED.match(name)]
            options += [word for name in names for word in ("-x", name)]
    else:
        # On one machine, its name need not resolve, and its network need not work.
        options += ["-launcher", "fork", "-iface", interface] if is_local else ["-ppn", str(per_machine)]
        options += ["-hosts", ",".join(hosts)] if hosts else []
    return [mpiexec, *options, *rank], env
