"""A plug-in on NumPy with the primitives and nothing else, which counts its calls and hides its memory.

Importing this registers the type "numpy". For the op suite on composites alone:

    python -m pytest -p tests.devices.numpy_device tests/ops --device numpy
"""

import math
import weakref
from collections import Counter

import ml_dtypes
import numpy as np

from dygrad.device import plugin
from dygrad.errors import OutOfRangeError

HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


class Buffer:
    """Not an array and without the buffer protocol, so that the engine cannot read it by accident."""

    def __init__(self, nbytes):
        self._bytes = np.full(nbytes, 0xFF, np.uint8)


def view(array):
    if not isinstance(array, plugin.Array):
        return array
    dtype = HALVES.get(array.dtype, array.dtype)
    if 0 in array.shape:
        return np.empty(array.shape, dtype)
    strides = [stride * array.itemsize for stride in array.strides]
    return np.ndarray(array.shape, dtype, array.buffer._bytes, array.offset * array.itemsize, strides)


def copy(out, source):
    source = np.asarray(source)
    if out.dtype.kind in "iu" and source.dtype.kind not in "biu":
        limits = np.iinfo(np.int64 if out.itemsize == 8 else np.int32)
        source = np.nan_to_num(source.astype(np.float64))
        source = np.where(source >= limits.max, limits.max, np.maximum(source, limits.min).astype(np.int64))
    out[...] = source.astype(out.dtype)


def random_words(shape, seed, stream, device):
    count = math.prod(shape)
    block = np.arange((count + 3) // 4, dtype=np.uint64)
    low, shift = np.uint64(2**32 - 1), np.uint64(32)
    c = [block & low, block >> shift, *(np.full_like(block, part) for part in divmod(stream, 2**32)[::-1])]
    for step in range(10):
        k0, k1 = (seed + step * 0x9E3779B9) % 2**32, ((seed >> 32) + step * 0xBB67AE85) % 2**32
        a, b = c[0] * np.uint64(0xD2511F53), c[2] * np.uint64(0xCD9E8D57)
        c = [b >> shift ^ c[1] ^ np.uint64(k0), b & low, a >> shift ^ c[3] ^ np.uint64(k1), a & low]
    return np.stack(c, 1).ravel()[:count].reshape(shape)


def key_for(op, x, index, axis):
    size = x.shape[axis]
    for bad in index[(index < -size) | (index >= size)]:
        raise OutOfRangeError(f"{op}: index {bad} is out of range for an axis of size {size}.")
    return (slice(None),) * axis + (index,)


def index_add(out, x, index, values, axis):
    np.add.at(out, key_for("index_add", x, index, axis), values)


def index_put(out, x, index, values, axis):
    out[key_for("index_put", x, index, axis)] = values


def matmul(x, y, addend, transpose_x, transpose_y, alpha, beta):
    number = x.dtype.type
    product = (x.swapaxes(-1, -2) if transpose_x else x) @ (y.swapaxes(-1, -2) if transpose_y else y)
    return number(alpha) * product + (0 if addend is None or beta == 0 else number(beta) * addend)


def power(x, y):
    if x.dtype.kind == "f":
        return x**y
    return np.where(y >= 0, x ** np.maximum(y, 0), np.where(np.abs(x) == 1, x ** (y & 1), 0))


def wide(x):
    return x.astype(np.float64 if x.dtype.kind == "f" else np.int64)


ELEMENTWISE = {
    **{name: getattr(np, name) for name in plugin.PRIMITIVES[11:] if hasattr(np, name)},
    "floor": lambda x: np.floor(x) if x.dtype.kind == "f" else x,
    "pow": power,
    "less_than": np.less,
    "erfc": np.vectorize(math.erfc, [np.float64]),
}
FUNCTIONS = {
    "arange": lambda count, dtype, device: np.arange(count),
    "random_words": random_words,
    "take": lambda x, index, axis: x[key_for("take", x, index, axis)],
    "sum": lambda x, axes, keepdim: wide(x).sum(axes, keepdims=keepdim),
    "max": lambda x, axes, keepdim: x.max(axes, keepdims=keepdim),
    "argmax": lambda x, axis, keepdim: x.argmax(axis, keepdims=keepdim) if x.ndim else 0,
    "cumsum": lambda x, axis: wide(x).cumsum(axis).reshape(x.shape),
    "matmul": matmul,
}
WRITERS = {"copy": copy, "index_add": index_add, "index_put": index_put}


class NumpyDevice(plugin.Plugin):
    interface_version = 1
    description = "NumPy"
    capacity = math.inf

    @classmethod
    def device_count(cls):
        return 2

    def __init__(self, index):
        self.calls = Counter()
        self.buffers = weakref.WeakSet()

    def allocate(self, nbytes):
        if self.capacity < math.inf and nbytes + sum(b._bytes.size for b in self.buffers) > self.capacity:
            raise MemoryError
        buffer = Buffer(nbytes)
        self.buffers.add(buffer)
        return buffer

    def upload(self, buffer, data):
        self.calls["upload"] += 1
        buffer._bytes[: data.size] = data

    def download(self, buffer, offset, data):
        self.calls["download"] += 1
        data[:] = buffer._bytes[offset : offset + data.size]

    def synchronize(self):
        self.calls["synchronize"] += 1

    def kernel(self, op, dtype):
        if op not in plugin.PRIMITIVES or "complex" in dtype or (dtype in HALVES and op != "copy"):
            return None

        def run(*arrays):
            self.calls[op] += 1
            out, *args = map(view, arrays)
            with np.errstate(all="ignore"):
                if op in WRITERS:
                    WRITERS[op](out, *args)
                elif op in ELEMENTWISE:
                    operands = [arg if isinstance(arg, np.ndarray) else np.array(arg, dtype) for arg in args]
                    out[...] = ELEMENTWISE[op](*operands)
                else:
                    out[...] = FUNCTIONS[op](*args)

        return run


plugin.register("numpy", NumpyDevice)
