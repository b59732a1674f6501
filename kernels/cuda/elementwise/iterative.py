"""Launches the functions of one element that loop: gcd, the incomplete gamma function, draws by rejection."""

from dygrad.kernels.core.dtype import float32, float64, int32, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import C_TYPES, Kernel, by_dtype, kernel
from dygrad.kernels.cuda.elementwise.elementwise import dense, function_of
from dygrad.kernels.cuda.elementwise.random import pack_draw
from dygrad.kernels.cuda.libraries.card import Argument, address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of
from dygrad.kernels.dispatch.op import OPS

FILE = "elementwise/iterative.cu"


def calling(op: str, file: str, name: str) -> Kernel:
    """`name` has {} where the structure of an elementwise op on float64 goes."""
    function = function_of(OPS[op], float64)
    return kernel(file, name.format(function.name), function.definitions)


_GCD = by_dtype(FILE, "common_divisors<{}>", (int32, int64))
_INCOMPLETE_GAMMA = {
    dtype: calling("lgamma", FILE, f"incomplete_gamma<{{}}, {C_TYPES[dtype.name]}>")
    for dtype in (float32, float64)
}
_GAMMA = kernel(FILE, "random_gamma<double>")
_BINOMIAL = calling("log_gamma_density", FILE, "random_binomial<{}>")


def for_each_element(
    chosen: Kernel, first: Argument, out: Tensor, inputs: tuple[Tensor, ...], *others: Argument
) -> None:
    operands = [dense(x) for x in inputs]
    backend_of(out).launch(chosen, out._numel, first, *map(address, [out, *operands]), *others)


def _gcd(out: Tensor, x: Tensor, y: Tensor) -> None:
    for_each_element(_GCD[out.dtype], out._numel, out, (x, y))


def _incomplete_gamma(out: Tensor, x: Tensor, y: Tensor, upper: bool) -> None:
    for_each_element(_INCOMPLETE_GAMMA[out.dtype], out._numel, out, (x, y), int(bool(upper)))


def _gamma(out: Tensor, a: Tensor, logarithm: bool, seed: int, stream: int) -> None:
    for_each_element(_GAMMA, pack_draw(out._numel, seed, stream), out, (a,), int(bool(logarithm)))


def _binomial(out: Tensor, count: Tensor, mean: Tensor, seed: int, stream: int) -> None:
    for_each_element(_BINOMIAL, pack_draw(out._numel, seed, stream), out, (count, mean))


OPS["gcd"].register(KIND, _GCD, _gcd)
OPS["incomplete_gamma"].register(KIND, _INCOMPLETE_GAMMA, _incomplete_gamma)
OPS["random_gamma"].register(KIND, [float64], _gamma)
OPS["random_binomial"].register(KIND, [float64], _binomial)
