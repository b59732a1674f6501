"""Saved programs, damaged in their bytes or, with a right checksum, in their JSON; then loaded and run."""

import json
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy

import dygrad
from dygrad import inference, nn
from dygrad.errors import DygradError
from dygrad.jit import _file
from dygrad.kernels.graph import encoding as _encoding
from dygrad.kernels.graph.loops import limited_iterations
from dygrad.kernels.graph.walk import ShapeWalk
from dygrad.nn import functional as F
from dygrad.quantization import PTQ, QuantConfig
from dygrad.quantization.observers import AbsmaxObserver
from dygrad.static import InputSpec
from dygrad.static.nn import cond, while_loop
from tests.stress.fuzz import values
from tests.stress.fuzz.damage import FileTrial, with_bytes_damaged, with_json_damaged
from tests.stress.fuzz.supervisor import Fault, Job


class Residual(nn.Sequential):
    def forward(self, x):
        return F.relu(super().forward(x) + x)


class Indexing(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(6, 4), nn.RMSNorm(4)

    def forward(self, ids):
        x = self.norm(self.table(ids)) + dygrad.arange(ids.shape[1], dtype="float32")[:, None]
        first, second = dygrad.split(x.cumsum(1), 2, 2)
        joined = dygrad.concat([second[:, ::-1], first * F.sigmoid(first)], 2).reshape([ids.shape[0], -1])
        return {"top": joined.topk(2)[0], "rest": (F.softmax(joined), joined.shape[1] // 2 * joined.max())}


class RoundedLinear(nn.Linear):
    """In the QDQ form, which the predictor turns into an integer product."""

    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.stubs = nn.LayerList([nn.quant.Stub(AbsmaxObserver()) for _ in range(2)])

    def forward(self, x):
        return F.linear(self.stubs[0](x), self.stubs[1](self.weight), self.bias)


def _quantized():
    layers = [
        nn.Conv2D(2, 8, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2D(2),
        Residual(nn.Conv2D(8, 8, 1, groups=8)),
    ]
    layers += [nn.Flatten(), nn.Linear(32, 16), RoundedLinear(16, 16), nn.Linear(16, 4)]
    config = QuantConfig(None, None)
    config.add_type_config([nn.Conv2D, nn.Linear], AbsmaxObserver(), AbsmaxObserver())
    config.add_layer_config(layers[-1], None, AbsmaxObserver())
    observed = PTQ(config).quantize(nn.Sequential(*layers).eval())
    observed(3 * dygrad.rand([8, 2, 4, 4]))
    return PTQ(config).convert(observed)


class Looping(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)

    def step(self, i, x):
        row = cond(x.sum() > 9, lambda: self.linear(x[i:]).tanh(), lambda: -x[:1])
        return i + 1, dygrad.concat([x, row[:2]])

    def forward(self, x):
        rows = while_loop(lambda i, _: i < x.argmax() % 3 + 1, self.step, [0, x])[1]
        return self.linear(rows[rows[:, 0] > 0.5])


def _models():
    convolutions = [nn.Conv2D(2, 8, 3, padding=1), nn.BatchNorm2D(8), nn.ReLU(), nn.MaxPool2D(2)]
    convolutions += [Residual(nn.Conv2D(8, 8, 3, padding=1, groups=8), nn.Hardswish(), nn.Conv2D(8, 8, 1))]
    convolutions += [nn.Conv2DTranspose(8, 2, 2, 2), nn.GroupNorm(1, 2), nn.AvgPool2D(2), nn.Flatten()]
    dense = [nn.Linear(3, 8), nn.BatchNorm1D(8), nn.GELU(), Residual(nn.Linear(8, 8)), nn.LayerNorm(8)]
    return {
        "dense": (nn.Sequential(*dense), InputSpec([None, 3])),
        "convolution": (nn.Sequential(*convolutions), InputSpec([None, 2, 8, 8])),
        "attention": (nn.TransformerEncoderLayer(4, 2, 6), InputSpec([None, 3, 4])),
        "recurrent": (nn.LSTM(3, 4, direction="bidirect"), InputSpec([None, 3, 3])),
        "int8": (_quantized(), InputSpec([None, 2, 4, 4])),
        "indexing": (Indexing(), InputSpec([None, 3], "int64")),
        "looping": (Looping(), InputSpec([None, 3])),
    }


def _inputs(program):
    example = program.graphs[0].example
    if any(np.prod(shape, dtype=float) > 10_000 for shape in example):
        return []
    rng = np.random.default_rng(0)
    return [
        dygrad.to_tensor(rng.uniform(0, 3, shape), port.dtype) for shape, port in zip(example, program.inputs)
    ]


def _load_and_run(path):
    """With and without the inference passes, which must agree on whatever the file now means."""
    layer = dygrad.jit.load(path)
    inputs = _inputs(layer._runner.program)
    dygrad.seed(0)
    with limited_iterations(12):  # A sound file may hold an endless loop.
        plain = layer._runner.run(inputs)
    try:
        dygrad.seed(0)
        with limited_iterations(12):
            optimized = inference.create_predictor(inference.Config(path)).run(inputs)
    except DygradError as error:
        if isinstance(error, MemoryError):
            raise
        raise Fault("only the optimized program fails", error) from error
    for one, other in zip(plain, optimized, strict=True):
        if (one.shape, one.dtype) != (other.shape, other.dtype):
            raise Fault("the passes change a shape or a dtype")
        if one.dtype is dygrad.float32 and one.size < 10_000:
            one, other = one.numpy(), other.numpy()
            is_tame = (np.abs(one) < 1e4).all()
            if is_tame and not np.allclose(one, other, 0.01, 0.01 * np.abs(one).max(initial=1)):
                raise Fault("the passes change a value")
    for copies in range(2, 6):  # From the fourth size on, compiled code checks the shapes.
        with limited_iterations(12):
            layer._runner.run([dygrad.concat([x] * copies) if x.ndim else x for x in inputs])


@dataclass
class Saved:
    content: bytes
    metadata: dict
    arrays: dict


def _saved(layer, spec):
    with tempfile.TemporaryDirectory() as folder:
        dygrad.jit.save(layer, f"{folder}/model", [spec])
        path = Path(folder, "model.dygrad")
        with safetensors.safe_open(path, "numpy") as file:
            return Saved(path.read_bytes(), file.metadata(), safetensors.numpy.load_file(path))


def _restate_results(data, arrays):
    """Make the stated shapes those that the changed steps give, so that the file passes that check."""
    constants = _encoding.declared_constants(data)
    for name, value in constants.items():
        value.constant = dygrad.to_tensor(arrays[name])
    program = _encoding.decode(data, constants)
    graph, listed = program.graphs[0], data["graphs"][0]
    walk = ShapeWalk(graph.inputs, graph.example)
    walk.follow(graph)

    def stated(value):
        tensor = walk.tensor(value)
        is_free = [size is None for size in value.shape] + [False] * tensor.ndim
        return [tensor.dtype.name, [None if free else size for size, free in zip(tensor.shape, is_free)]]

    for step, entry in zip(graph.steps, listed["steps"], strict=True):
        entry[2] = [stated(value) for value in step.outputs]
    data["outputs"] = [[port.name, *stated(value)] for port, value in zip(program.outputs, graph.outputs)]
    del data["graphs"][1:]


def _damage_constant(data, arrays, rng):
    name = rng.choice(sorted(arrays))
    old = values.Array.of(dygrad.to_tensor(arrays[name]))
    new = values.spoiled(old, rng, values.any_array)
    if new.dtype is not dygrad.bfloat16 and not new.dtype.is_complex:
        arrays[name] = np.resize(new.values, new.shape).astype(new.dtype.name)
        data["constants"][name] = [new.dtype.name, list(new.shape)]
    return f"{name} = {new}"


def _step_lists(steps):
    inner = [
        arg["graph"]["steps"] for step in steps for arg in step[1] if isinstance(arg, dict) and "graph" in arg
    ]
    return [steps, *[found for each in inner if each for found in _step_lists(each)]]


@dataclass(repr=False)
class Rewritten:
    """The damage is done in `run`, since restating the results runs the shape rules."""

    saved: Saved
    rng: object

    def _damage(self):
        rng, data, arrays = self.rng, json.loads(self.saved.metadata["program"]), dict(self.saved.arrays)
        kind, steps = rng.randrange(10), data["graphs"][0]["steps"]
        if kind == 0:
            self.change = _damage_constant(data, arrays, rng)
        elif kind < 4:
            self.change = json.dumps(with_json_damaged(data, rng))
        else:
            steps = rng.choice(_step_lists(steps))
            step = rng.choice(steps)
            with_json_damaged(step[1], rng)
            self.change = f"step {steps.index(step)} = {step[:2]}"
        self.data, self.arrays, self.restates = data, arrays, not 1 <= kind < 3
        return self

    def run(self):
        if self.restates:
            try:
                _restate_results(self.data, self.arrays)
            except Exception:  # then the file is refused, which is tried below
                pass
        text = json.dumps(self.data)
        metadata = self.saved.metadata | {"program": text, "checksum": _file._checksum(text, self.arrays)}
        safetensors.numpy.save_file(self.arrays, "x.dygrad", metadata)
        _load_and_run("x.dygrad")

    def __repr__(self):
        return self.change


def _damaged_bytes(saved, rng):
    return FileTrial("x.dygrad", with_bytes_damaged(saved.content, rng), _load_and_run)


def jobs(total):
    dygrad.seed(0)
    models, found = _models(), []
    for name, model in models.items():
        saved, share = _saved(*model), total // len(models)
        found.append(Job(f"{name} bytes", partial(_damaged_bytes, saved), share // 5))
        found.append(Job(name, lambda rng, saved=saved: Rewritten(saved, rng)._damage(), share - share // 5))
    return found
