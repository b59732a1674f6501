import json
import os
import tracemalloc

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import dygrad
from dygrad import nn
from dygrad.errors import InvalidArgumentError, ResourceExhaustedError, UnimplementedError
from dygrad.jit import _file
from dygrad.kernels.core.dtype import ALL
from dygrad.static import InputSpec
from tests.python_api.jit.models import check_saved, predictor_of


@pytest.fixture
def path(tmp_path):
    linear = nn.Linear(4, 2)

    def model(x):
        assert x.shape[0] < 1000
        return linear(x).reshape([x.shape[0] * 2])

    dygrad.jit.save(model, tmp_path / "model", [InputSpec([None, 4])])
    return tmp_path / "model.dygrad"


def rewrite(path, change):
    """Apply `change(program, arrays, metadata)`, and give the file the checksum of what it then holds."""
    with safe_open(path, "numpy") as file:
        metadata, arrays = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    program = json.loads(metadata.pop("program"))
    change(program, arrays, metadata)
    text = metadata.setdefault("program", json.dumps(program))
    save_file(arrays, path, metadata | {"checksum": _file._checksum(text, arrays)})


def setting(*keys, to):
    def change(program, arrays, metadata):
        for key in keys[:-1]:
            program = program[key]
        program[keys[-1]] = to

    return change


MATMUL = "graphs", 0, "steps", 0
HUGE = [[2**50], 0, {"dtype": "float32"}, {"fresh": "device"}]
CONTRADICTIONS = {
    "tensors are not those": lambda program, arrays, metadata: arrays.popitem(),
    "its program needs": lambda program, arrays, metadata: arrays.update({"@0": np.zeros(3, "float32")}),
    "no program": lambda program, arrays, metadata: metadata.pop("format"),
    "Expecting": lambda program, arrays, metadata: metadata.update(program="{"),
    "(recursion|Stack overflow)": lambda program, arrays, metadata: metadata.update(program="[" * 1_000_000),
    "columns of x": lambda program, *_: [
        program["inputs"][0].__setitem__(2, [None, 5]),
        program["graphs"][0].update(example=[[2, 5]]),
    ],
    "op 'os.system'": setting(*MATMUL, 0, to="os.system"),
    "op 'copy'": setting(*MATMUL, 0, to="copy"),
    "op 'sgd'": setting(*MATMUL, 0, to="sgd"),
    "other arguments": setting(*MATMUL, 1, to=[{"value": 0}]),
    "value that does not exist": setting(*MATMUL, 1, 0, to={"value": 1}),
    "constant that it does not hold": setting(*MATMUL, 1, 1, to={"constant": "other"}),
    "program states": setting(*MATMUL, 2, to=[["float32", [None, 3]]]),
    "impossible": setting(*MATMUL, 2, to=[["float32", [-1, 2]]]),
    "unknown dtype": setting(*MATMUL, 2, to=[["object", [None, 2]]]),
    "1125899906842624": setting(*MATMUL, to=["full", HUGE, [["float32", [None, 2]]]]),
    "formula that does not exist": setting("graphs", 0, "formulas", 0, to=["neg", {"formula": 0}]),
    "too large": setting("graphs", 0, "formulas", 0, to=["pow", 9, 10**18]),
    "refuse its own example": setting("graphs", 0, "guards", 0, 2, to=False),
    "out of place": setting("graphs", 0, "guards", 0, 0, to=99),
    "does not fit the inputs": setting("graphs", 0, "example", to=[[2]]),
    "no graph": setting("graphs", to=[]),
    "is not what its graph gives": setting("outputs", 0, 1, to="int64"),
    "out of range": setting("structure", to=1),
}


@pytest.mark.parametrize("message", CONTRADICTIONS)
def test_a_file_that_contradicts_itself_is_refused(message, path):
    rewrite(path, CONTRADICTIONS[message])
    for load in (dygrad.jit.load, predictor_of):
        with pytest.raises(InvalidArgumentError, match=f"model.dygrad' is damaged.*{message}"):
            load(path)


def test_a_newer_file_says_so(path):
    rewrite(path, lambda program, arrays, metadata: metadata.update(version="3", program="anything"))
    with pytest.raises(UnimplementedError, match="version 3.*Upgrade"):
        dygrad.jit.load(path)


def test_every_changed_byte_and_every_cut_is_noticed(path):
    whole, x = path.read_bytes(), dygrad.ones([3, 4])
    for position in range(len(whole)):
        flipped = whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :]
        for content in (flipped, whole[:position]):
            path.write_bytes(content)
            with pytest.raises((InvalidArgumentError, UnimplementedError)):
                predictor_of(path).run([x])


def test_what_is_no_file_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe.dygrad")
    (tmp_path / "paddle.json").touch()
    with pytest.raises(FileNotFoundError):
        dygrad.jit.load(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not from Paddle's jit.save"):
        dygrad.jit.load(tmp_path / "paddle")


def test_a_save_that_fails_keeps_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(UnimplementedError):
        dygrad.jit.save(lambda x: x * x.item(), path, [InputSpec([1])])
    assert path.read_bytes() == before


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_constants_of_each_dtype_and_layout_are_kept(dtype, tmp_path):
    whole = dygrad.arange(6).reshape([2, 3]).astype(dtype)
    constants = whole, whole.T, whole[1, 2], whole[:0]
    spec, x = [InputSpec([None], dtype)], whole[0]
    check_saved(lambda x: [x.flip(0), *constants], spec, tmp_path / "m", [x])


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    check_saved(lambda x: x * 2, [InputSpec([2])], "~/model", [dygrad.ones([2])])
    assert os.listdir(tmp_path) == ["home"] and "model.dygrad" in os.listdir(tmp_path / "home")


def test_saving_and_loading_hold_no_second_copy_of_the_weights(tmp_path):
    model = nn.Linear(2048, 2048)
    check_saved(nn.Linear(2, 2), [InputSpec([1, 2])], tmp_path / "imports")
    tracemalloc.start()
    try:
        dygrad.jit.save(model, tmp_path / "m", [InputSpec([1, 2048])])
        dygrad.jit.load(tmp_path / "m")
        assert tracemalloc.get_traced_memory()[1] < 2048 * 2048
    finally:
        tracemalloc.stop()


def test_a_lack_of_memory_is_not_called_damage(path, monkeypatch):
    def exhausted(*_):
        raise ResourceExhaustedError("out of memory")

    monkeypatch.setattr("dygrad.framework._streams.empty", exhausted)
    with pytest.raises(ResourceExhaustedError):
        dygrad.jit.load(path)
