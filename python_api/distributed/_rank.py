"""What each rank of the launcher and of spawn runs. It joins the job first, so that a failure ends it."""

import faulthandler
import json
import os
import runpy
import sys
from typing import Any, TextIO

from dygrad._mpi import job, shutdown
from dygrad._paddle.alias import install_as_paddle
from dygrad.device import set_device
from dygrad.distributed import _mpiexec, _spawn
from dygrad.kernels.core.errors import InvalidArgumentError, PreconditionNotMetError


class _Tee:
    def __init__(self, stream: TextIO, log: TextIO) -> None:
        self._stream, self._log = stream, log

    def write(self, text: str) -> int:
        self._log.write(text)
        return self._stream.write(text)

    def flush(self) -> None:
        self._log.flush()
        self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _show_only(cards: list[str], local_rank: int) -> None:
    """Hides all other GPUs. The list holds either names of visible cards, or positions among them."""
    visible = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name]
    # Paddle's launcher takes the machine's own numbers, so those come first.
    if visible and not set(cards) <= set(visible):
        if not all(card.isdecimal() and int(card) < len(visible) for card in cards):
            raise InvalidArgumentError(
                f"launch: --gpus is {','.join(cards)}, but CUDA_VISIBLE_DEVICES is {','.join(visible)}. Name "
                "only cards of that list, or only positions in it."
            )
        cards = [visible[int(card)] for card in cards]
    os.environ.update(CUDA_VISIBLE_DEVICES=cards[local_rank], FLAGS_selected_gpus="0")


def main(
    argv: list[str],
    cards: list[str],
    per_machine: int,
    log_dir: str | None = None,
    is_module: bool = False,
    call: str = "",
) -> None:
    job.start_supervisor()
    faulthandler.enable()
    if job.placement().local_rank >= per_machine:
        raise PreconditionNotMetError(
            f"launch: one machine got more than its {per_machine} ranks, so there are fewer than --nnodes. "
            "Name distinct machines in --ips, or run in a scheduler's allocation of enough."
        )
    if cards:  # before MPI, which may start CUDA
        _show_only(cards, job.placement().local_rank)
    rank, size, local_rank = job.current().place
    _mpiexec.allow_any_address()
    os.environ.update(
        PADDLE_TRAINER_ID=str(rank),
        PADDLE_TRAINERS_NUM=str(size),
        PADDLE_RANK_IN_NODE=str(local_rank),
        PADDLE_LOCAL_RANK=str(local_rank),
    )
    if log_dir:
        os.makedirs(log_dir, exist_ok=True)
        log = open(os.path.join(log_dir, f"workerlog.{rank}"), "a", 1, "utf-8", "replace")  # noqa: SIM115
        sys.stdout, sys.stderr = _Tee(sys.stdout, log), _Tee(sys.stderr, log)
    if cards:
        set_device("gpu")
    try:
        if call:
            _spawn.serve(call, rank)
        elif is_module:
            install_as_paddle()
            sys.argv = argv
            runpy.run_module(argv[0], run_name="__main__", alter_sys=True)
        else:
            from dygrad.__main__ import _run  # Not sooner: runpy would warn of it, under `-m dygrad run`.

            _run(argv)
    except SystemExit as stop:
        shutdown.note_exit(stop.code)
        raise


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
