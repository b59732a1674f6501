"""python -m dygrad.distributed.launch --nproc_per_node N script.py [args]

Runs a script once for each rank, through mpiexec. As with `python -m dygrad run`, `import paddle` gives
dygrad. Run it once for the whole job, also when that spans machines.
"""

import argparse
import os
import signal
import sys

from dygrad._paths import as_path
from dygrad.distributed import _mpiexec
from dygrad.kernels.core.errors import DygradError

__all__: list[str] = []


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"must be a positive whole number, but it is {text!r}")
    return int(text)


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(name and name[0] != "-" for name in names):
        raise argparse.ArgumentTypeError(f"must be names with commas between them, but it is {text!r}")
    return names


def _parser() -> argparse.ArgumentParser:
    usage, _, description = (__doc__ or "").partition("\n\n")
    parser = argparse.ArgumentParser("dygrad.distributed.launch", usage, description, allow_abbrev=False)
    add = parser.add_argument
    add(
        "--nproc_per_node",
        "--nproc-per-node",
        type=_count,
        help="ranks on a machine: 1, or one for each card",
    )
    add("--gpus", "--devices", "--selected_gpus", type=_names, default=[], help="a card for each rank: 0,1")
    add("--ips", "--hosts", type=_names, default=[], help="the machines, which mpiexec reaches by ssh")
    add("--nnodes", type=_count, help="how many machines of --ips, or of the scheduler's allocation")
    add("--log_dir", help="also write what each rank prints to workerlog.RANK in this folder")
    add("--run_mode", choices=["collective"], help=argparse.SUPPRESS)
    add("--job_id", "--log_level", help=argparse.SUPPRESS)  # for Paddle's own log, of which there is none
    add("--master", "--rank", dest="rendezvous", help=argparse.SUPPRESS)
    add("-m", "--module", action="store_true", help="the script is a module, as for python -m")
    add("script")
    add("args", nargs=argparse.REMAINDER)
    return parser


def _main(arguments: list[str]) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    # argparse drops a `--` that directly follows the script.
    tail = arguments[len(arguments) - len(options.args) - 1 :]
    argv = [options.script, *(tail if tail[0] == "--" != options.script else options.args)]
    per_machine = options.nproc_per_node or len(options.gpus) or 1
    machines = options.nnodes or len(options.ips) or 1
    if options.rendezvous is not None:
        parser.error(
            "--master and --rank are not supported. Run the launcher once, with all machines in --ips."
        )
    if options.gpus and len(options.gpus) < per_machine:
        parser.error(f"--gpus must name a card for each of the {per_machine} ranks of a machine.")
    if options.ips and len(options.ips) < machines:
        parser.error(f"--nnodes is {machines}, but --ips names {len(options.ips)}.")
    if not options.module and not os.path.isfile(options.script):
        parser.error(f"there is no script {options.script!r}.")
    work = {"argv": argv, "is_module": options.module, "cards": options.gpus}
    try:
        work["log_dir"] = options.log_dir and as_path(options.log_dir, "launch", "--log_dir")
        command, env = _mpiexec.command(per_machine, machines, options.ips[:machines], work)
    except DygradError as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    # With no process in between, signals reach mpiexec, which ends all ranks, and its status is the job's.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(command[0], command, env)


if __name__ == "__main__":
    _main(sys.argv[1:])
