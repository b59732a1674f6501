import argparse
import collections
import datetime
import gzip
import io
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import dygrad
from dygrad.framework import _paddle_format, _streams

# Never rewrite these: they show that files from earlier releases, and from Paddle, still open.
STORED = Path(__file__).parents[1] / "stored"
WEIGHT = [[0, 1, 2], [3, 4, 5]]
FORMATS = pytest.mark.parametrize(
    "options",
    [{"protocol": 2}, {"protocol": 3}, {}, {"safetensors": True}],
    ids=["2", "3", "4", "safetensors"],
)
TRUST = pytest.mark.parametrize("weights_only", [True, False])


def saved(obj, **options):
    dygrad.save(obj, file := io.BytesIO(), **options)
    return file.getvalue()


def reloaded(obj, **options):
    return dygrad.load(io.BytesIO(saved(obj)), **options)


@pytest.mark.parametrize(
    "name",
    [
        "paddle-3.3.1.pdparams",
        "paddle-3.3.1-protocol-2.pdparams",
        "dygrad-0.1.pdparams",
        "dygrad-0.1.safetensors",
        "dygrad-0.2.pdparams",
        "dygrad-0.2-protocol-2.pdparams",
        "dygrad-0.2-arrays.pdparams",
        "dygrad-0.2.safetensors",
    ],
)
def test_stored_state_dicts(name):
    state = {key: (tensor.dtype.name, tensor.tolist()) for key, tensor in dygrad.load(STORED / name).items()}
    assert state == {"weight": ("float32", WEIGHT), "half": ("bfloat16", [1.5]), "count": ("int64", 7)}


@pytest.mark.parametrize("name", ["paddle-3.3.1-nested.pd", "dygrad-0.1-nested.pd", "dygrad-0.2-nested.pd"])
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
        b"cbuiltins\nbytes\n\x8a\x08" + HUGE + pickle.TUPLE1 + pickle.NEWOBJ,
        pickle.dumps(Calls(np.ndarray, ((1 << 45,),))),
        pickle.dumps(Calls(*np.ones(1).__reduce__()[:2], (1, (1 << 45,), np.dtype("f4"), False, b""))),
        pickle.dumps(Calls(*np.ones(1).__reduce__()[:2], (1, (1 << 45,), np.dtype("O"), False, []))),
    ],
    ids=range(8),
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
            dygrad.load(path)  # These files have no checksum, so a changed value still loads.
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


@pytest.mark.parametrize("options", [{}, {"safetensors": True}])
def test_any_changed_or_missing_byte_is_noticed(options):
    whole = saved({"w": dygrad.full([64], 3.0), "n": dygrad.to_tensor(1)}, **options)
    for at, byte in enumerate(whole):
        # A full stop ends a pickle early, and JSON reads a tab as a space.
        others = {byte ^ 1, *b".\t"} - {byte}
        for content in whole[:at], *(whole[:at] + bytes([other]) + whole[at + 1 :] for other in others):
            with pytest.raises(ValueError, match="is damaged"):
                dygrad.load(io.BytesIO(content))


def test_a_trusted_file_is_checked_too():
    content = saved([datetime.date(2000, 1, 2), dygrad.zeros([99])])
    for old, new in (bytes(99), bytes(98) + b"\1"), (b"datetime", b"datetimf"):
        with pytest.raises(ValueError, match="is damaged"):
            dygrad.load(io.BytesIO(content.replace(old, new, 1)), weights_only=False)


@pytest.mark.parametrize("write", [saved, pickle.dumps])
def test_a_missing_class_is_not_called_damage(write, monkeypatch):
    content = write(argparse.Namespace())
    monkeypatch.delattr(argparse, "Namespace")
    with pytest.raises(RuntimeError, match="needs argparse.Namespace"):
        dygrad.load(io.BytesIO(content), weights_only=False)
    monkeypatch.setitem(sys.modules, "argparse", None)
    with pytest.raises(ImportError, match="argparse"):
        dygrad.load(io.BytesIO(content), weights_only=False)


@FORMATS
def test_values_survive_in_any_layout(options, monkeypatch):
    monkeypatch.setattr(_streams, "CHUNK", 64)
    x = dygrad.arange(-150, 150, dtype="float32").reshape([3, 4, 25])
    state = {name: x.astype(name) for name in ("bool", "int8", "bfloat16", "float16", "int64", "complex64")}
    state |= {"turned": x.transpose([2, 0, 1]), "part": x[1:, :, ::2], "none": x[:0], "é": x[0, 0, 0]}
    state["wide"] = x[:1].expand([5, 4, 25])
    loaded = dygrad.load(io.BytesIO(saved(state, **options)))
    assert list(loaded) == list(state)
    for key, tensor in state.items():
        assert (loaded[key].dtype, loaded[key].shape) == (tensor.dtype, tensor.shape)
        assert loaded[key].tolist() == tensor.tolist()


def test_other_readers_see_ordinary_files(tmp_path):
    arrays = {
        "b": np.ones(3, bool),
        "w": np.arange(300.0).reshape(3, 100).T,
        "big": np.arange(3, dtype=">i2"),
    }
    for read in (
        safetensors.numpy.load(saved(arrays, safetensors=True)),
        *(pickle.loads(saved(arrays, protocol=protocol)) for protocol in (2, 3, 4)),
    ):
        np.testing.assert_equal(read, arrays)
    # A tool that changes the tensors and keeps the metadata leaves no stale checksum.
    dygrad.save(arrays, path := tmp_path / "a.safetensors")
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    safetensors.numpy.save_file({"ids": np.uint16([50256]), "n": np.uint32([2**31])}, path, metadata)
    assert {key: value.tolist() for key, value in dygrad.load(path).items()} == {"ids": [50256], "n": [2**31]}


@TRUST
@pytest.mark.parametrize("count", [2, 200])
def test_uint16_and_bfloat16_arrays_are_told_apart(count, weights_only):
    ids, half = np.full(count, 50256, "uint16"), np.full(count, 1.5, ml_dtypes.bfloat16)
    for more in {}, {"w": dygrad.ones([1])}:
        loaded = reloaded({"ids": ids, "half": half, "one": half[0], **more}, weights_only=weights_only)
        assert (loaded["ids"].dtype, loaded["ids"].tolist()) == (np.uint16, ids.tolist())
        assert (loaded["half"].dtype.name, loaded["half"].tolist()) == ("bfloat16", [1.5] * count)
        assert loaded["one"] == 1.5
    assert reloaded({"w": dygrad.to_tensor(half)}, return_numpy=True)["w"].dtype == half.dtype


def test_uint16_is_bits_only_for_a_bfloat16_target():
    layer, bits = dygrad.nn.Layer(), {"x": np.uint16([0x3FC0])}
    for dtype, expected in ("bfloat16", 1.5), ("int64", 0x3FC0):
        layer.register_buffer("x", dygrad.zeros([1], dtype))
        layer.set_state_dict(bits)
        assert layer.x.item() == expected
    layer.register_buffer("x", dygrad.zeros([1]))
    with pytest.raises(TypeError, match="uint16, which cannot stand for float32"):
        layer.set_state_dict(bits)


@TRUST
def test_a_label_and_an_array_stay_a_pair(weights_only):
    for more in [], [dygrad.ones([1])]:
        (label, centre), *rest = reloaded([("cat", np.float32([1, 2])), *more], weights_only=weights_only)
        assert (label, type(centre), centre.tolist()) == ("cat", np.ndarray, [1, 2])
        assert [type(item) for item in rest] == [dygrad.Tensor] * len(more)


def test_tensors_come_back_from_any_container():
    x = dygrad.arange(100)
    loaded = reloaded({"a": argparse.Namespace(x=x), "b": collections.deque([x + 1])}, weights_only=False)
    assert (loaded["a"].x.tolist(), loaded["b"][0].tolist()) == (x.tolist(), (x + 1).tolist())
    assert reloaded({"w": x, "epoch": 1, "StructuredToParameterName@@": {}})["w"].tolist() == x.tolist()


def test_what_a_tensor_tells_of_itself_is_plain_data():
    x = dygrad.ones([2, 3])
    assert reloaded([x.size, x.shape, x.dtype]) == [6, [2, 3], dygrad.float32]


def test_a_class_loads_as_itself():
    classes = [int, list, tuple, bytes, collections.OrderedDict, np.ndarray, np.dtype]
    assert reloaded([classes, dygrad.ones([1])])[0] == classes


def test_arrays_stay_shared_and_unusual_ones_stay_arrays(tmp_path):
    array, mapped = np.arange(100.0), np.memmap(tmp_path / "a", "int64", "w+", shape=(50,))
    first, second, _ = reloaded([array, array, dygrad.ones([1])])
    assert first is second and first.tolist() == array.tolist()
    huge, zeros = reloaded([np.uint64([2**63]), mapped])
    assert (huge.tolist(), zeros.tolist()) == ([2**63], [0] * 50)
    masked = np.ma.masked_less(array, 1)
    assert reloaded([masked], weights_only=False)[0].tolist() == masked.tolist()
    with pytest.raises(TypeError, match="MaskedArray"):
        saved({"a": masked}, safetensors=True)


def test_protocol_5_of_another_writer():
    array = np.arange(24, dtype="float32").reshape(2, 3, 4)
    arrays = [array, array.T, array.transpose(1, 0, 2)]
    np.testing.assert_equal(dygrad.load(io.BytesIO(pickle.dumps(arrays, 5)), return_numpy=True), arrays)


@pytest.mark.parametrize("name", ["a.pdparams", "a.safetensors"])
@pytest.mark.parametrize("option", [True, False])
def test_the_option_chooses_the_format_and_the_content_tells_it(name, option, tmp_path):
    dygrad.save({"w": dygrad.ones([1])}, tmp_path / name, safetensors=option, pickle_protocol=2)
    assert (tmp_path / name).read_bytes().startswith(b"\x80\2") is not option
    for options in {}, {"safetensors": option}:
        assert dygrad.load(tmp_path / name, **options)["w"].tolist() == [1]


def test_what_is_named_safetensors_runs_no_code(tmp_path):
    dygrad.save(datetime.date.min, path := tmp_path / "a.safetensors", safetensors=False)
    with pytest.raises(ValueError, match="safetensors=False"):
        dygrad.load(path, weights_only=False)
    assert dygrad.load(path, weights_only=False, safetensors=False) == datetime.date.min


@FORMATS
def test_pipes_and_compressed_files(options, tmp_path):
    state = {"w": dygrad.arange(30_000)}
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=dygrad.save, args=(state, pipe), kwargs=options, daemon=True)
    writer.start()
    with gzip.open(tmp_path / "a.gz", "wb", 1) as file:
        dygrad.save(dygrad.load(pipe), file, **options)
    writer.join()
    with gzip.open(tmp_path / "a.gz") as file:
        assert dygrad.load(file)["w"].tolist() == state["w"].tolist()


def peak_outside_tensors(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "protocol", "more"),
    [("a", 2, {}), ("a", 4, {}), ("a", 4, {"epoch": 1}), ("a.safetensors", 4, {})],
)
def test_no_second_copy_is_held(name, protocol, more, tmp_path):
    size, path = 8 << 20, tmp_path / name
    state = {"a": dygrad.ones([size], "uint8"), "b": dygrad.ones([size // 4096, 1024]).T, **more}
    before = dygrad.device.memory_allocated("cpu")
    dygrad.device.reset_max_memory_allocated("cpu")
    assert peak_outside_tensors(lambda: dygrad.save(state, path, protocol)) < size / 2
    assert dygrad.device.max_memory_allocated("cpu") == before
    if protocol == 4:
        assert peak_outside_tensors(lambda: dygrad.load(path)) < size / 2
        assert dygrad.device.max_memory_allocated("cpu") - before < 2.5 * size


def test_a_trusted_load_copies_one_array_at_a_time(tmp_path):
    dygrad.save([dygrad.ones([1 << 18]) for _ in range(8)], tmp_path / "a")
    assert peak_outside_tensors(lambda: dygrad.load(tmp_path / "a", weights_only=False)) < 4 << 20


@pytest.mark.parametrize(
    "write", [saved, lambda state: pickle.dumps(state, 4), lambda state: saved(state, safetensors=True)]
)
def test_a_lack_of_memory_is_not_called_damage(write, monkeypatch):
    def empty(*arguments):
        raise MemoryError

    content = write({"w": np.ones(99)})
    monkeypatch.setattr(_streams, "empty", empty)
    with pytest.raises(MemoryError):
        dygrad.load(io.BytesIO(content))


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    dygrad.save([1], "~/run/a")
    assert dygrad.load(Path("~/run/a")) == dygrad.load("home/run/a") == [1]
    with pytest.raises(ValueError, match="nobody's home folder"):
        dygrad.save([1], "~run/a")
    assert os.listdir() == ["home"]


def test_refusals(tmp_path):
    with pytest.raises(NotImplementedError, match="use_binary_format"):
        dygrad.save(dygrad.ones([1]), tmp_path / "a", use_binary_format=True)
    with pytest.raises(TypeError, match="no complex128, for 'z'"):
        dygrad.save({"z": np.ones(1, complex)}, tmp_path / "a.safetensors")
    with pytest.raises(ValueError, match="state_dict"):
        dygrad.save({"model": dygrad.nn.Linear(1, 1)}, tmp_path / "a")
    with pytest.raises(TypeError, match="'epoch' is a int"):
        dygrad.save({"epoch": 1}, tmp_path / "a.safetensors")
    with pytest.raises(FileNotFoundError, match="absent"):
        dygrad.load(tmp_path / "absent")
    assert os.listdir(tmp_path) == []


def test_a_flag_trusts_every_pickle(tmp_path):
    path = tmp_path / "state.bin"
    dygrad.save({"ratio": Fraction(1, 3)}, path)
    with pytest.raises(ValueError, match="FLAGS_trust_checkpoints"):
        dygrad.load(path)
    dygrad.set_flags({"FLAGS_trust_checkpoints": True})
    try:
        assert dygrad.load(path) == {"ratio": Fraction(1, 3)}
        for option in "safetensors", "weights_only":
            with pytest.raises(ValueError, match="could run code"):
                dygrad.load(path, **{option: True})
    finally:
        dygrad.set_flags({"FLAGS_trust_checkpoints": False})


def test_a_zip_archive_is_not_called_damaged(tmp_path):
    np.savez(tmp_path / "a.npz", w=np.ones(2))
    with pytest.raises(ValueError, match="is a zip archive, as PyTorch's"):
        dygrad.load(tmp_path / "a.npz")
