"""Time `import dygrad` against `import numpy`, which it includes. Exits 1 over --at-most.

Each import runs in a fresh interpreter, whose own start is not counted; a figure is the median round.
"""

import argparse
import os
import subprocess
import sys

MODULES = ("numpy", "dygrad")


def seconds_to_run(program: str) -> float:
    code = f"import time; start = time.perf_counter()\n{program}\nprint(time.perf_counter() - start)"
    # An installed package has its bytecode; a checkout gets it in the first round.
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    return float(subprocess.check_output([sys.executable, "-c", code], env=env))


def median_pair(rounds: list[list[float]]) -> list[float]:
    """The round with the median ratio. A machine's speed drifts less within a round than between them."""
    return sorted(rounds, key=lambda pair: pair[1] / pair[0])[len(rounds) // 2]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--at-most", type=float, default=1.6, help="the largest ratio that passes")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    rounds = [[seconds_to_run(f"import {module}") for module in MODULES] for _ in range(args.rounds)]
    numpy_time, dygrad_time = median_pair(rounds)
    ratio = dygrad_time / numpy_time
    print(f"import numpy {numpy_time * 1e3:.1f} ms, import dygrad {dygrad_time * 1e3:.1f} ms: {ratio:.2f}x")
    return int(ratio > args.at_most)


if __name__ == "__main__":
    sys.exit(main())
