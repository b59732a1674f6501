"""This process's place in a job, as its launcher's environment variables give it. Nothing here starts MPI."""

import os
import sys
from functools import cache
from importlib.util import find_spec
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


def launched() -> Placement:
    for size, rank, local_ranks in LAUNCHERS:
        if os.environ.get(size) and os.environ.get(rank):
            local = next((name for name in local_ranks if os.environ.get(name)), rank)
            return Placement(number(rank, 0), number(size, 1), number(local, 0))
    return ALONE


def has_mpi4py() -> bool:
    return find_spec("mpi4py") is not None


@cache
def placement() -> Placement:
    """Where `launched()` says, if the ranks can reach each other."""
    place = launched()
    if place.size > 1 and not has_mpi4py():
        return _alone(f"this is process {place.rank} of {place.size}, but mpi4py is not installed")
    if place.size == 1:
        _refuse_other_launchers()
    if place is ALONE and any(name in os.environ for name in ("PMIX_RANK", "PMI_RANK", "PMI_ID")):
        return _alone("an MPI launcher started this process, but did not set PMI_RANK and PMI_SIZE")
    return place


def _alone(reason: str) -> Placement:
    # Printed, since a script may have turned warnings off.
    sys.stderr.write(f"dygrad: warning: {reason}. Each runs ALONE as rank 0, and nothing is averaged.\n")
    return ALONE


def _refuse_other_launchers() -> None:
    for launcher, size in (
        ("Paddle's launcher", number("PADDLE_TRAINERS_NUM", 1)),
        ("torchrun", number("WORLD_SIZE", 1) if "TORCHELASTIC_RUN_ID" in os.environ else 1),
    ):
        if size > 1:
            raise PreconditionNotMetError(
                f"{launcher} started {size} processes, but dygrad's ranks find each other through MPI. Use "
                "`python -m dygrad.distributed.launch`, mpiexec or srun."
            )


def timeout_seconds() -> float:
    return number("PADDLE_PG_TIMEOUT", 1_800_000) / 1000
