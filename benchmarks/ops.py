"""Time every op and public function, forward and backward, small and large, beside PyTorch and Paddle.

    python -m benchmarks.ops [PART_OF_A_NAME ...] [--frameworks dygrad,torch,paddle] [--threads N]

Names start with "everyday." (sweep_everyday.py), "op." or "api." (tests/ops), or a line of tests/parity.
A ratio is the fastest peer's time over dygrad's. A peer counts if it gives dygrad's values at the small size,
which the tests check. Exits 1 if dygrad fails, if it then differs from PyTorch at the large size, or if it is
under --at-least (geometric mean) or --each (any timing).
"""

import argparse
import gc
import json
import re
import signal
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import dygrad
from benchmarks import dialects, sweep_everyday, sweep_tables
from benchmarks.calls import Entry, Framework, Input, arrays_in, dtype_of, forward, found_in, steps, summary
from benchmarks.compare import Row, agree, common_options, worker_rows
from benchmarks.growth import Growth, find_growth, grown

PATIENCE = 40  # seconds for an entry, after which its worker is ended
# A grown sample of these has several right results: it has ties, free signs, lost order or underflow.
NOT_UNIQUE = re.compile(r"sort|\bmode|median|quantile|eigh|svd|prod$|api.split")

# How an entry is run: its "growth", whether it is "random", and its "tolerance".
Plan = dict[str, Any]


def load() -> dict[str, Entry]:
    return sweep_everyday.ENTRIES | sweep_tables.load()


def plan_of(entry: Entry) -> Plan:
    def digest() -> list[bytes]:
        return [array.tobytes() for array in arrays_in(dygrad, forward(dygrad, entry, inputs))]

    inputs = entry.inputs()
    growth = find_growth(entry) if entry.grows else None
    inputs = grown(inputs, growth._replace(factor=2)) if growth else inputs
    random = digest() != digest()
    is_half = any(
        dtype_of(x).endswith("float16")
        for x in found_in([inputs, forward(dygrad, entry, inputs)], (Input, dygrad.Tensor))
    )
    return {"growth": growth, "random": random, "tolerance": 5e-2 if random or is_half else 2e-3}


def least_seconds(step: Callable[[], Any], args: argparse.Namespace) -> float:
    """On one thread this counts CPU time, which other processes disturb less."""
    clock = time.process_time if args.threads == 1 else time.perf_counter

    def seconds(count: int) -> float:
        start = clock()
        for _ in range(count):
            step()
        return max(clock() - start, 1e-9) / count

    once = seconds(1)
    if once > 10 * args.seconds:
        return once
    return min(seconds(int(args.seconds / 3 / once) + 1) for _ in range(3))


def timings(p: Framework, entry: Entry, plan: Plan, args: argparse.Namespace) -> Iterator[Row]:
    sizes = {"small" if entry.grows else "given": entry.inputs()}
    if plan["growth"]:
        sizes["large"] = grown(sizes["small"], Growth(*plan["growth"]))
    for size, inputs in sizes.items():
        try:
            for mode, step in steps(p, entry, inputs):
                arrays = arrays_in(p, step())
                # One gradient may be nothing but rounding errors, so all are compared as one.
                sample = summary(
                    [np.hstack(arrays)] if mode == "backward" and arrays else arrays, plan["random"]
                )
                yield {"size": size, "mode": mode, "sample": sample, "time": least_seconds(step, args)}
        except Exception as error:
            yield {"size": size, "mode": "error", "error": f"{type(error).__name__}: {error}"[:160]}


def work(args: argparse.Namespace) -> None:
    p, entries = dialects.load(args.worker, args.threads).fw, load()
    gc.freeze()
    for name, plan in json.loads(args.plans.read_text()).items():
        print("ROW", json.dumps({"name": name}), flush=True)
        signal.alarm(PATIENCE)  # A timer of CPU time would make that clock coarse.
        for row in timings(p, entries[name], plan, args):
            print("ROW", json.dumps({"name": name, **row}), flush=True)
    print("ROW", json.dumps({"name": None}), flush=True)


def rows_of(framework: str, plans: dict[str, Plan], args: argparse.Namespace) -> dict[tuple[str, ...], Row]:
    """The rows by name, size and mode. If the worker dies, a new one goes on with the next entry."""
    rows: dict[tuple[str, ...], Row] = {}
    names = list(plans)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "plans.json")
        arguments = ["--worker", framework, "--plans", str(path), "--threads", str(args.threads)]
        arguments += ["--seconds", str(args.seconds)]
        while names:
            path.write_text(json.dumps({name: plans[name] for name in names}))
            found = worker_rows("benchmarks.ops", arguments, 1 if framework == "paddle" else args.threads)
            if not found:
                sys.exit(f"{framework} does not start")
            rows |= {(row["name"], row["size"], row["mode"]): row for row in found if "size" in row}
            if (last := found[-1]["name"]) is None:
                break
            rows[last, "", "error"] = {"error": "the process died"}
            names = names[names.index(last) + 1 :]
    return rows


def report(
    rows: dict[str, dict[tuple[str, ...], Row]], plans: dict[str, Plan], args: argparse.Namespace
) -> bool:
    def agrees(peer: str, key: tuple[str, ...]) -> bool:
        # Two large inputs that tie may swap their gradients.
        tolerance = max(plans[key[0]]["tolerance"], 2e-2 * (key[2] == "backward"))
        both = key in ours and key in rows[peer]
        return both and agree(ours[key]["sample"], rows[peer][key]["sample"], tolerance)

    subject, *peers = rows
    print(f"{'microseconds':62}" + "".join(f"{framework:>10}" for framework in rows) + "     ratio")
    ours, ratios, faults = rows[subject], [], []
    for key, row in ours.items():
        name, size, mode = key
        if mode == "error":
            faults.append(f"{name}, {size}: {row['error']}")
            continue
        able = [p for p in peers if key in rows[p] and (size == "given" or agrees(p, (name, "small", mode)))]
        times = {peer: rows[peer][key]["time"] for peer in able if agrees(peer, key)}
        cells = (f"{times[peer] * 1e6:10.1f}" if peer in times else f"{'-':>10}" for peer in peers)
        line = f"{name[:44]:45}{size:7}{mode:10}{row['time'] * 1e6:10.1f}{''.join(cells)}"
        if times:
            ratio = min(times.values()) / row["time"]
            line += f"{ratio:10.2f}"
            ratios.append((ratio, line))
        elif able:
            line += "  differs"
            # Grown samples meet the documented corrections to Paddle, so Paddle alone proves nothing.
            if size != "large" or (able != ["paddle"] and not NOT_UNIQUE.search(name)):
                faults.append(f"{name}, {size}, {mode}: WRONG RESULT")
        print(line)
    worst = sorted(ratios)
    print("\nthe worst ratios", *(line for _, line in worst[: args.worst]), *faults, sep="\n")
    if not worst:
        print("no peer has any of these calls")
        return False
    mean = statistics.geometric_mean(ratio for ratio, _ in worst)
    print(
        f"{len(plans)} entries, {len(ours)} timings, {len(worst)} beside a peer: mean {mean:.2f}, "
        f"{sum(ratio < 1 for ratio, _ in worst)} under 1, {len(faults)} faults"
    )
    return not faults and mean >= args.at_least and worst[0][0] >= args.each


def main() -> int:
    parser = common_options(__doc__)
    parser.add_argument("parts", nargs="*", help="time only the entries whose name contains one of these")
    parser.add_argument("--seconds", type=float, default=0.02, help="per timing")
    parser.add_argument("--worst", type=int, default=20, help="how many of the worst ratios to repeat")
    parser.add_argument("--plans", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.worker:
        work(args)
        return 0
    dygrad.set_num_threads(args.threads)
    entries = {
        name: entry for name, entry in load().items() if any(part in name for part in args.parts or [""])
    }
    if not entries:
        parser.error("no entry has such a name")
    plans = {name: plan_of(entry) for name, entry in entries.items()}
    rows = {framework: rows_of(framework, plans, args) for framework in args.frameworks.split(",")}
    return 0 if report(rows, plans, args) else 1


if __name__ == "__main__":
    sys.exit(main())
