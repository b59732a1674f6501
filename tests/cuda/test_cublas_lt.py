"""Products with their bias and its gradient: by value, and against NVIDIA's headers and library."""

import ctypes
import gc
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad.kernels.core.device import as_device
from dygrad.kernels.dispatch.op import OPS

pytestmark = pytest.mark.training

BIAS, BGRADA, BGRADB, FLOAT32, TF32 = 4, 256, 512, 68, 77


@pytest.fixture
def cublas_lt(on_gpu):
    from dygrad.kernels.cuda.libraries import cublas_lt

    cublas_lt._plan.cache_clear()
    yield cublas_lt
    cublas_lt._plan.cache_clear()


@pytest.fixture
def stand_in(emulator, cublas_lt):
    from tests.cuda.emulator import cublas_lt

    cublas_lt.products.clear()
    return cublas_lt


def layer(dtype, transposed=False, shape=(3, 5, 8), view=lambda x: x):
    """Checks a linear layer and its gradients. Small whole numbers are exact in every dtype."""
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-2, 3, size) for size in (shape, (6, 8) if transposed else (8, 6), (7,))]
    found = []
    for place, kind in (("gpu", dtype), ("cpu", "float64")):
        x, weight, bias = inputs = [dygrad.to_tensor(a, kind, place, stop_gradient=False) for a in arrays]
        out = OPS["matmul"](view(x), weight, bias[1:], False, transposed, 1.0, 1.0)
        g = dygrad.to_tensor(np.random.default_rng(1).integers(-2, 3, out.shape), kind, place)
        found.append([each.astype("float64").numpy() for each in (out, *dygrad.grad(out, inputs, g))])
    for got, expected in zip(*found):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_layer_and_its_gradients(dtype, transposed):
    layer(dtype, transposed)
    layer(dtype, transposed, (9, 11), lambda x: x[::2, 3:])
    layer(dtype, transposed, (8, 4), lambda x: x.T)
    layer(dtype, transposed, (4, 3, 8), lambda x: x.transpose([1, 0, 2]))
    layer(dtype, transposed, (1, 8))
    layer(dtype, transposed, (0, 8))


def test_a_layer_is_three_products_and_nothing_else(stand_in, emulator):
    x, weight, bias = (dygrad.randn(shape).requires_grad_() for shape in ([3, 5, 8], [8, 6], [6]))
    g = dygrad.randn([3, 5, 6])
    emulator.calls.clear()
    dygrad.grad(F.linear(x, weight, bias), [x, weight, bias], g)
    assert emulator.calls == {"gemm": 3} and list(stand_in.products) == [(BIAS, FLOAT32), (BGRADA, FLOAT32)]
    layer("float16", transposed=True)
    assert stand_in.products[-1] == (BGRADB, FLOAT32)


def test_one_gradient_of_two_and_second_derivatives():
    found = []
    for place in ("gpu", "cpu"):
        dygrad.seed(0)
        x, weight, bias = (dygrad.rand(size).to(place).requires_grad_() for size in ([4, 3], [3, 5], [5]))
        loss = F.linear(x, weight, bias).sin().sum()
        alone = [dygrad.grad(loss, each, retain_graph=True)[0] for each in (weight, bias)]
        first = dygrad.grad(loss, [weight, bias], create_graph=True)
        second = dygrad.grad(sum((each * each).sum() for each in first), [x, weight, bias])
        found.append([each.numpy() for each in (*alone, *first, *second)])
    for got, expected in zip(*found):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


def test_without_an_algorithm_the_plain_product_runs(stand_in, monkeypatch):
    monkeypatch.setattr(stand_in, "has_algorithms", False)
    layer("float32")
    assert not stand_in.products


def test_descriptors_go_with_their_plans(stand_in, cublas_lt):
    from dygrad.kernels.cuda.runtime.recording import forget_plans

    layer("float32")
    cublas_lt._plan.cache_clear()
    layer("float32")  # The launches' plans still hold them.
    forget_plans()
    gc.collect()
    assert all(not each["made from"] for each in stand_in.descriptors.values())  # only handles are left


def test_tf32_only_on_request(stand_in, monkeypatch):
    backend, computes = as_device("gpu").backend, []
    monkeypatch.setattr(backend.card, "blas", lambda: (note, 1))

    def note(*args):
        computes.append(args[-2])

    def products(dtype):
        x = dygrad.ones([4, 4], dtype)
        x @ x, F.linear(x, x, x[0])
        return computes[-1], stand_in.products[-1][1]

    assert products("float32") == (FLOAT32, FLOAT32)
    monkeypatch.setattr(dygrad.backends.cuda.matmul, "allow_tf32", True)
    assert products("float32") == (TF32, TF32) and products("float16") == (FLOAT32, FLOAT32)


def test_float32_stays_float32():
    x, identity = dygrad.full([256, 256], 1 + 2**-20), dygrad.eye(256)
    assert (F.linear(x, identity, dygrad.zeros([256])) == x).all() and (x @ identity == x).all()


@cache
def headers():
    from cuda.pathfinder import find_nvidia_header_directory as find

    files = [("cublas", "cublasLt.h"), ("cublas", "cublas_api.h"), ("cudart", "library_types.h")]
    text = "".join(Path(find(library), name).read_text("utf-8") for library, name in files)
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.S)


def test_the_constants_are_those_of_the_headers(emulator, cublas_lt):
    from dygrad.kernels.cuda.libraries import calls

    declared = {name: int(value) for name, value in re.findall(r"(\w+) *= *(\d+)\s*[,}]", headers())}
    ours = {
        f"CUBLASLT_{n}": v for n, v in vars(cublas_lt).items() if re.match("EPILOGUE|MATMUL|REDUCTION", n)
    }
    ours |= {f"CUBLAS_STATUS_{name}": value for value, name in cublas_lt.STATUSES.items()}
    ours |= {f"CUBLAS_{name}": value for name, value in vars(calls).items() if name.startswith("COMPUTE_")}
    kinds = {"float16": "16F", "bfloat16": "16BF", "float32": "32F", "float64": "64F"}
    ours |= {f"CUDA_R_{kinds[name]}": value for name, value in calls.DATA_TYPES.items()}
    assert len(ours) == 28 and ours == {name: declared[name] for name in ours}


def c_type(declaration):
    if re.search(r"[*\[]|(Handle|Desc|Layout|Preference|Stream)_t", declaration):
        return ctypes.c_void_p
    name = declaration.split()[-2]
    is_enum = re.search(rf"typedef enum[^;]*\b{name};|typedef enum {name}\b", headers())
    return (
        ctypes.c_int
        if is_enum
        else getattr(ctypes, f"c_{name if name == 'size_t' else name.removesuffix('_t')}")
    )


def test_the_signatures_are_those_of_the_header(emulator, cublas_lt):
    for name, types in cublas_lt.SIGNATURES.items():
        (parameters,) = re.findall(rf"cublasStatus_t CUBLASWINAPI\s+cublasLt{name}\((.*?)\)", headers(), re.S)
        assert list(map(c_type, parameters.split(","))) == types, name
    assert re.search(r"struct {\s*uint64_t data\[8\];\s*} cublasLtMatmulAlgo_t", headers())
    (members,) = re.findall(r"{([^{]*)} cublasLtMatmulHeuristicResult_t", headers())
    declared = "cublasLtMatmulAlgo_t algo; size_t workspaceSize; cublasStatus_t state; float wavesCount;"
    assert " ".join(members.split()) == f"{declared} int reserved[4];"
    assert ctypes.sizeof(cublas_lt.HeuristicResult) == 96 and cublas_lt.HeuristicResult.state.offset == 72


def test_the_real_library_takes_the_descriptors(cupy_runtime, cublas_lt, monkeypatch):
    """It checks each attribute's number and size, and needs no card for that."""
    monkeypatch.setattr(cublas_lt, "card", cupy_runtime)
    monkeypatch.setattr(cublas_lt, "_functions", cache(cublas_lt._functions.__wrapped__))
    problem = cublas_lt.Problem("bfloat16", (3, 4, 5), (False, 8), (True, 6), BGRADA, (16, 2, 16, 4))
    product, a, b, out, preference = cublas_lt.describe(problem, FLOAT32)

    def read(descriptor, attribute, kind):
        value, size = kind(), ctypes.c_size_t()
        get = getattr(cupy_runtime.load_library("cublasLt"), f"cublasLt{descriptor.kind}GetAttribute")
        get.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]
        assert not get(
            descriptor.address, attribute, ctypes.byref(value), ctypes.sizeof(value), ctypes.byref(size)
        )
        return value.value

    assert [read(product, attribute, ctypes.c_int) for attribute in (0, 3, 4, 7)] == [FLOAT32, 0, 1, BGRADA]
    sizes = [[read(each, attribute, ctypes.c_int64) for attribute in (2, 3, 4)] for each in (a, b, out)]
    assert sizes == [[3, 5, 8], [4, 5, 6], [3, 4, 3]] and read(preference, 6, ctypes.c_int) == 2
    with pytest.raises(dygrad.errors.ExternalError, match="INVALID_VALUE"):
        product.set(cublas_lt.MATMUL_DESC_EPILOGUE, "q", BIAS)
