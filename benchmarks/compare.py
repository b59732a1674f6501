"""Time dygrad beside PyTorch and Paddle on the same work, and check that the results agree.

    python -m benchmarks.compare [GROUP_OR_WORKLOAD ...] [--frameworks dygrad,torch,paddle] [--threads N]

Every framework runs in a process of its own, in alternating rounds. A round's figure is its median step, and
the median round is reported. "speed-up" is the fastest peer's time over dygrad's. Exits 1 if dygrad fails,
disagrees with the first peer, or is under --at-least (geometric mean) or --each (any workload).

The peers: pip install torch==2.13.0 paddlepaddle==3.3.1 jax optax. The framework `torch-compile` puts forward
and backward through torch.compile, which needs a C++ compiler. `jax` puts a whole step through jax.jit.
"""

import argparse
import gc
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import (  # noqa: F401 (some only add their workloads)
    chains,
    chart,
    dialects,
    gpu_steps,
    peak,
    sweep_convolution,
    sweep_matmul,
    sweep_recurrent,
    sweep_transformer,
    transforms,
)
from benchmarks.workloads import LARGE_STEPS, WORKLOADS

CHECKED_STEPS = 3
TOLERANCES = 2e-3, 3e-2  # of the result, in float32 and in half types
AVX2_ONLY = {
    "DYGRAD_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}

# A workload's name, with its "time", "sample" and "bytes", or with an "error".
Row = dict[str, Any]


def sketch(array: np.ndarray) -> list[float]:
    """61 sums under fixed random signs: they keep the distance between arrays, and miss no element."""
    values = array.ravel()
    signs = np.random.default_rng(0).integers(0, 2, values.size) * 2.0 - 1
    return np.bincount(np.arange(values.size) % 61, values * signs).tolist()


def median_seconds(step: Callable[[], Any], seconds: float, wait: Callable[[], None] | None = None) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        if wait:
            wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def timed(name: str, dialect: dialects.Dialect, seconds: float) -> Row:
    step = WORKLOADS[name].build(dialect)
    if dialect.must_compile:
        raise NotImplementedError("this workload has nothing to compile")
    for _ in range(CHECKED_STEPS):
        result = step()
    # In half types, the changes to the weights are too noisy to compare. They show in the last loss.
    effects = [] if WORKLOADS[name].group == "half" else dialect.effects()
    sample = [sketch(array) for array in [result.detach().cpu().numpy(), *effects]]
    return {
        "time": median_seconds(lambda: dialects.computed(step()), seconds, dialect.wait),
        "sample": sample,
    }


def peak_bytes(name: str, dialect: dialects.Dialect) -> int | None:
    """Of the workload's data and two steps, since an optimizer makes its state in the first."""

    def work() -> None:
        step = WORKLOADS[name].build(dialect)
        for _ in range(2):
            dialects.computed(step())

    gc.collect()
    return dialect.peak_bytes(work)


def measure(names: list[str], args: argparse.Namespace) -> None:
    """Print one JSON line per workload: the median step time and sketches of what it computed."""
    load: Callable[[], dialects.Dialect] = partial(dialects.load, args.worker, args.threads, args.device)
    if args.worker == "jax":
        load = partial(import_module("benchmarks.jax_dialect").Jax, args.threads)
    for name in names:
        try:
            row = timed(name, load(), args.seconds)
            row["bytes"] = peak_bytes(name, load()) if args.memory else None
        except Exception as error:
            row = {"error": f"{type(error).__name__}: {error}"[:160]}
        print("ROW", json.dumps({"name": name, **row}), flush=True)
        if "error" in row and args.device == "gpu":
            return  # After an illegal address, this process cannot use the card again.


def worker_rows(module: str, arguments: list[str], threads: int) -> list[Row]:
    """Run a module of this folder in a new process. What else it prints is shown only if it fails."""
    # A forced OpenBLAS kernel would slow whichever framework uses that library.
    env = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    env["OMP_NUM_THREADS"] = str(threads)
    command, root = [sys.executable, "-m", module, *arguments], Path(__file__).parent.parent
    done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
    if done.returncode:
        print(done.stderr[-2000:], file=sys.stderr)
    return [json.loads(line[4:]) for line in done.stdout.splitlines() if line.startswith("ROW ")]


def run_round(framework: str, names: list[str], args: argparse.Namespace) -> list[Row]:
    arguments = ["--worker", framework, "--threads", str(args.threads)]
    arguments += ["--seconds", str(args.seconds), "--device", args.device, *["--memory"] * args.memory]
    # Paddle keeps its default of one thread: more slow it on most of these workloads.
    threads, rows = 1 if framework == "paddle" else args.threads, list[Row]()
    while names:  # A new process goes on after the workload at which one has stopped or died.
        found = worker_rows("benchmarks.compare", [*names, *arguments], threads)
        has_stopped = args.device == "gpu" and bool(found) and "error" in found[-1]
        rows, names = rows + found, names[len(found) + (not has_stopped) :]
    return rows


def median_rounds(
    run: Callable[[str], list[Row]], frameworks: list[str], rounds: int
) -> dict[tuple[str, str], Row]:
    """The frameworks take turns. Gives the row with the median time, by framework and name."""
    runs: dict[tuple[str, str], list[Row]] = {}
    for framework in frameworks * rounds:
        for row in run(framework):
            runs.setdefault((framework, row["name"]), []).append(row)
    return {
        key: sorted(rows, key=lambda row: row.get("time", np.inf))[len(rows) // 2]
        for key, rows in runs.items()
    }


def agree(ours: list[list[float]], theirs: list[list[float]], tolerance: float = 2e-3) -> bool:
    # Looser after the result: ReLU and Adam both magnify rounding in gradients near zero.
    tolerances = [tolerance] + [5e-2] * (len(theirs) - 1)
    return [*map(len, ours)] == [*map(len, theirs)] and all(
        np.linalg.norm(np.subtract(a, b)) <= tolerance * np.linalg.norm(b)
        for a, b, tolerance in zip(ours, theirs, tolerances)
    )


def report(
    medians: dict[tuple[str, str], Row], names: list[str], frameworks: list[str], args: argparse.Namespace
) -> bool:
    subject, *peers = frameworks
    print(f"{'microseconds a step':26}" + "".join(f"{f:>14}" for f in frameworks) + "    speed-up")
    ratios: dict[str, float] = {}
    for name in names:
        rows = [medians.get((f, name), {"error": "the process died"}) for f in frameworks]
        ours, timed_peers = rows[0], [row for row in rows[1:] if "time" in row]
        if "error" in ours or not timed_peers:
            verdict = ours.get("error", "no peer ran")
        elif not agree(ours["sample"], timed_peers[0]["sample"], TOLERANCES[WORKLOADS[name].group == "half"]):
            verdict = "WRONG RESULT"
        else:
            ratios[name] = min(row["time"] for row in timed_peers) / ours["time"]
            verdict = f"{ratios[name]:.2f}x"
        cells = "".join(f"{r['time'] * 1e6:14.0f}" if "time" in r else f"{'-':>14}" for r in rows)
        print(f"{name:26}{cells}    {verdict}")
    if len(ratios) < len(names):
        print(f"{subject}: {len(names) - len(ratios)} of {len(names)} workloads failed")
        return False
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios.values())
    print(f"{subject} over the best of {', '.join(peers)}: mean {mean:.2f}x, worst {worst:.2f}x")
    groups: dict[str, dict[str, float]] = {}
    for name, ratio in ratios.items():
        groups.setdefault(WORKLOADS[name].group, {})[name] = ratio
    for group, own in groups.items() if len(groups) > 1 else ():
        print(
            f"  {group}: mean {statistics.geometric_mean(own.values()):.2f}x, worst {min(own.values()):.2f}x"
        )
    if args.chart:
        title = f"Speed-up of {subject} over {' or '.join(peers)}" + ", whichever is faster" * (
            len(peers) > 1
        )
        args.chart.write_text(chart.svg(title, groups), encoding="utf-8")
    return mean >= args.at_least and worst >= args.each


def report_memory(medians: dict[tuple[str, str], Row], names: list[str], frameworks: list[str]) -> None:
    print("peak MiB in tensors")
    for name in names:
        peaks = [medians.get((f, name), {}).get("bytes") for f in frameworks]
        print(f"{name:26}" + "".join(f"{n / 2**20:14.1f}" if n else f"{'-':>14}" for n in peaks))


def report_peak(medians: dict[tuple[str, str], Row], frameworks: list[str], args: argparse.Namespace) -> None:
    """A share can pass 100%, where zeros or Winograd's method save multiplications."""
    rate = peak.measure(args.threads, args.avx2)
    print(f"share of the peak, which is {rate / 1e9:.0f} GFLOP/s")
    for name, step in LARGE_STEPS.items():
        times = [medians.get((f, name), {}).get("time") for f in frameworks]
        if any(times):
            cells = (f"{step.operations / t / rate:14.0%}" if t else f"{'-':>14}" for t in times)
            print(f"{name:26}{''.join(cells)}")


def common_options(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--frameworks", default="dygrad,torch,paddle", help="the subject, then its peers")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--at-least", type=float, default=0.0)
    parser.add_argument("--each", type=float, default=0.0)
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    return parser


def main() -> int:
    parser = common_options(__doc__)
    parser.add_argument(
        "select", nargs="*", help="workloads, or overhead small large kernel fusion transforms sweep half gpu"
    )
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="per workload and round")
    parser.add_argument("--avx2", action="store_true", help="hold dygrad and PyTorch to AVX2")
    parser.add_argument("--peak", action="store_true", help="add the large steps' share of the CPU's peak")
    parser.add_argument("--memory", action="store_true", help="add the peak memory of the tensors")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the speed-ups")
    args = parser.parse_args()
    selected = {*args.select} or {group for group, _ in WORKLOADS.values()} - {"sweep", "half", "gpu"}
    names = [n for n, (group, _) in WORKLOADS.items() if {n, group} & selected]
    unknown = {*args.select} - {*WORKLOADS} - {group for group, _ in WORKLOADS.values()}
    if unknown:
        parser.error(f"nothing is called {sorted(unknown)}; workloads: {', '.join(WORKLOADS)}")
    if args.device != "cpu" and (args.avx2 or args.peak or args.memory):
        parser.error("--avx2, --peak and --memory are for --device cpu")
    if args.worker:
        measure(names, args)
        return 0
    if args.avx2:
        os.environ.update(AVX2_ONLY)
    frameworks = args.frameworks.split(",")
    medians = median_rounds(lambda framework: run_round(framework, names, args), frameworks, args.rounds)
    passed = report(medians, names, frameworks, args)
    if args.memory:
        report_memory(medians, names, frameworks)
    if args.peak:
        report_peak(medians, frameworks, args)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
