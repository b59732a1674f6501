"""The emulator catches faults that are planted in kernels and in launches."""

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad.kernels.core.device import as_device
from dygrad.kernels.cuda import catalogue
from dygrad.kernels.cuda.catalogue import KERNELS, Kernel, program
from dygrad.kernels.dispatch.op import OPS

PLANTED = """
template <int barriers> __global__ void rotate(float *x) {
    __shared__ float held[64];
    for (int round = 0; round < 2; round++) {
        held[threadIdx.x] = x[threadIdx.x];
        if (barriers & 1) __syncthreads();
        x[threadIdx.x] = held[(threadIdx.x + 1) % 64];
        if (barriers & 2) __syncthreads();
    }
}
template <int shift> __global__ void write_at(float *x) { x[(int)threadIdx.x + shift] = 1; }
template <int shift> __global__ void read_at(float *x) { x[threadIdx.x] = x[threadIdx.x + shift]; }
template <int> __global__ void misaligned(float *x) { x[0] = ((Quad<float> *)(x + 1))->at[threadIdx.x % 4]; }
template <int> __global__ void some_wait(float *) { if (threadIdx.x < 40) __syncthreads(); }
template <int> __global__ void some_shuffle(float *x) { if (threadIdx.x < 40) x[0] = SHUFFLE_XOR(1, 1); }
"""


def launch(name, *args):
    as_device("gpu").backend.launch(Kernel("runtime/layout.cuh", name, lambda: [PLANTED]), 64, *args)


def test_a_right_kernel_passes(emulator):
    x = dygrad.arange(64, dtype="float32")
    launch("rotate<3>", emulator.address(x))
    np.testing.assert_array_equal(x.numpy(), np.roll(np.arange(64), -2))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rotate<1>", "no barrier between"),
        ("rotate<2>", "no barrier between"),
        ("write_at<1>", "thread 63 of block 0 writes 4 bytes outside any tensor"),
        ("write_at<-1>", "thread 0 of block 0 writes 4 bytes outside any tensor"),
        ("read_at<1>", "thread 63 of block 0 reads 4 bytes outside any tensor"),
        ("misaligned<0>", "misaligned"),
        ("some_wait<0>", "only 40 threads reach a barrier"),
        ("some_shuffle<0>", "only 8 lanes"),
    ],
)
def test_a_planted_fault_is_caught_in_either_order(emulator, monkeypatch, name, message):
    x = dygrad.zeros([64])
    for order in (1, -1):
        monkeypatch.setattr(emulator, "order", order)
        with pytest.raises(emulator.KernelFault, match=message):
            launch(name, emulator.address(x))


def test_an_overrun_into_the_allocators_rounding_is_caught(emulator):
    x = dygrad.zeros([63])
    assert x._storage.buffer.size == 64 * 4
    with pytest.raises(emulator.KernelFault, match="outside any tensor"):
        launch("write_at<0>", emulator.address(x))


def test_an_overrun_toward_a_neighbour_in_the_same_segment_is_caught(emulator):
    held = [dygrad.empty([1 << 19]) for _ in range(2)]
    first, second = sorted(map(emulator.address, held))
    with pytest.raises(emulator.KernelFault, match="outside any tensor"):
        launch("write_at<1>", first + (1 << 21) - 256)
    with pytest.raises(emulator.KernelFault, match="outside any tensor"):
        launch("write_at<-1>", second)


def test_a_use_after_free_is_caught(emulator):
    freed = emulator.address(dygrad.empty([64]))
    with pytest.raises(emulator.KernelFault, match="outside any tensor"):
        launch("write_at<0>", freed)


def test_a_null_pointer_is_caught(emulator):
    with pytest.raises(emulator.KernelFault, match="outside device memory"):
        launch("write_at<0>", 0)


@pytest.mark.parametrize(
    "args", [(), (0,), (0, 0.0), (0, 0, 0), (0, b"12345678"), (0, True), (0, np.int64(0))]
)
def test_arguments_that_differ_from_the_signature_are_caught(emulator, args):
    with pytest.raises(emulator.KernelFault, match="has the parameters"):
        as_device("gpu").backend.launch(KERNELS["arange<float>"], 1, *args)


USES = {
    "reduce<Sum, float>": lambda: dygrad.ones([2, 4000]).sum(1),
    "sort_tiles<Unsigned>": lambda: OPS["argsort"](dygrad.rand([300]), True),
    "matmul<int>": lambda: dygrad.ones([3, 40], "int32") @ dygrad.ones([40, 3], "int32"),
    "conv_tiled<float>": lambda: F.conv1d(dygrad.ones([1, 20, 9]), dygrad.ones([8, 20, 2])),
    "attention<float>": lambda: F.scaled_dot_product_attention(*[dygrad.ones([1, 9, 2, 4])] * 3),
}


@pytest.mark.parametrize("barrier", [0, 1])
@pytest.mark.parametrize("name", USES)
def test_each_barrier_of_the_real_sources_is_missed_when_removed(emulator, monkeypatch, name, barrier):
    monkeypatch.setattr("dygrad.kernels.cuda.runtime.backend.MAX_BLOCKS", 1)
    pieces = program([KERNELS[name]]).rsplit("__syncthreads();", 2)
    assert len(pieces) == 3
    text = (
        pieces[0] + "__syncthreads();" * barrier + pieces[1] + "__syncthreads();" * (1 - barrier) + pieces[2]
    )
    # The text has the headers already, and the kernel's own file would add them again.
    mutant = Kernel("runtime/platform.cuh", name, lambda: [text[text.index('#line 1 "runtime/types.cuh"') :]])
    backend = as_device("gpu").backend
    monkeypatch.setitem(backend._loaded, KERNELS[name], backend.card.load(mutant))
    with pytest.raises(emulator.KernelFault, match="no barrier between"):
        USES[name]()


def test_every_barrier_is_removed_above():
    sources = [path.read_text() for path in catalogue.FOLDER.rglob("*.cu*")]
    assert "".join(sources).count("__syncthreads();") == 2 * len(USES) + 1  # test_loops.py removes the last
