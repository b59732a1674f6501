"""Checks that every rank of a job runs, at any world size. One launch runs them all:

mpiexec -n 3 python -m tests.distributed.checks FOLDER [name ...]
"""

import json
import sys
import traceback
from pathlib import Path

import pytest

import dygrad
import dygrad.distributed as dist
from dygrad._mpi import messages
from tests.distributed import batch_norm, collectives, data_parallel

CHECKS = {
    f"{module.__name__.rpartition('.')[2]}.{name.removeprefix('check_')}": function
    for module in (collectives, data_parallel, batch_norm)
    for name, function in vars(module).items()
    if name.startswith("check_")
}


def parameters(sizes):
    return [
        pytest.param(size, name, marks=[] if name.startswith("collectives") else [pytest.mark.training])
        for size in sizes
        for name, function in CHECKS.items()
        if size >= getattr(function, "least_ranks", 1)
    ]


def run(name):
    dygrad.seed(0)
    with dygrad.device.device_guard("cpu"):
        CHECKS[name]()


def main(folder, *names):
    world, outcomes = dist.init_parallel_env(), {}
    for _, name in (each.values for each in parameters([world.nranks])):
        if names and not name.startswith(names):
            continue
        try:
            run(name)
            outcomes[name] = "passed"
        except (Exception, pytest.fail.Exception):
            outcomes[name] = traceback.format_exc()
        Path(folder, f"{world.rank}.json").write_text(json.dumps(outcomes))
        # A rank that failed alone meets the others' calls with an error, until all are here.
        while True:
            try:
                world._channel.run("check", messages.handshake(world._channel, "the end of", name))
                break
            except RuntimeError as error:
                if "different calls" not in str(error):
                    raise


if __name__ == "__main__":
    main(*sys.argv[1:])
