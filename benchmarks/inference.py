"""Time the predictor beside PyTorch under inference_mode and ONNX Runtime, and check that results agree.

    python -m benchmarks.inference [MODEL | start ...] [--engines dygrad,torch,onnxruntime] [--threads N]

Every engine runs in a process of its own, in alternating rounds; a figure is the median round's median call.
Each takes and returns its own kind of array. ONNX Runtime runs what PyTorch exports; for MiniLM, it and
dygrad start from the published file. `start` is the time from a new interpreter's first line to the MLP's
first prediction, over that of `import numpy`. Exits 1 if an engine fails, an element differs by more than
1e-4, or a threshold is missed. `make bench-inference` installs the peers and runs this.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import dialects
from benchmarks.compare import Row, median_rounds, median_seconds, worker_rows
from benchmarks.import_time import median_pair, seconds_to_run
from benchmarks.inference_models import MODELS, Inputs

ENGINES = ("dygrad", "torch", "onnxruntime")
TOLERANCE = 1e-4
START = """
import numpy
from dygrad import inference
predictor = inference.create_predictor(inference.Config({path!r}))
predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(numpy.ones((1, 784), "float32"))
predictor.run()
predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
"""

# Takes the inputs, and returns the call that is timed.
Server = Callable[[Inputs], Callable[[], Any]]


def inputs_of(name: str, batch: int) -> Inputs:
    return MODELS[name].inputs(np.random.default_rng(batch), batch)


def save_for_dygrad(name: str, prefix: Path) -> None:
    d, model = dialects.load("dygrad", 1), MODELS[name]
    if model.published:
        subprocess.run([sys.executable, "-m", "dygrad", "convert", model.published(), prefix], check=True)
        return
    arrays = inputs_of(name, 1).items()
    specs = [d.fw.static.InputSpec([None, *array.shape[1:]], array.dtype, key) for key, array in arrays]
    d.fw.jit.save(model.build(d), str(prefix), specs)


def save_for_onnxruntime(name: str, prefix: Path) -> None:
    model, path = MODELS[name], prefix.with_suffix(".onnx")
    if model.published:
        path.write_bytes(Path(model.published()).read_bytes())
        return
    d, arrays = dialects.load("torch", 1), inputs_of(name, 2)
    net, tensors = model.build(d).eval(), tuple(map(d.tensor, arrays.values()))
    axes = {key: {0: "batch"} for key in arrays}
    d.fw.onnx.export(net, tensors, path, input_names=[*arrays], dynamic_axes=axes, dynamo=False)


@contextmanager
def serve_with_dygrad(name: str, prefix: Path, threads: int) -> Iterator[Server]:
    import dygrad
    from dygrad import inference

    config = inference.Config(str(prefix))
    config.set_cpu_math_library_num_threads(threads)
    predictor = inference.create_predictor(config)

    def server(arrays: Inputs) -> Callable[[], Any]:
        tensors = [dygrad.to_tensor(array) for array in arrays.values()]
        return lambda: predictor.run(tensors)[0]

    yield server


@contextmanager
def serve_with_torch(name: str, prefix: Path, threads: int) -> Iterator[Server]:
    d = dialects.load("torch", threads)
    net = MODELS[name].build(d).eval()

    def server(arrays: Inputs) -> Callable[[], Any]:
        tensors = [*map(d.tensor, arrays.values())]
        return lambda: net(*tensors)

    with d.fw.inference_mode():
        yield server


@contextmanager
def serve_with_onnxruntime(name: str, prefix: Path, threads: int) -> Iterator[Server]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(prefix.with_suffix(".onnx"), options, ["CPUExecutionProvider"])
    yield lambda arrays: lambda: session.run(None, arrays)[0]


SAVERS = {"dygrad": (".dygrad", save_for_dygrad), "onnxruntime": (".onnx", save_for_onnxruntime)}
SERVERS = {"dygrad": serve_with_dygrad, "torch": serve_with_torch, "onnxruntime": serve_with_onnxruntime}


def save(engine: str, names: list[str], folder: Path) -> None:
    suffix, saver = SAVERS[engine]
    for name in names:
        if not (folder / f"{name}{suffix}").exists():
            saver(name, folder / name)


def measure(engine: str, names: list[str], args: argparse.Namespace) -> None:
    """Print a JSON line for each model and batch size, and leave the results in the folder."""
    for name in names:
        with SERVERS[engine](name, args.folder / name, args.threads) as server:
            for batch in args.batches:
                call, case = server(inputs_of(name, batch)), f"{name} {batch}"
                np.save(args.folder / f"{case} {engine}.npy", np.asarray(call()))
                row = {"name": case, "time": median_seconds(call, args.seconds)}
                print("ROW", json.dumps(row), flush=True)


def run_worker(job: str, engine: str, names: list[str], args: argparse.Namespace) -> list[Row]:
    options = {"worker": job, "engines": engine, "batches": ",".join(map(str, args.batches))}
    options |= {key: getattr(args, key) for key in ("folder", "threads", "seconds")}
    arguments = [*names, *[f"--{key}={value}" for key, value in options.items()]]
    return worker_rows("benchmarks.inference", arguments, args.threads)


def verdict(case: str, times: dict[str, float | None], args: argparse.Namespace) -> list[str]:
    if None in times.values():
        return [f"{engine} failed" for engine, time in times.items() if time is None]
    if "dygrad" not in times:
        return []
    faults, ours = [], np.load(args.folder / f"{case} dygrad.npy")
    for peer, least in ("torch", args.over_torch), ("onnxruntime", args.over_onnxruntime):
        if peer in times:
            theirs = np.load(args.folder / f"{case} {peer}.npy")
            if ours.shape != theirs.shape or not np.abs(ours - theirs).max() <= TOLERANCE:
                faults.append(f"DIFFERS from {peer}")
            elif times[peer] < least * times["dygrad"]:
                faults.append(f"under {least}x {peer}")
    return faults


def compare(names: list[str], args: argparse.Namespace) -> bool:
    medians = median_rounds(
        lambda engine: run_worker("measure", engine, names, args), args.engines, args.rounds
    )
    peers, passed = [engine for engine in args.engines if engine != "dygrad"], True
    titles = [*args.engines, *[f"x {peer}" for peer in peers], "GFLOP/s"]
    print(f"{'microseconds a call':20}" + "".join(f"{title:>15}" for title in titles))
    for name in names:
        for batch in args.batches:
            case = f"{name} {batch}"
            times = {engine: medians.get((engine, case), {}).get("time") for engine in args.engines}
            shown = {engine: times.get(engine) or np.nan for engine in ENGINES}
            cells = [f"{shown[engine] * 1e6:15.1f}" for engine in args.engines]
            cells += [f"{shown[peer] / shown['dygrad']:15.2f}" for peer in peers]
            cells += [f"{2e-9 * batch * MODELS[name].multiply_adds / shown['dygrad']:15.0f}"]
            faults = verdict(case, times, args)
            print(f"{case:20}{''.join(cells)}  {', '.join(faults)}".rstrip())
            passed &= not faults
    return passed


def starts_quickly(args: argparse.Namespace) -> bool:
    programs = "import numpy", START.format(path=str(args.folder / "mlp"))
    rounds = [[seconds_to_run(program) for program in programs] for _ in range(5 * args.rounds)]
    numpy_time, our_time = median_pair(rounds)
    ratio = our_time / numpy_time
    print(f"import numpy {numpy_time * 1e3:.1f} ms, first prediction {our_time * 1e3:.1f} ms: {ratio:.2f}x")
    return ratio <= args.start_at_most


def run(args: argparse.Namespace) -> bool:
    names = [name for name in MODELS if name in args.select or not args.select]
    starts = "dygrad" in args.engines and ("start" in args.select or not args.select)
    if args.worker == "save":
        save(args.engines[0], names, args.folder)
    elif args.worker:
        measure(args.engines[0], names, args)
    else:
        for engine in SAVERS.keys() & args.engines:
            if needed := names + ["mlp"] * (starts and engine == "dygrad"):
                run_worker("save", engine, needed, args)
        return all([not names or compare(names, args), not starts or starts_quickly(args)])
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("select", nargs="*", help=f"any of: {' '.join(MODELS)} start (default: all)")
    parser.add_argument("--engines", type=lambda text: text.split(","), default=[*ENGINES])
    parser.add_argument("--batches", type=lambda text: [*map(int, text.split(","))], default=[1, 32])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="per model, batch size and round")
    parser.add_argument("--over-torch", type=float, default=1.5, help="the least speed-up that passes")
    parser.add_argument("--over-onnxruntime", type=float, default=0.8, help="the least speed-up that passes")
    parser.add_argument("--start-at-most", type=float, default=2.0, help="the largest ratio that passes")
    parser.add_argument("--folder", type=Path, help="keeps the saved models, for later runs to use")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := ({*args.select} - {*MODELS, "start"}) | ({*args.engines} - {*ENGINES}):
        parser.error(f"nothing is called {sorted(unknown)}")
    if min(args.rounds, args.threads, *args.batches) < 1:
        parser.error("--rounds, --threads and --batches must be at least 1")
    with tempfile.TemporaryDirectory() as temporary:
        args.folder = (args.folder or Path(temporary)).resolve()
        args.folder.mkdir(parents=True, exist_ok=True)
        return 0 if run(args) else 1


if __name__ == "__main__":
    sys.exit(main())
