import datetime
import io
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dygrad
from dygrad.framework import _paddle_format

# Never rewrite these: they show that files from earlier releases, and from Paddle, still open.
STORED = Path(__file__).parents[1] / "stored"
WEIGHT = [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    "name",
    [
        "paddle-3.3.1.pdparams",
        "paddle-3.3.1-protocol-2.pdparams",
        "dygrad-0.1.pdparams",
        "dygrad-0.1.safetensors",
    ],
)
def test_stored_state_dicts(name):
    state = {key: (tensor.dtype.name, tensor.tolist()) for key, tensor in dygrad.load(STORED / name).items()}
    assert state == {"weight": ("float32", WEIGHT), "half": ("bfloat16", [1.5]), "count": ("int64", 7)}


@pytest.mark.parametrize("name", ["paddle-3.3.1-nested.pd", "dygrad-0.1-nested.pd"])
def test_stored_nested_objects(name):
    loaded = dygrad.load(STORED / name)
    assert (loaded["epoch"], loaded["model"]["weight"].tolist()) == (3, WEIGHT)


@pytest.mark.training
@pytest.mark.parametrize("name", ["paddle-3.3.1.pdopt", "dygrad-0.1.pdopt"])
def test_stored_optimizer_state(name):
    optimizer = dygrad.optimizer.Adam(parameters=[dygrad.create_parameter([2], "float32", name="w")])
    optimizer.set_state_dict(dygrad.load(STORED / name))
    np.testing.assert_allclose(optimizer.state_dict()["w_moment1_0"].numpy(), [0.1, 0.1], rtol=1e-6)


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_round_trip_through_a_file_object(protocol):
    tensor = dygrad.to_tensor(WEIGHT, "bfloat16").T
    plain = [None, 1j, b"", b"\xff", {1}, np.float32(2), dygrad.get_rng_state(), bytearray(b"a")]
    arrays = [np.array(["ab", ""]), np.array([1, "a"], object), np.ones((2, 3), ">f4").T, np.ones(0)]
    file = io.BytesIO()
    dygrad.save({"tensors": [tensor, (tensor,)], "plain": plain, "arrays": arrays}, file, protocol)
    dygrad.save(tensor, file, protocol)
    file.seek(0)
    loaded = dygrad.load(file)
    first, (second,) = loaded["tensors"]
    assert first is second and (first.tolist(), first.name) == (tensor.tolist(), tensor.name)
    assert loaded["plain"] == plain
    assert [array.tolist() for array in loaded["arrays"]] == [array.tolist() for array in arrays]
    assert dygrad.load(file, return_numpy=True).dtype.name == "bfloat16"


def test_old_protocols_slice_large_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr(_paddle_format, "_SLICE_BYTES", 16)
    dygrad.save({"w": dygrad.to_tensor(WEIGHT, "float32")}, tmp_path / "a", protocol=2)
    assert "w@@.1" in pickle.loads((tmp_path / "a").read_bytes())
    assert dygrad.load(tmp_path / "a")["w"].tolist() == WEIGHT


class Calls:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


def test_code_runs_only_on_request(tmp_path):
    dygrad.save([Calls(os.mkdir, (str(tmp_path / "made"),)), datetime.date(2000, 1, 2)], tmp_path / "a")
    with pytest.raises(ValueError, match="mkdir.*weights_only=False"):
        dygrad.load(tmp_path / "a")
    assert not (tmp_path / "made").exists()
    assert dygrad.load(tmp_path / "a", weights_only=False) == [None, datetime.date(2000, 1, 2)]


HUGE = (1 << 45).to_bytes(8, "little")


@pytest.mark.parametrize(
    "content",
    [
        b"\x80\x04\x8e" + HUGE,
        b"\x80\x04\x95" + HUGE,
        b"\x80\x05\x96" + HUGE,
        pickle.dumps(Calls(bytearray, (1 << 45,))),
        pickle.dumps(Calls(np.ndarray, ((1 << 45,),))),
        pickle.dumps(Calls(*np.ones(1).__reduce__()[:2], (1, (1 << 45,), np.dtype("f4"), False, b""))),
        pickle.dumps(Calls(*np.ones(1).__reduce__()[:2], (1, (1 << 45,), np.dtype("O"), False, []))),
    ],
    ids=range(7),
)
def test_a_huge_claim_is_refused_without_allocating(content, tmp_path):
    (tmp_path / "big.pdparams").write_bytes(content)
    with pytest.raises(ValueError, match="big.pdparams' is damaged") as caught:
        dygrad.load(tmp_path / "big.pdparams")
    assert not isinstance(caught.value.__cause__, MemoryError)


@pytest.mark.parametrize("name", ["dygrad-0.1.pdparams", "dygrad-0.1.safetensors"])
def test_damage_gives_an_error_that_names_the_file(name, tmp_path):
    whole, path = (STORED / name).read_bytes(), tmp_path / name
    for cut in range(len(whole)):
        path.write_bytes(whole[:cut])
        with pytest.raises(ValueError, match=name):
            dygrad.load(path)
        path.write_bytes(whole[:cut] + bytes([whole[cut] ^ 0x41]) + whole[cut + 1 :])
        try:
            dygrad.load(path)  # The formats have no checksum, so a changed value still loads.
        except ValueError as error:
            assert name in str(error)


@pytest.mark.parametrize(
    ("accident", "status"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))", 1),
        ("os.fsync = lambda _: os.kill(os.getpid(), 9)", -signal.SIGKILL),
    ],
)
def test_a_failed_save_leaves_the_old_file(accident, status, tmp_path):
    path = tmp_path / "new" / "a.pdparams"
    dygrad.save({"w": dygrad.ones([1])}, path)
    code = f"import dygrad, os, resource; {accident}; dygrad.save(dygrad.zeros([9999]), {str(path)!r})"
    result = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)
    assert result.returncode == status and dygrad.load(path)["w"].tolist() == [1]
    if status == 1:
        assert "a.pdparams" in result.stderr.splitlines()[-1] and os.listdir(path.parent) == [path.name]


def test_refusals(tmp_path):
    with pytest.raises(ValueError, match="state_dict"):
        dygrad.save({"model": dygrad.nn.Linear(1, 1)}, tmp_path / "a")
    with pytest.raises(TypeError, match="'epoch' is a int"):
        dygrad.save({"epoch": 1}, tmp_path / "a.safetensors")
    with pytest.raises(FileNotFoundError, match="absent"):
        dygrad.load(tmp_path / "absent")
    assert os.listdir(tmp_path) == []
