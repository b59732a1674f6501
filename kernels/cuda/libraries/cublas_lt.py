"""The one module that calls cuBLASLt: a product that also adds a bias, or sums an operand into its gradient.

Constants and signatures are those of cublasLt.h, to which a test compares them.
"""

import ctypes
import struct
import threading
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import cache, lru_cache
from typing import Any, NamedTuple

from dygrad.kernels.cuda.libraries import card
from dygrad.kernels.cuda.libraries.calls import DATA_TYPES, card_error, compute_type, native, on_card

MOST_PLANS, MOST_WORKSPACE = 1024, 32 << 20

EPILOGUE_BIAS, EPILOGUE_BGRADA, EPILOGUE_BGRADB = 4, 256, 512
MATMUL_DESC_TRANSA, MATMUL_DESC_TRANSB, MATMUL_DESC_EPILOGUE, MATMUL_DESC_BIAS_POINTER = 3, 4, 7, 8
MATMUL_PREF_MAX_WORKSPACE_BYTES, MATMUL_PREF_REDUCTION_SCHEME_MASK = 1, 3
MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, MATMUL_PREF_MIN_ALIGNMENT_B_BYTES = 5, 6
MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = 7, 8
REDUCTION_SCHEME_COMPUTE_TYPE = 2  # The other schemes add partial products as halves.
STATUSES = {
    **{1: "NOT_INITIALIZED", 3: "ALLOC_FAILED", 7: "INVALID_VALUE", 8: "ARCH_MISMATCH"},
    **{13: "EXECUTION_FAILED", 14: "INTERNAL_ERROR", 15: "NOT_SUPPORTED"},
}
SIGNATURES: dict[str, list[Any]] = {
    "Create": [c_void_p],
    "MatmulDescCreate": [c_void_p, c_int, c_int],
    "MatmulDescSetAttribute": [c_void_p, c_int, c_void_p, c_size_t],
    "MatmulDescDestroy": [c_void_p],
    "MatrixLayoutCreate": [c_void_p, c_int, c_uint64, c_uint64, c_int64],
    "MatrixLayoutDestroy": [c_void_p],
    "MatmulPreferenceCreate": [c_void_p],
    "MatmulPreferenceSetAttribute": [c_void_p, c_int, c_void_p, c_size_t],
    "MatmulPreferenceDestroy": [c_void_p],
    "MatmulAlgoGetHeuristic": [*[c_void_p] * 7, c_int, c_void_p, c_void_p],
    "Matmul": [*[c_void_p] * 14, c_size_t, c_void_p],
}

_lock = threading.RLock()  # The bias's address is set on a descriptor that threads share.


class HeuristicResult(ctypes.Structure):
    _fields_ = (
        ("algo", c_uint64 * 8),
        ("workspaceSize", c_size_t),
        ("state", c_int),
        ("wavesCount", ctypes.c_float),
        ("reserved", c_int * 4),
    )


class Problem(NamedTuple):
    """In column-major order, as for `Backend.gemm`. An operand is (transposed, leading dimension)."""

    dtype: str
    sizes: tuple[int, int, int]  # m, n, k
    a: tuple[bool, int]
    b: tuple[bool, int]
    epilogue: int
    alignments: tuple[int, ...]  # in bytes: of a, b, the result and the bias


def _error(status: int) -> Exception:
    return card_error(f"cuBLASLt gave CUBLAS_STATUS_{STATUSES.get(status, status)}")


def _check(status: int) -> None:
    if status:
        raise _error(status)


@cache
def _functions() -> dict[str, Any]:
    """Empty if the library is missing."""
    library = card.load_library("cublasLt")
    if library is None:
        return {}
    found = {name: getattr(library, f"cublasLt{name}") for name in SIGNATURES}
    for name, function in found.items():
        function.argtypes, function.restype = SIGNATURES[name], c_int
    return found


@cache
def _handle(backend: Any) -> int:
    handle = c_void_p()
    _check(_functions()["Create"](byref(handle)))
    return handle.value or 0


class _Descriptor:
    address = 0

    def __init__(self, kind: str, *args: int) -> None:
        self.functions, self.kind, created = _functions(), kind, c_void_p()
        _check(self.functions[f"{kind}Create"](byref(created), *args))
        self.address = created.value or 0

    def set(self, attribute: int, form: str, value: int) -> None:
        packed = struct.pack(form, value)
        _check(self.functions[f"{self.kind}SetAttribute"](self.address, attribute, packed, len(packed)))

    def __del__(self) -> None:
        if self.address:
            self.functions[f"{self.kind}Destroy"](self.address)


def describe(problem: Problem, compute: int) -> list[_Descriptor]:
    """The product, the layouts of a, b and the result, and the preferences."""
    (m, n, k), kind, (a, b, out, bias) = problem.sizes, DATA_TYPES[problem.dtype], problem.alignments
    product = _Descriptor("MatmulDesc", compute, DATA_TYPES["float32"])
    product.set(MATMUL_DESC_TRANSA, "i", problem.a[0])
    product.set(MATMUL_DESC_TRANSB, "i", problem.b[0])
    product.set(MATMUL_DESC_EPILOGUE, "I", problem.epilogue)
    product.set(MATMUL_DESC_BIAS_POINTER, "q", bias)  # The heuristic reads only its alignment.
    layouts = [
        _Descriptor("MatrixLayout", kind, *sizes[:: -1 if transposed else 1], leading)
        for sizes, (transposed, leading) in (((m, k), problem.a), ((k, n), problem.b), ((m, n), (False, m)))
    ]
    preference = _Descriptor("MatmulPreference")
    preference.set(MATMUL_PREF_MAX_WORKSPACE_BYTES, "Q", MOST_WORKSPACE)
    preference.set(MATMUL_PREF_REDUCTION_SCHEME_MASK, "I", REDUCTION_SCHEME_COMPUTE_TYPE)
    preference.set(MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, "I", a)
    preference.set(MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, "I", b)
    preference.set(MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, "I", out)
    preference.set(MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, "I", out)
    return [product, *layouts, preference]


class Plan:
    def __init__(self, handle: int, descriptors: list[_Descriptor], chosen: HeuristicResult) -> None:
        functions = descriptors[0].functions
        self.workspace: int = chosen.workspaceSize
        self._fixed = handle, *[each.address for each in descriptors], bytes(chosen.algo)
        self._set = native(functions["MatmulDescSetAttribute"], _error, descriptors)
        self._matmul = native(functions["Matmul"], _error, descriptors)

    def call(self, backend: Any, alpha: float, a: int, b: int, out: int, bias: int, workspace: int) -> None:
        """On the default stream."""
        handle, product, a_layout, b_layout, out_layout, algorithm = self._fixed
        with _lock:
            backend.call(self._set, product, MATMUL_DESC_BIAS_POINTER, struct.pack("q", bias), 8)
            backend.call(
                *(self._matmul, handle, product, bytes(ctypes.c_float(alpha)), a, a_layout, b, b_layout),
                *(bytes(4), out, out_layout, out, out_layout, algorithm, workspace, self.workspace, 0),
            )


def _choose(backend: Any, problem: Problem, compute: int) -> Plan | None:
    handle, descriptors = _handle(backend), describe(problem, compute)
    product, a, b, out, preference = (each.address for each in descriptors)
    chosen, count = HeuristicResult(), c_int()
    status = descriptors[0].functions["MatmulAlgoGetHeuristic"](
        handle, product, a, b, out, out, preference, 1, byref(chosen), byref(count)
    )
    # The plain product is the fallback, so a refusal is no error.
    if STATUSES.get(status) not in ("NOT_SUPPORTED", "INVALID_VALUE"):
        _check(status)
    return None if status or not count.value or chosen.state else Plan(handle, descriptors[:4], chosen)


@lru_cache(maxsize=MOST_PLANS)
def _plan(backend: Any, problem: Problem, compute: int) -> Plan | None:
    return on_card(backend, _choose, backend, problem, compute)


def takes(dtype: str) -> bool:
    return dtype != "float64" and bool(_functions())


def plan(backend: Any, problem: Problem) -> Plan | None:
    """None if the library has no algorithm. Products with a vector are left to cuBLAS."""
    return _plan(backend, problem, compute_type(problem.dtype)) if min(problem.sizes) > 1 else None
