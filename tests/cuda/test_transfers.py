"""Uploads, loaders and DLPack keep their order with the card's other work."""

import ctypes
import gc
import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock, call

import numpy as np
import pytest

import dygrad
from dygrad.errors import InvalidArgumentError
from dygrad.kernels.core.device import as_device
from dygrad.kernels.cuda.runtime import transfers as module

LARGE = 1 << 15  # floats, so more than the driver takes at once


@pytest.fixture
def transfers(emulator):
    transfers = as_device("gpu").backend.transfers
    yield transfers
    gc.collect()
    transfers.streams.check()
    assert not any(transfers.streams.queues.values())


def test_a_large_upload_is_staged_and_its_source_may_change(emulator, transfers):
    source, tensors = np.zeros(LARGE, "float32"), []
    for value in range(8):
        source[:] = value
        tensors.append(dygrad.to_tensor(source))
    assert emulator.calls["pinned upload"] == 8 and not emulator.calls["synchronize"]
    assert len(transfers._in_flight) < 5
    assert [set(tensor.numpy()) for tensor in tensors] == [{value} for value in range(8)]


@pytest.mark.parametrize("is_refused", [False, True], ids=["over the bound", "refused by the system"])
def test_without_pinned_memory_the_driver_stages(emulator, transfers, monkeypatch, is_refused):
    monkeypatch.setattr(
        *((transfers.streams, "pinned", lambda _: None) if is_refused else (module, "MOST_PINNED", 9))
    )
    assert dygrad.to_tensor(np.ones(LARGE, "float32")).numpy().sum() == LARGE
    assert emulator.calls["pageable upload"] == 1


def samples(count):
    return [
        {
            "x": np.full((3, 5), n, "float32").T,
            "id": np.array(n, "uint16"),
            "none": np.zeros(0),
            "name": f"{n}",
        }
        for n in range(count)
    ]


@pytest.mark.parametrize(
    ("options", "ahead"),
    [
        ({}, 0),
        ({"pin_memory": True}, 2),
        ({"pin_memory": True, "reader_buffer_size": 1, "batch_size": None}, 1),
        ({"pin_memory": True, "use_buffer_reader": False}, 0),
        ({"num_workers": 1}, 2),
    ],
)
def test_a_loader_uploads_ahead_and_gives_the_same_batches(transfers, options, ahead):
    options = {"batch_size": 2} | options
    expected = list(dygrad.io.DataLoader(samples(12), places="cpu", **options))
    for number, (batch, plain) in enumerate(
        zip(dygrad.io.DataLoader(samples(12), **options), expected, strict=True)
    ):
        if number == 0:
            assert sum(map(len, transfers.streams.queues.values())) == 2 * ahead
        assert batch["name"] == plain["name"]
        for key in ("x", "id", "none"):
            assert batch[key].is_cuda and batch[key].dtype is plain[key].dtype
            np.testing.assert_array_equal((batch[key] + 1).numpy(), plain[key].numpy() + 1)


def test_an_abandoned_pass_writes_to_no_tensor_that_takes_its_memory(transfers):
    for _ in dygrad.io.DataLoader(samples(12), pin_memory=True):
        break
    later = [dygrad.full([1, 5, 3], -1.0) for _ in range(8)]
    assert len(list(dygrad.io.DataLoader(samples(2), pin_memory=True))) == 2
    assert all((tensor.numpy() == -1).all() for tensor in later)


def test_an_error_comes_after_the_batches_before_it():
    class Broken(dygrad.io.Dataset):
        def __len__(self):
            return 5

        def __getitem__(self, index):
            return np.float32(1 / (2 - index))

    batches = iter(dygrad.io.DataLoader(Broken(), pin_memory=True))
    assert [next(batches).item() for _ in range(2)] == [0.5, 1]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert next(batches, None) is None


@pytest.mark.parametrize(
    ("owner", "name", "mistake", "message"),
    [
        (module.Transfers, "publish", lambda *_: None, "does not wait for the kernels"),
        ("streams", "is_done", lambda event: True, "released while the card may still read"),
    ],
)
def test_the_emulator_catches_a_missing_order(emulator, monkeypatch, owner, name, mistake, message):
    backend = as_device("gpu").backend
    streams = type(backend.transfers.streams)(0)
    monkeypatch.setattr(backend, "transfers", module.Transfers(streams, None))
    monkeypatch.setattr(streams if owner == "streams" else owner, name, mistake)
    with pytest.raises(AssertionError, match=message):
        list(dygrad.io.DataLoader(samples(4), pin_memory=True))


def test_the_calls_into_cupy(cupy_runtime, monkeypatch):
    monkeypatch.setitem(sys.modules, "dygrad.kernels.cuda.libraries.card", cupy_runtime)
    path = Path(cupy_runtime.__file__).with_name("streams.py")
    spec = importlib.util.spec_from_file_location("streams", path)
    spec.loader.exec_module(real := importlib.util.module_from_spec(spec))
    cuda, driver, locked = cupy_runtime.cuda, MagicMock(), np.zeros(512, np.uint8)
    for name in [
        "setDevice",
        "streamCreateWithFlags",
        "eventCreateWithFlags",
        "eventRecord",
        "streamWaitEvent",
    ]:
        monkeypatch.setattr(cuda, name, getattr(driver, name))
    monkeypatch.setattr(cuda, "memcpyAsync", driver.memcpyAsync)
    driver.streamCreateWithFlags.return_value = 77
    events = [SimpleNamespace(ptr=number, done=False) for number in (1, 2, 3)]
    monkeypatch.setattr(cupy_runtime.cupy.cuda, "Event", MagicMock(side_effect=events))
    pointer = cupy_runtime.cupy.cuda.PinnedMemoryPointer(SimpleNamespace(ptr=locked.ctypes.data, size=512), 0)
    monkeypatch.setattr(cupy_runtime.cupy.cuda, "alloc_pinned_memory", lambda nbytes: pointer)
    data = np.arange(10, dtype=np.uint8)
    module.Transfers(real.Streams(1), None).start_upload(SimpleNamespace(ptr=4096), data, None).wait()
    assert [each for each in driver.mock_calls if each != call.setDevice(1)] == [
        call.streamCreateWithFlags(cuda.streamNonBlocking),
        call.eventRecord(1, 0),
        call.streamWaitEvent(77, 1),
        call.memcpyAsync(4096, locked.ctypes.data, 10, cuda.memcpyHostToDevice, 77),
        call.eventRecord(2, 77),
        call.eventRecord(3, 77),
        call.streamWaitEvent(0, 3),
    ]
    assert locked[:10].tolist() == data.tolist()


class Producer:
    """Another library's array, on the memory of a tensor."""

    def __init__(self, tensor):
        self.tensor, self.__dlpack_device__ = tensor, tensor.__dlpack_device__

    def __dlpack__(self, **options):
        self.options = options
        return self.tensor.__dlpack__(**options)


def test_dlpack_shares_both_ways_and_keeps_memory_alive():
    x = dygrad.arange(12, dtype="float32").reshape([3, 4])
    assert x.__dlpack_device__() == (2, 0)
    shared = dygrad.from_dlpack(producer := Producer(x[1:, 1::2]), device="gpu", copy=False)
    assert producer.options["stream"] == 1
    assert (shared.place, shared.data_ptr(), shared.strides) == (x.place, x.data_ptr() + 20, [4, 2])
    shared.scale_(-1.0)
    assert x[2].tolist() == [8, -9, 10, -11]
    copied = dygrad.from_dlpack(Producer(x), copy=True).zero_()
    del x, producer
    dygrad.zeros([3, 4])
    assert shared.tolist() == [[-5, -7], [-9, -11]] and copied.is_cuda
    gc.collect()
    held = dygrad.device.memory_allocated()
    del shared
    assert dygrad.device.memory_allocated() == held - 256


def test_dlpack_copies_to_the_host_only_when_asked():
    x = dygrad.arange(3)
    assert dygrad.from_dlpack(Producer(x), device="cpu").is_cpu
    assert np.from_dlpack(x, device="cpu").tolist() == [0, 1, 2]
    for options in (
        {"dl_device": (1, 0), "copy": False},
        {"dl_device": (2, 1)},
        {"stream": -2},
        {"stream": "0"},
    ):
        with pytest.raises(BufferError):
            x.__dlpack__(**options)


def test_a_write_from_an_overlapping_alias_reads_the_old_values():
    x = dygrad.arange(64, dtype="float32")
    for target, source in ((slice(1, None), slice(-1)), (slice(-1), slice(1, None))):
        expected = x.numpy()
        expected[target] += expected[source].copy()
        dygrad.from_dlpack(Producer(x[target])).add_(x[source])
        np.testing.assert_array_equal(x.numpy(), expected)


@pytest.mark.parametrize(
    ("stream", "waits"), [(None, False), (-1, False), (1, False), (2, True), (555, True)]
)
def test_a_consumers_stream_waits_for_the_values(transfers, stream, waits):
    transfers.streams.caught_up.clear()
    x = dygrad.ones([1 << 17]) * 2 + 1  # It waits to be fused.
    x.__dlpack__(stream=stream)
    assert transfers.streams.caught_up == ({stream: transfers.streams.time()} if waits else {})
    assert (
        x._storage.buffer
        and transfers.streams.caught_up.get(stream, transfers.streams.time()) == transfers.streams.time()
    )


@pytest.mark.training
@pytest.mark.parametrize("share", [lambda x: x.__dlpack__(), lambda x: x.__cuda_array_interface__])
def test_a_consumers_write_does_not_reach_a_saved_value(emulator, share):
    x, weight = dygrad.full([4], 3.0), dygrad.ones([4], requires_grad=True)
    loss, held = (x * weight).sum(), share(x)
    emulator.device_bytes(emulator.address(x), 16)[:] = 0
    loss.backward()
    assert weight.grad.tolist() == [3] * 4 and x.tolist() == [0] * 4 and held


def test_the_array_interface_is_for_gpu_tensors_of_numpys_dtypes():
    x = dygrad.zeros([3, 4], "int16")
    expected = {"version": 3, "shape": (4, 2), "typestr": "<i2", "strides": (2, 8), "stream": 1}
    assert x[1:].T.__cuda_array_interface__ == expected | {"data": (x.data_ptr() + 8, False)}
    assert not any(hasattr(other, "__cuda_array_interface__") for other in (x.cpu(), x.astype("bfloat16")))


def test_misaligned_memory_is_refused():
    capsule = dygrad.zeros([4])[:2].__dlpack__()
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    ctypes.c_size_t.from_address(get(capsule, b"dltensor")).value += 2
    with pytest.raises(InvalidArgumentError, match="not aligned"):
        dygrad.from_dlpack(capsule, copy=True)


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_on_a_card_memory_is_shared_with(request, name):
    if request.config.getoption("--emulate"):
        pytest.skip("needs a card")
    library, x = pytest.importorskip(name), dygrad.arange(6, dtype="float32").reshape([2, 3])
    for theirs in (library.from_dlpack(x.T), library.asarray(x.T)):
        theirs += 1
        dygrad.from_dlpack(theirs).scale_(2.0)
        assert theirs.tolist() == x.T.tolist()
    assert x[0].tolist() == [6, 10, 14]
