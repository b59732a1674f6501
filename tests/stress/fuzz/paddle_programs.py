"""Paddle's programs and weights, damaged in their bytes or in their fields; then loaded and run."""

import json
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import dygrad
from dygrad._paddle_programs import budget, messages
from dygrad.kernels.graph.loops import limited_iterations
from tests.stress.fuzz import values
from tests.stress.fuzz.damage import FileTrial, with_bytes_damaged, with_json_damaged
from tests.stress.fuzz.supervisor import Job

STORED = Path(__file__).parents[2] / "stored"


def _load_and_run(weights, path):
    Path("x.pdiparams").write_bytes(weights)
    runner = dygrad.inference.create_predictor(dygrad.inference.Config(path))._runner
    ports, example = runner.program.inputs, runner.program.graphs[0].example
    with limited_iterations(100):  # A sound program may loop for ever too.
        runner.run([dygrad.to_tensor(np.ones(shape), port.dtype) for shape, port in zip(example, ports)])


@dataclass(repr=False)
class Trial(FileTrial):
    change: str = ""

    def __repr__(self):
        return self.change or super().__repr__()


def _ops(holder):
    for region in holder.get("regions", ()):
        for op in region["blocks"][0]["ops"]:
            yield from (op, *_ops(op))


def _damaged_json(content, rng):
    data = json.loads(content)
    op = rng.choice(list(_ops(data["program"])))
    numbers = [each["AT"] for each in op["A"] if type(each) is dict and type(each["AT"].get("D")) is not str]
    with_json_damaged(rng.choice([data, op, op, *numbers]), rng)
    return json.dumps(data).encode(), json.dumps(op, separators=(",", ":"))


def _fields(message):
    """Each (message, field) that holds numbers or strings."""
    for field, value in message.ListFields():
        if field.message_type is None:
            yield message, field
        else:
            for inner in value if hasattr(value, "add") else [value]:
                yield from _fields(inner)


def _damaged_message(content, rng):
    program = messages.parsed(content)
    block = rng.choice(program.blocks)
    part = rng.choice([*block.ops, *block.ops, *block.variables])
    message, field = rng.choice(list(_fields(part)))
    holder = getattr(message, field.name)
    is_list = hasattr(holder, "append")
    old = holder[at := rng.randrange(len(holder))] if is_list else holder
    names = [each.name for each in block.variables] + [op.type for op in block.ops]
    new = rng.choice(names) if type(old) is str else values.spoiled(old, rng, values.any_integer)
    try:
        holder.__setitem__(at, new) if is_list else setattr(message, field.name, new)
    except (OverflowError, TypeError, ValueError):  # The field cannot hold that.
        message.ClearField(field.name)
    return program.SerializeToString(), f"{field.name} = {new!r} in {' '.join(str(part).split())}"


def _trial(path, part, rng):
    content, weights, change = path.read_bytes(), path.with_suffix(".pdiparams").read_bytes(), ""
    if part == "weights":
        weights, change = with_bytes_damaged(weights, rng), "its weights"
    elif part == "bytes":
        content = with_bytes_damaged(content, rng)
    else:
        content, change = (_damaged_json if path.suffix == ".json" else _damaged_message)(content, rng)
    return Trial(f"x{path.suffix}", content, partial(_load_and_run, weights), change)


def jobs(total):
    budget.LEAST_BYTES = 1 << 20  # in proportion to the workers' cap
    paths = sorted(STORED.glob("paddle-*.json"))
    if find_spec("google") and find_spec("google.protobuf"):
        paths += sorted(STORED.glob("paddle-*.pdmodel"))
    for path in paths:  # Workers then start with all imported.
        dygrad.inference.create_predictor(dygrad.inference.Config(path))
    return [
        Job(f"{path.name} {part}", partial(_trial, path, part), total * share // 10 // len(paths))
        for path in paths
        for part, share in (("weights", 1), ("bytes", 2), ("fields", 7))
    ]
