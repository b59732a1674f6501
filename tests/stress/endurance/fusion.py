"""Random programs give the same bits with fusion and without. The arguments are a count, a seed and a device.

A program is written line by line while it runs with fusion off. It then runs with every op waiting: plainly,
or beside other threads, across a fork, or under Ctrl-C.
"""

import math
import os
import random
import re
import signal
import sys
import threading
import warnings
from collections import Counter
from contextlib import nullcontext, suppress

import numpy as np

import dygrad
from dygrad._variant import INFERENCE_ONLY
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.errors import DygradError
from dygrad.kernels.dispatch.fusion import scheduler

FLOATS = ["float32"] * 6 + ["float64", "float64", "float16", "bfloat16"]
DTYPES = [*FLOATS, "int64", "int32", "uint8", "int16", "bool"]
SIZES = [1, 2, 3, 4, 5, 7, 8, 16, 17, 32, 33, 48, 64, 100, 256, 257, 300, 515, 1030, 5000, 17000]
UNARY = [
    *(f"{{}}.{name}()" for name in ("abs", "square", "sqrt", "rsqrt", "exp", "log", "tanh", "sin", "erf")),
    *(f"{{}}.{name}()" for name in ("sign", "floor", "reciprocal", "clone", "isnan", "signbit")),
    *(f"F.{name}({{}})" for name in ("relu", "gelu", "sigmoid", "silu", "hardswish", "leaky_relu", "relu6")),
    *("-{}", "~{}", "{}.clip(-1, 2)", "{}**2", "{}**3", "{}.scale(2, 1)", "F.softplus({})"),
]
BINARY = [
    *(f"({{}} {symbol} {{}})" for symbol in (*"+++--****//<&|%", ">=", "==", "!=", "//", "**")),
    *(f"d.{name}({{}}, {{}})" for name in ("maximum", "minimum", "copysign", "atan2", "logaddexp")),
]
NUMBERS = ["0", "1", "2", "-1", "3", "0.5", "-0.0", "1e-3", "2.5", "True", "2**40", "nan", "inf"]


def data(seed, shape, dtype, is_wild=False):
    """Normal values. Wild ones have infinities, zeros, subnormals, and NaNs of all signs and payloads."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape) * (1 if "float" in dtype else 20)
    if is_wild:
        nans = (rng.integers(0, 2**64, 4, "uint64") | np.uint64(0x7FF8 << 48)).view("float64")
        wild = rng.choice(np.array([*nans, np.inf, -np.inf, 0.0, -0.0, 1e-40, 3e38]), shape)
        values = np.where(rng.random(shape) < 0.2, wild, values)
    return dygrad.to_tensor(values > 0 if dtype == "bool" else values).astype(dtype)


def bits(tensor):
    if tensor is None:
        return None
    values = tensor.numpy()
    if not tensor.place.is_cpu_place() and tensor.dtype.is_floating_point:
        values[values != values] = math.nan  # A device's compiler chooses which NaN an op gives.
    strides = [stride for size, stride in zip(tensor.shape, tensor.strides) if size > 1]
    return tensor.dtype, tensor.shape, strides, values.tobytes()


def namespace():
    names = {"d": dygrad, "F": dygrad.nn.functional, "np": np, "nan": math.nan, "inf": math.inf}
    return names | {"data": data, "bits": bits, "seen": []}


class Writer:
    def __init__(self, seed):
        self.random, self.names, self.lines, self.variables = random.Random(seed), namespace(), [], []
        self.shape = [self.random.choice(SIZES)]
        while self.random.random() < 0.7 and len(self.shape) < 4:
            size = self.random.choice([size for size in SIZES if size * math.prod(self.shape) <= 20_000])
            self.shape.insert(self.random.randint(0, len(self.shape)), size)
        self.dtype, self.is_wild = self.random.choice(FLOATS), self.chance(0.3)
        steps = {self.new: 2, self.compute: 14, self.view: 4, self.reduce: 4, self.join: 1, self.write: 3}
        steps |= {self.forget: 3, self.read: 1, self.share: 0.7, self.repeat: 0.3}
        if not INFERENCE_ONLY:
            steps |= {self.hook: 0.5, self.differentiate: 2}
        self.new()
        for step in self.random.choices(list(steps), list(steps.values()), k=self.random.randint(3, 25)):
            step()
        self.results = results(self.names)

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, condition=lambda tensor: True):
        names = [name for name in self.variables if condition(self.names[name])] or self.variables
        return self.random.choices(names, range(1, len(names) + 1))[0]

    def add(self, line):
        """A line that is refused stays in the program, since it must be refused in the same way."""
        self.lines.append((line, attempt(line, self.names)))
        return self.lines[-1][1] is None

    def define(self, expression):
        name = f"v{len(self.lines)}"
        if self.add(f"{name} = {expression}"):
            self.variables.append(name)

    def new(self):
        shape = [1 if self.chance(0.2) else size for size in self.shape][self.chance(0.2) :]
        dtype = self.dtype if self.chance(0.8) else self.random.choice(DTYPES)
        trains = "float" in dtype and not INFERENCE_ONLY and self.chance(0.7)
        made = f"data({len(self.lines)}, {shape}, {dtype!r}, {self.is_wild and 'float' in dtype})"
        self.define(made + ".requires_grad_()" * trains)

    def beside(self, name):
        """A variable that broadcasts to the named one, or the other way if the result stays small."""
        shape = self.names[name].shape

        def fits(other):
            pairs = list(zip(other.shape[::-1], shape[::-1]))
            return all(a == b or 1 in (a, b) for a, b in pairs) and (
                math.prod(np.broadcast_shapes(other.shape, shape)) <= 40_000
            )

        return self.pick(fits)

    def expression(self, name, depth):
        if depth == 0:
            return name
        first, kind = self.expression(name, depth - 1), self.random.random()
        other = self.beside(name) if depth == 1 else self.expression(name, self.random.randrange(depth))
        if kind < 0.3:
            return self.random.choice(UNARY).format(f"({first})")
        if kind < 0.36:
            return f"({first}).astype({self.random.choice(DTYPES)!r})"
        if kind < 0.42:
            return f"d.where({first} > 0.1, {other}, {self.random.choice([name, '0.5'])})"
        operands = [f"({first})", self.random.choice(NUMBERS) if self.chance(0.3) else f"({other})"]
        return self.random.choice(BINARY).format(*self.random.sample(operands, 2))

    def compute(self):
        self.define(self.expression(self.pick(), self.random.randint(1, 3)))

    def key(self, shape):
        spans = [":", ":", ":", "1:", ":-1", "1:-1", "::2", "::-1", "-1", ":1"]
        return "[" + (", ".join(self.random.choice(spans) for _ in shape) or "...") + "]"

    def view(self):
        name = self.pick()
        shape = self.names[name].shape
        order = self.random.sample(range(len(shape)), len(shape))
        views = [
            self.key(shape),
            self.key(shape),
            ".flatten()",
            f".reshape({[shape[axis] for axis in order]})",
        ]
        views += [
            f".transpose({order})",
            ".detach()",
            "[None]",
            ".view('int32')",
            f".reshape({shape[-1:]}+[-1])",
        ]
        if self.chance(0.2):
            self.define(f"{name}[..., 1:] * {name}[..., :-1] + {name}[..., 1:]")
        elif self.chance(0.2):
            self.define(f"{name}[..., : {name}.shape[-1] // 2] - {name}[..., ({name}.shape[-1] + 1) // 2 :]")
        else:
            self.define(f"({self.expression(name, self.random.randint(0, 1))}){self.random.choice(views)}")

    def reduce(self):
        name = self.pick()
        rank = self.names[name].ndim
        axes = self.random.sample(range(rank), self.random.randint(min(rank, 1), rank))
        op = self.random.choice(["sum", "sum", "mean", "mean", "amax", "amin", "prod", "logsumexp"])
        self.define(
            f"d.{op}({self.expression(name, self.random.randint(0, 2))}, {axes}, keepdim={self.chance(0.6)})"
        )

    def join(self):
        name = self.pick(lambda tensor: tensor.ndim > 0 and tensor.size <= 10_000)
        axis = self.random.choice([0, -1])
        self.define(f"d.concat([{self.expression(name, 1)}, {name} * 2], {axis})")

    def write(self):
        name = self.pick()
        key, other = (
            self.key(self.names[name].shape),
            self.expression(self.beside(name), self.random.randint(0, 2)),
        )
        line = self.random.choice(
            [
                f"{name}.add_({other})",
                f"{name}.multiply_({other})",
                f"{name}[...] = {other}",
                f"{name}{key} = {name}{key} * 2 - 1",
                f"{name}{key} = 3",
                f"{name}{key}.add_(({other}).expand({name}.shape){key})",
                f"{name}.set_value({name} + 1)",
                f"d.optimizer.Adam(0.1, parameters=[{name}]).step()"
                if not INFERENCE_ONLY
                else f"{name}.zero_()",
            ]
        )
        self.add(f"with d.no_grad(): {line}" if self.chance(0.5) else line)

    def forget(self):
        if len(self.variables) > 1:
            self.add(f"del {self.variables.pop(self.random.randrange(len(self.variables)))}")

    def read(self):
        name = self.pick()
        lines = [f"seen.append(bits({name}))", f"{name}.data_ptr()", "d.device.synchronize()"]
        self.add(self.random.choice([*lines, "d.device.empty_cache()", "d.device.reset_peak_memory_stats()"]))

    def share(self):
        name = self.pick(lambda tensor: tensor.dtype.name != "bfloat16")
        is_shareable = self.names[name].dtype.name != "bfloat16" and self.names[name].place.is_cpu_place()
        if is_shareable and self.add(f"array = np.from_dlpack({name}.detach())"):
            self.compute()
            self.add("if array.flags.writeable: array[...] = 1")

    def repeat(self):
        name = self.pick(lambda tensor: tensor.size <= 3000)
        self.add(f"for _ in range(40): {name} = {name} * 0.5 + {name} * {name} * 0.01")

    def hook(self):
        name = self.pick(lambda tensor: not tensor.stop_gradient)
        hook = self.random.choice(["g * 2", "g.scale_(3)", "seen.append(bits(g))"])
        self.add(f"{name}.register_hook(lambda g: {hook})")

    def differentiate(self):
        name = self.pick(lambda tensor: not tensor.stop_gradient)
        leaf = self.pick(lambda tensor: tensor.is_leaf and not tensor.stop_gradient)
        loss = f"({self.expression(name, self.random.randint(0, 1))}).{self.random.choice(['sum', 'mean'])}()"
        if self.chance(0.5):
            self.add(f"{loss}.backward(retain_graph={self.chance(0.7)})")
        else:
            self.define(f"d.grad({loss}, {leaf}, create_graph=True)[0]")


def attempt(line, names):
    try:
        exec(line, names)
        if backend := current_device().backend:  # A GPU reports bad values late. This runs no waiting op.
            backend.synchronize()
    except (DygradError, TypeError, IndexError, ZeroDivisionError) as error:
        return type(error)
    return None


def tensors_in(names):
    return {name: value for name, value in names.items() if isinstance(value, dygrad.Tensor)}


def results(names):
    found = {"seen": list(names["seen"])}
    for name, tensor in reversed(tensors_in(names).items()):
        found[name] = bits(tensor), bits(tensor.grad) if tensor.is_leaf and not INFERENCE_ONLY else None
    return found


def replay(writer, make=data):
    names = namespace() | {"data": make}
    for line, error in writer.lines:
        assert attempt(line, names) is error, f"`{line}` raised {error} only without fusion, or the reverse"
    return names


def compare(writer, found):
    assert found == writer.results, (
        f"{[name for name in found if found[name] != writer.results[name]]} differ"
    )


def plainly(writer):
    compare(writer, results(replay(writer)))


def reordered_data(seed, *args):
    """The same values, in memory whose axes are in another order, as cuDNN leaves its results."""
    out = data(seed, *args)
    order = np.random.default_rng(seed).permutation(out.ndim).tolist()
    scheduler.hand_over(out, out.transpose(order).clone().transpose(np.argsort(order).tolist()))
    return out


def reordered(writer):
    """Sums and products follow the order of memory, so programs with them would not keep their bits."""
    has_sums = any(re.search("sum|mean|prod|max\\(|min\\(", line) for line, _ in writer.lines)
    compare(writer, results(replay(writer, data if has_sums else reordered_data)))


def in_threads(writer):
    """Others compute the results while this thread overwrites what they were made from."""
    names = replay(writer)
    copies = {name: tensor.detach().clone() for name, tensor in tensors_in(names).items()}
    found = []

    def read():
        found.append({name: bits(copy)[3] for name, copy in copies.items()})

    threads = [threading.Thread(target=read) for _ in range(3)]
    for thread in threads:
        thread.start()
    for tensor in tensors_in(names).values():
        with suppress(DygradError):
            tensor.detach().zero_()
    for thread in threads:
        thread.join()
    assert found == [{name: writer.results[name][0][3] for name in copies}] * 3, "a thread read other values"


def across_a_fork(writer):
    names = replay(writer)
    thread = threading.Thread(target=lambda: [bits(tensor) for tensor in tensors_in(names).values()])
    thread.start()
    if not (child := os.fork()):
        os._exit(results(names) != writer.results)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0, "the child read other values"
    compare(writer, results(names))


def interrupted(writer):
    names = replay(writer)
    with suppress(KeyboardInterrupt):
        # Again and again, since Python drops an error that is raised in a finalizer.
        signal.setitimer(signal.ITIMER_REAL, writer.random.uniform(1e-6, 1e-4), 0.5)
        while True:
            results(names)
    signal.setitimer(signal.ITIMER_REAL, 0)
    compare(writer, results(names))


def main(count, first=0, device="cpu"):
    dygrad.set_device(device)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    warnings.simplefilter("ignore")
    ways, counts = [plainly] * 24 + [reordered] * 12 + [in_threads, in_threads], Counter()
    if device == "cpu":  # CUDA does not survive a fork.
        ways += [across_a_fork, interrupted]
    scheduler.set_timer(
        lambda chain: counts.update(chains=sum(bool(v.op) for v in chain.values) > 1) or nullcontext()
    )
    for seed in range(first, first + count):
        dygrad.set_flags({"FLAGS_fusion": False})
        writer = Writer(seed)
        dygrad.set_flags({"FLAGS_fusion": True, "FLAGS_fusion_min_size": 0 if seed % 3 else 200})
        counts.update(lines=len(writer.lines), refused=sum(bool(error) for _, error in writer.lines))
        try:
            ways[seed % len(ways)](writer)
        except AssertionError as failure:
            counts["FAILED"] += 1
            print(f"seed {seed}: {failure}", *[line for line, _ in writer.lines], "", sep="\n", flush=True)
    print(f"{count:,} programs:", ", ".join(f"{number:,} {name}" for name, number in counts.items()))
    assert not counts["FAILED"] and counts["chains"] > count and counts["refused"] < 0.3 * counts["lines"]


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), *sys.argv[3:])
