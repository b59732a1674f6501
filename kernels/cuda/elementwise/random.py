"""Launches the random draws and dropout."""

import struct

from dygrad.kernels.core.dtype import FLOATS, DType, float64, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.elementwise.elementwise import dense
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops._axes import Shape

_KERNELS = {
    op: by_dtype("elementwise/random.cu", op + "<{}>", OPS[op].dtypes)
    for op in ("random_words", "random_integers", "random_uniform", "random_normal", "dropout")
}


def pack_draw(count: int, seed: int, stream: int) -> bytes:
    return struct.pack("qQQ", count, int(seed) % 2**64, int(stream) % 2**64)


def _draw(op: str, out: Tensor, in_block: int, seed: int, stream: int, *parameters: float) -> None:
    """One block of Philox gives `in_block` values."""
    draw = pack_draw(out._numel, seed, stream)
    backend_of(out).launch(
        _KERNELS[op][out.dtype], -(-out._numel // in_block), draw, address(out), *parameters
    )


def _words(out: Tensor, shape: Shape, seed: int, stream: int, device: object) -> None:
    _draw("random_words", out, 4, seed, stream)


def _integers(
    out: Tensor, shape: Shape, least: int, greatest: int, seed: int, stream: int, device: object
) -> None:
    _draw("random_integers", out, 1, seed, stream, int(least), int(greatest))


def _uniform(
    out: Tensor,
    shape: Shape,
    low: float,
    high: float,
    least: float,
    greatest: float,
    dtype: DType,
    seed: int,
    stream: int,
    device: object,
) -> None:
    bounds = map(float, (low, high, least, greatest))
    _draw("random_uniform", out, 2 if dtype is float64 else 4, seed, stream, *bounds)


def _normal(
    out: Tensor, shape: Shape, mean: float, std: float, dtype: DType, seed: int, stream: int, device: object
) -> None:
    _draw("random_normal", out, 2 if dtype is float64 else 4, seed, stream, float(mean), float(std))


def _dropout(out: Tensor, x: Tensor, threshold: int, scale: float, seed: int, stream: int) -> None:
    x = dense(x)
    _draw("dropout", out, 4, seed, stream, address(x), int(threshold), float(scale))


OPS["random_words"].register(KIND, [int64], _words)
OPS["random_integers"].register(KIND, [int64], _integers)
OPS["random_uniform"].register(KIND, FLOATS, _uniform)
OPS["random_normal"].register(KIND, FLOATS, _normal)
OPS["dropout"].register(KIND, FLOATS, _dropout)
