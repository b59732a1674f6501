"""What dygrad parses, damaged: checkpoints, IDX files and einsum equations."""

import gzip
import io
import json
import pickle
import pickletools
import struct
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy

import dygrad
from dygrad.errors import DygradError
from dygrad.vision.datasets import MNIST
from tests.python_api.vision.idx import idx_bytes
from tests.stress.fuzz import values
from tests.stress.fuzz.damage import FileTrial, with_bytes_damaged, with_json_damaged
from tests.stress.fuzz.supervisor import Fault, Job

STORED = Path(__file__).parents[2] / "stored"


def _checkpoints():
    tensor = dygrad.arange(6, dtype="float32").reshape([2, 3])
    plain = {"set": {1, (2, 3)}, "frozen": frozenset("a"), (1, 2): [slice(1, 2), 1j, b"ab", bytearray(b"c")]}
    arrays = [np.array([None, np.ones(2)], object), np.array(["ab"]), np.float32(1), np.ones((2, 2), ">i2").T]
    sliced = {"w@@.0": np.ones(2), "UnpackBigParamInfor@@": {"w": {"OriginShape": (2,), "slices": ["w@@.0"]}}}
    paths = [path for path in sorted(STORED.iterdir()) if path.suffix in (".pd", ".pdparams", ".pdopt")]
    found = [path.read_bytes() for path in paths if path.stat().st_size < 5000]
    for protocol in (2, 3, 4):
        for obj in (
            {"w": tensor, "b": tensor > 2},
            [tensor.astype("bfloat16"), plain, OrderedDict(a=arrays)],
        ):
            dygrad.save(obj, file := io.BytesIO(), protocol)
            found.append(file.getvalue())
    return [*found, pickle.dumps(sliced, 2), pickle.dumps([*arrays, np.ones(3)], 5), pickle.dumps(plain, 0)]


def _opcodes(content):
    found = [(opcode.name, start) for opcode, _, start in pickletools.genops(content)]
    ends = [start for _, start in found[1:]] + [len(content)]
    return [content[start:end] for (name, start), end in zip(found, ends) if name != "FRAME"]


def _damaged_pickle(samples, rng):
    """Whole opcodes are changed, so that the reader gets past them."""
    opcodes = list(rng.choice(samples))
    for _ in range(rng.choice((1, 1, 2, 4))):
        at, kind = rng.randrange(len(opcodes)), rng.randrange(6)
        if kind == 0:
            del opcodes[at]
        elif kind == 1:
            opcodes[at : at + rng.randrange(2)] = [rng.choice(rng.choice(samples))]
        elif kind == 2:
            opcodes.insert(
                at, rng.choice((pickle.TUPLE1, pickle.DUP + pickle.TUPLE2)) * rng.choice((1, 50, 2000))
            )
        elif kind == 3:
            length = rng.choice((pickle.BINBYTES8, pickle.BINUNICODE8, pickle.BYTEARRAY8, pickle.FRAME))
            opcodes[at] = length + struct.pack("<q", rng.choice(values.HUGE))
        else:
            numbers = [i for i, opcode in enumerate(opcodes) if opcode[:1] in b"KMJ"] or [at]
            opcodes[rng.choice(numbers)] = pickle.dumps(values.any_integer(rng), 2)[2:-1]
    return FileTrial("x.pdparams", b"".join(opcodes), dygrad.load)


def _damaged_bytes(name, samples, read, rng):
    return FileTrial(name, with_bytes_damaged(rng.choice(samples), rng), read)


def _damaged_header(content, rng):
    end = 8 + struct.unpack("<Q", content[:8])[0]
    header = json.dumps(with_json_damaged(json.loads(content[8:end]), rng)).encode()
    return FileTrial("x.safetensors", struct.pack("<Q", len(header)) + header + content[end:], dygrad.load)


def _read_images(path):
    Path("labels").write_bytes(idx_bytes(np.arange(3)))
    for image, _ in MNIST(path, "labels", backend="cv2"):
        assert image.ndim == 2


def _damaged_idx(rng):
    shape = [3, 4, 5]
    if rng.random() < 0.5:
        shape[rng.randrange(3)] = values.any_integer(rng) % 2**32
    content = idx_bytes(np.ones((3, 4, 5)), shape)
    steps = [partial(with_bytes_damaged, rng=rng), partial(gzip.compress, mtime=0)]
    for step in rng.sample(steps, rng.randrange(3)):
        content = step(content)
    return FileTrial("images", content, _read_images)


@dataclass
class Einsum:
    equation: str
    shapes: list

    def run(self):
        arrays = [np.arange(1.0, 1 + np.prod(shape)).reshape(shape) for shape in self.shapes]
        try:
            expected = np.einsum(self.equation, *arrays)
        except ValueError:
            expected = None  # dygrad takes more, such as a label twice in the result
        try:
            result = dygrad.einsum(self.equation, *map(dygrad.to_tensor, arrays)).numpy()
        except DygradError as error:
            if expected is not None:
                raise Fault("refuses what NumPy takes") from error
            raise
        if expected is not None and (result.shape != expected.shape or not np.allclose(result, expected)):
            raise Fault("differs from NumPy")


def _equation(rng):
    sizes = {label: rng.choice((0, 1, 2, 2, 3, 3)) for label in "abcD"}
    terms = [rng.choices(list(sizes), k=rng.randrange(4)) for _ in range(rng.choice((1, 2, 2, 3, 5)))]
    shapes = [[sizes[label] if rng.random() < 0.95 else 1 for label in term] for term in terms]
    result = rng.sample(
        used := sorted({label for term in terms for label in term}), rng.randint(0, len(used))
    )
    for term, shape in zip(terms, shapes):
        if rng.random() < 0.2:
            at = rng.randint(0, len(term))
            term[at:at], shape[at:at] = ["..."], rng.choice(([], [2], [1], [3, 2]))
            result[:0] = [] if "..." in result else ["..."]
    text = list(",".join(map("".join, terms)) + rng.choice(("", "->" + "".join(result))))
    for _ in range(rng.choice((0, 0, 1, 2))):
        at = rng.randint(0, len(text))
        text[at : at + rng.randrange(2)] = rng.choice([*"ab,.-> 1é\u0100", "", "->", "...", "a" * 100])
    return Einsum("".join(text), shapes)


def jobs(total):
    pickles = _checkpoints()
    tensors = safetensors.numpy.save(
        {"w": np.ones((2, 3), "float32"), "b": np.ones(0, bool), "i": np.array(1)}
    )
    makers = {
        "pickle bytes": partial(_damaged_bytes, "x.pdparams", pickles, dygrad.load),
        "pickle opcodes": partial(_damaged_pickle, [_opcodes(content) for content in pickles]),
        "safetensors bytes": partial(_damaged_bytes, "x.safetensors", [tensors], dygrad.load),
        "safetensors header": partial(_damaged_header, tensors),
        "idx": _damaged_idx,
        "einsum": _equation,
    }
    return [Job(name, make, total // len(makers)) for name, make in makers.items()]
