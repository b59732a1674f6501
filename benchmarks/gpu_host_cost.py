"""What the GPU back end costs the host, over a driver that does nothing. It needs no card.

    python -m benchmarks.gpu_host_cost [NAME ...]

"host" is the least CPU time of a whole step or op: the model's Python, autograd, the allocator and the
launches, without the driver's own time. Exits 1 if a launch costs over 3 microseconds of it, a step waits for
the card, the LSTM makes 1,000 launches, or GPT-2 at varying lengths reserves over 1.3 times its peak.
"""

import argparse
import ctypes
import gc
import random
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import dygrad
import dygrad.nn.functional as F
from benchmarks import gpu_steps, null_driver, workloads
from benchmarks.dialects import Layer, Paddle, Step, Tensor

MOST_MICROSECONDS, LSTM_LAUNCHES, MOST_RESERVE = 3.0, 1000, 1.3
VARYING_STEPS = 40


class Unfilled(Paddle):
    """No value is ever computed, so none is drawn or uploaded."""

    def normal(self, *shape: int, scale: float = 1.0) -> np.ndarray:
        return np.broadcast_to(np.float32(0), shape)

    def tensor(self, array: np.ndarray, grad: bool = False) -> Tensor:
        tensor = dygrad.empty(list(array.shape), array.dtype)
        tensor.stop_gradient = not grad
        return tensor

    def fill(self, parameter: Tensor, array: np.ndarray) -> Tensor:
        return parameter


def scaled_mlp(d: Paddle) -> Step:
    net: Layer = workloads.mlp(d, [16, 64, 64, 4], d.nn.Tanh)
    x, labels, scaler = d.randn(32, 16), d.randint(4, 32), dygrad.amp.GradScaler()
    optimizer = dygrad.optimizer.AdamW(1e-3, parameters=net.parameters())

    def step() -> Tensor:
        with dygrad.amp.auto_cast(dtype="float16"):
            loss = F.cross_entropy(net(x), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad(False)
        return loss

    return step


def varying_gpt2(d: Paddle) -> Step:
    """Every length is new, so each step also records its plans."""
    lengths = random.Random(0).sample(range(128, 1025), VARYING_STEPS + 4)
    return gpu_steps.gpt2_bfloat16(d, length=lengths.pop)


def single(op: Callable[..., Tensor]) -> workloads.Build:
    def build(d: Any) -> Step:
        x, y, row, index = d.randn(64, 64), d.randn(64, 64), d.randn(64), d.randint(64, 64)
        return lambda: op(x, y, row, index)

    return build


STEPS: dict[str, Any] = {
    "small_mlp": workloads.policy_mlp,
    "resnet50_bfloat16": gpu_steps.resnet50_bfloat16,
    "gpt2_bfloat16": gpu_steps.gpt2_bfloat16,
    "resnet50_cudnn": gpu_steps.resnet50_bfloat16,
    "gpt2_cudnn": gpu_steps.gpt2_bfloat16,
    "lstm_100_steps": gpu_steps.lstm_100_steps,
    "small_mlp_grad_scaler": scaled_mlp,
    "gpt2_varying_lengths": varying_gpt2,
    "add": single(lambda x, y, row, index: x + y),
    "times_a_new_number": single(lambda x, y, row, index: x * random.random()),
    "cast": single(lambda x, y, row, index: x.astype("bfloat16")),
    "sum": single(lambda x, y, row, index: x.sum(1)),
    "softmax": single(lambda x, y, row, index: F.softmax(x)),
    "layer_norm": single(lambda x, y, row, index: F.layer_norm(x, 64, row, row)),
    "linear": single(lambda x, y, row, index: F.linear(x, y, row)),
    "embedding": single(lambda x, y, row, index: F.embedding(index, x)),
    "dropout": single(lambda x, y, row, index: F.dropout(x, 0.1)),
}


class Cost(NamedTuple):
    seconds: float
    launches: float
    waits: float
    peak: int
    reserved: int


def measure(name: str, launches: ctypes.c_long, seconds: float) -> Cost:
    dygrad.set_flags({"FLAGS_use_cudnn": name.endswith("cudnn")})
    gc.collect()
    dygrad.device.empty_cache()
    dygrad.device.reset_max_memory_allocated()
    dygrad.device.reset_max_memory_reserved()
    step = STEPS[name](Unfilled("dygrad", 1, "gpu"))
    for _ in range(3):
        step()
    before = launches.value
    step()
    repeats = max(1000 // max(launches.value - before, 1), 1)
    times: list[float] = []
    before, waits = launches.value, null_driver.waits()
    while len(times) < VARYING_STEPS if STEPS[name] is varying_gpt2 else sum(times) < seconds:
        start = time.thread_time()
        for _ in range(1 if STEPS[name] is varying_gpt2 else repeats):
            step()
        times.append(time.thread_time() - start)
    repeats = 1 if STEPS[name] is varying_gpt2 else repeats
    count = len(times) * repeats
    return Cost(
        *(min(times) / repeats, (launches.value - before) / count, (null_driver.waits() - waits) / count),
        *(dygrad.device.max_memory_allocated(), dygrad.device.max_memory_reserved()),
    )


def misses(name: str, cost: Cost) -> list[str]:
    is_varying = STEPS[name] is varying_gpt2
    missed = {
        "time": not is_varying and cost.seconds * 1e6 > MOST_MICROSECONDS * cost.launches,
        "waits": cost.waits > 0,
        "launches": name == "lstm_100_steps" and cost.launches >= LSTM_LAUNCHES,
        "memory": is_varying and cost.reserved > MOST_RESERVE * cost.peak,
    }
    return [target for target, is_missed in missed.items() if is_missed]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=" ".join(STEPS))
    parser.add_argument("--seconds", type=float, default=0.2, help="for each row")
    args = parser.parse_args()
    if unknown := sorted({*args.names} - {*STEPS}):
        parser.error(f"nothing is called {unknown}; there are: {', '.join(STEPS)}")
    if not args.seconds > 0:
        parser.error("--seconds must be positive")
    launches, failed = null_driver.install(), False
    dygrad.set_device("gpu")
    columns = "host us", "launches", "us each", "waits", "peak MiB", "reserved MiB"
    print(f"{'':22}" + "".join(f"{column:>13}" for column in columns))
    for name in args.names or STEPS:
        cost = measure(name, launches, args.seconds)
        missed, micros = misses(name, cost), cost.seconds * 1e6
        cells = f"{micros:13.1f}{cost.launches:13.0f}{micros / max(cost.launches, 1):13.2f}{cost.waits:13.3g}"
        verdict = f"  MISSED: {', '.join(missed)}" if missed else ""
        print(f"{name:22}{cells}{cost.peak >> 20:13}{cost.reserved >> 20:13}{verdict}", flush=True)
        failed |= bool(missed)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
