"""Stands in for libcublasLt. It computes from the descriptors and pointers that it is given."""

import ctypes
import itertools
import traceback
from collections import deque
from types import SimpleNamespace

import numpy as np

from dygrad.kernels.core.dtype import as_dtype
from tests.cuda.emulator import runtime

DTYPES = {0: "float32", 2: "float16", 14: "bfloat16"}
BIAS, BGRADA, BGRADB = 4, 256, 512
ALGORITHM, WORKSPACE, NOT_SUPPORTED, INTERNAL_ERROR = 0xA160, 512, 15, 14

has_algorithms = True
descriptors, _numbers = {}, itertools.count(1)
products = deque(maxlen=100)  # the latest, as (epilogue, compute type)
library = SimpleNamespace()


def export(name, types):
    """`types` has i for an int, and q for 64 bits."""

    def exporting(function):
        def call(*args):
            try:
                return function(*args) or 0
            except Exception:
                traceback.print_exc()
                return INTERNAL_ERROR

        parameters = [{"i": ctypes.c_int, "q": ctypes.c_int64}[code] for code in types]
        setattr(library, f"cublasLt{name}", ctypes.PYFUNCTYPE(ctypes.c_int, *parameters)(call))

    return exporting


def create(target, *args):
    number = ctypes.c_int64.from_address(target).value = next(_numbers)
    descriptors[number] = {"made from": args}


def set_attribute(number, attribute, source, size):
    descriptors[number][attribute] = int.from_bytes(ctypes.string_at(source, size), "little")


export("Create", "q")(create)
for kind, types in (("MatmulDesc", "qii"), ("MatrixLayout", "qiqqq"), ("MatmulPreference", "q")):
    export(f"{kind}Create", types)(create)
    export(f"{kind}SetAttribute", "qiqq")(set_attribute)
    export(f"{kind}Destroy", "q")(lambda number, known=descriptors: known.pop(number) and 0)


@export("MatmulAlgoGetHeuristic", "qqqqqqqiqq")
def choose(handle, product, a, b, c, d, preference, wanted, result, count):
    product, preference = descriptors[product], descriptors[preference]
    # As NVIDIA's manual says: a bias gradient needs its operand to lie with k outermost.
    if not has_algorithms or {BGRADA: product[3], BGRADB: not product[4]}.get(product[7]):
        return NOT_SUPPORTED
    assert wanted == 1 and preference[1] >= WORKSPACE
    alignments = [preference[attribute] for attribute in (5, 6, 8)] + [product[8] & -product[8]]
    (ctypes.c_int64 * 9).from_address(result)[:] = [ALGORITHM, *alignments, 0, 0, 0, WORKSPACE]
    ctypes.c_int.from_address(count).value = 1


def matrix(start, layout):
    kind, rows, columns, leading = descriptors[layout]["made from"]
    assert leading >= rows
    return runtime.strided(start, as_dtype(DTYPES[kind]).numpy, (rows, columns), (1, leading))


@export("Matmul", "q" * 16)
def multiply(handle, product, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, *rest):
    runtime.calls["gemm"] += 1
    (algorithm, workspace, size, stream), product = rest, descriptors[product]
    chosen, *alignments = (ctypes.c_int64 * 5).from_address(algorithm)
    assert (chosen, size, stream, workspace % 256, product["made from"][1]) == (ALGORITHM, WORKSPACE, 0, 0, 0)
    assert not any(start % alignment for start, alignment in zip((a, b, d, product[8]), alignments))
    assert ctypes.c_float.from_address(beta).value == 0 and (c, c_layout) == (d, d_layout)
    runtime.device_bytes(workspace, size)[:] = 0xFF
    left, right = (
        matrix(start, layout).astype(np.float32).transpose((1, 0) if product[flip] else (0, 1))
        for start, layout, flip in ((a, a_layout, 3), (b, b_layout, 4))
    )
    out, epilogue = matrix(d, d_layout), product[7]
    assert out.shape == (left.shape[0], right.shape[1])
    bias = runtime.strided(product[8], out.dtype, (out.shape[epilogue == BGRADB],), (1,))
    products.append((epilogue, product["made from"][0]))
    with np.errstate(all="ignore"):
        result = np.float32(ctypes.c_float.from_address(alpha).value) * (left @ right)
        if epilogue == BIAS:
            result += bias.astype(np.float32)[:, None]
        else:
            bias[:] = {BGRADA: left.T, BGRADB: right}[epilogue].sum(0)
        out[...] = result
