"""This process's place in a job, as its launcher's environment variables give it. Nothing here starts MPI."""

import os
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from dygrad.kernels.core.errors import InvalidArgumentError, PreconditionNotMetError

# Size, rank, and rank on the machine. Slurm is last, since mpiexec may run inside one of its steps, and its
# size is the step's, since SLURM_NTASKS is also set for the single process of a batch script.
LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", ("OMPI_COMM_WORLD_LOCAL_RANK",)),
    ("PMI_SIZE", "PMI_RANK", ("MPI_LOCALRANKID", "PMI_LOCAL_RANK", "SLURM_LOCALID")),
    ("MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", ("MV2_COMM_WORLD_LOCAL_RANK",)),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", ("SLURM_LOCALID",)),
)
# Some launchers give only the rank. MPI then knows the size.
RANKS = ("PMIX_RANK", "PMI_RANK", "PMI_ID", "ALPS_APP_PE")
UNKNOWN = 0


class Placement(NamedTuple):
    rank: int
    size: int
    local_rank: int


ALONE = Placement(0, 1, 0)


def number(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip()
    if text and not (text.isascii() and text.isdigit()):
        raise InvalidArgumentError(f"the variable {name} must be a whole number, but it is {text!r}.")
    return int(text) if text else default


def _is_in_slurm_shell() -> bool:
    """`srun -n 4 --pty bash` gives only task 0 the terminal, so what is typed there runs once."""
    if "SLURM_PTY_PORT" not in os.environ or number("SLURM_PROCID", 0):
        return False
    # The task may be the script itself, or belong to an srun that inherited the variable from such a shell.
    try:
        task = Path(f"/proc/{number('SLURM_TASK_PID', 0)}/stat").read_bytes()
    except OSError:
        return True
    _, _, group, _, terminal, *_ = task.rpartition(b")")[2].split()
    # Only an interactive shell gives its commands process groups of their own.
    return int(terminal) != 0 and (int(group) != os.getpgrp() or hasattr(sys, "ps1"))


def launched() -> Placement:
    """The size is UNKNOWN if the launcher gives none."""
    in_shell, tasks = _is_in_slurm_shell(), os.environ.get("SLURM_STEP_NUM_TASKS")
    for size, rank, local_ranks in LAUNCHERS:
        if os.environ.get(size) and os.environ.get(rank):
            local = next((name for name in local_ranks if os.environ.get(name)), rank)
            # Slurm's PMI describes the shell's step too.
            if not (in_shell and local in (rank, "SLURM_LOCALID") and os.environ[size] == tasks):
                return Placement(number(rank, 0), number(size, 1), number(local, 0))
    for rank in (*RANKS, "SLURM_PROCID"):
        if number(rank, 0) or (rank in RANKS and rank in os.environ and not in_shell):
            return Placement(number(rank, 0), UNKNOWN, 0)
    return ALONE


def has_mpi4py() -> bool:
    return find_spec("mpi4py") is not None


@cache
def placement() -> Placement:
    """`launched()`, but it raises under a launcher without MPI, where every process would be rank 0."""
    place = launched()
    if place.size == 1:
        _refuse_other_launchers()
    return place


def _refuse_other_launchers() -> None:
    is_torchs = "TORCHELASTIC_RUN_ID" in os.environ or "RANK" in os.environ
    for launcher, size in (
        ("Paddle's launcher", number("PADDLE_TRAINERS_NUM", 1)),
        ("a launcher like torchrun", number("WORLD_SIZE", 1) if is_torchs else 1),
    ):
        if size > 1:
            raise PreconditionNotMetError(
                f"{launcher} started {size} processes, but dygrad's ranks find each other through MPI. Use "
                "`python -m dygrad.distributed.launch`, mpiexec or srun."
            )


def timeout_seconds() -> float:
    return number("PADDLE_PG_TIMEOUT", 1_800_000) / 1000
