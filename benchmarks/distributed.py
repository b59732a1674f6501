"""The throughput of resnet8 on several ranks of one thread each, beside PyTorch's DistributedDataParallel.

    python -m benchmarks.distributed [--ranks N] [--frameworks dygrad,torch] [--at-least 1.7]

Each rank has a batch of 32. One job times, in alternating rounds, its first rank alone, all ranks with no
communication, which is the most that the machine allows, and all ranks together. A figure is the median
round's step, on the slowest rank. Exits 1 if the ranks' weights differ, if the frameworks' do, or if dygrad's
gain is under --at-least.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import dialects
from benchmarks.compare import CHECKED_STEPS, agree, sketch
from benchmarks.dialects import Step
from benchmarks.workloads import resnet8

BATCH = 32
MODES = ("alone", "unconnected", "together")


def median_step(step: Step | None, count: int, barrier: Callable[[], object]) -> float:
    barrier()
    ends = [time.perf_counter()]
    for _ in range(count):
        if step is not None:
            step()
        ends.append(time.perf_counter())
    return float(np.median(np.diff(ends)))


def measure(framework: str, args: argparse.Namespace) -> None:
    """One rank's part. It leaves its figures in the job's folder."""
    dialect, dist = dialects.load(framework, 1), import_module(f"{framework}.distributed")
    if framework == "torch":
        rank, store = int(os.environ["RANK"]), Path(args.folder, "store").as_uri()
        dist.init_process_group("gloo", store, rank=rank, world_size=args.ranks)
        parallel = dialect.nn.parallel.DistributedDataParallel
        options = {"forward_sync_buffers": False, "gradient_as_bucket_view": True}
    else:
        rank, parallel, options = dist.get_rank(), dialect.fw.DataParallel, {}
    dialect.rng = np.random.default_rng(rank)
    together = resnet8(dialect, 1, lambda model: parallel(model, **options))
    local = resnet8(dialects.load(framework, 1), 1)
    for _ in range(CHECKED_STEPS):
        together()
        local()
    found: dict[str, Any] = {"weights": [sketch(read()) for read, _ in dialect.weights]}
    found["changes"] = [sketch(change) for change in dialect.effects()]
    if framework == "dygrad":
        engine = dist.init_parallel_env()._channel.engine
        before = engine.bytes_sent
        together()
        found["bytes"] = engine.bytes_sent - before
    steps = dict(zip(MODES, (None if rank else local, local, together)))
    found["rounds"] = [
        [median_step(steps[mode], args.steps, dist.barrier) for mode in MODES] for _ in range(args.rounds)
    ]
    Path(args.folder, f"{rank}.json").write_text(json.dumps(found))
    if framework == "torch":
        dist.destroy_process_group()


def run_job(framework: str, args: argparse.Namespace) -> list[dict[str, Any]]:
    env = {
        **os.environ,
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    }
    with tempfile.TemporaryDirectory() as folder:
        worker = ["-m", "benchmarks.distributed", "--worker", framework, "--folder", folder]
        worker += [f"--{name}={getattr(args, name)}" for name in ("ranks", "rounds", "steps")]
        launcher = ["-m", "dygrad.distributed.launch", f"--nproc_per_node={args.ranks}"]
        commands = [worker] * args.ranks if framework == "torch" else [launcher + worker]
        root = Path(__file__).parent.parent
        processes = [
            subprocess.Popen([sys.executable, *command], cwd=root, env={**env, "RANK": str(rank)})
            for rank, command in enumerate(commands)
        ]
        try:
            while (statuses := {process.poll() for process in processes}) != {0}:
                if statuses - {None, 0}:
                    sys.exit(f"{framework} failed")
                time.sleep(0.2)
        finally:
            for process in processes:
                process.terminate()
        return [json.loads(Path(folder, f"{rank}.json").read_text()) for rank in range(args.ranks)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--frameworks", default="dygrad,torch")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=10, help="in each round")
    parser.add_argument("--at-least", type=float, default=0.0)
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("--folder", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        measure(args.worker, args)
        return 0
    print(f"{'images a second':16}" + "".join(f"{name:>13}" for name in (*MODES, "gain", "bytes a step")))
    is_good, changes = True, None
    for framework in args.frameworks.split(","):
        ranks = run_job(framework, args)
        first = ranks[0]
        seconds = np.median(np.max([rank["rounds"] for rank in ranks], 0), 0)
        rates = BATCH * np.array([1, args.ranks, args.ranks]) / seconds
        gain, sent = rates[2] / rates[0], f"{first['bytes']:,}" if "bytes" in first else "-"
        print(f"{framework:16}" + "".join(f"{rate:13.0f}" for rate in rates) + f"{gain:12.2f}x{sent:>13}")
        changes = changes or first["changes"]
        # agree() is strict with its first entry, which in compare.py is a step's result.
        if any(rank["weights"] != first["weights"] for rank in ranks) or not agree(
            [[], *changes], [[], *first["changes"]]
        ):
            print(f"{framework}: WRONG RESULT")
            is_good = False
        is_good &= framework != "dygrad" or gain >= args.at_least
    return 0 if is_good else 1


if __name__ == "__main__":
    sys.exit(main())
