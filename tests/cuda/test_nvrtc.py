"""Every kernel compiles for real cards. The emulator checks each launch against a signature; here that
signature is checked against NVRTC's."""

import re

import pytest

from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import ALL
from dygrad.kernels.core.layout import MAX_RANK
from dygrad.kernels.cuda import catalogue
from dygrad.kernels.cuda.catalogue import KERNELS, program
from dygrad.kernels.dispatch.op import OPS
from tests.cuda import chains

SHARDS = 12
NO_SPILLS = ["-Xptxas=--warn-on-spills", "-Xptxas=--warning-as-error"]
FLOAT_ATOMIC = re.compile(r"\b(atom|red)\.\S*f(16|32|64)")
OF_FEW_VALUES = ("channel_moments", "mark_counted", "total_loss")  # one for each part, or each line


def vector_load(kernel):
    """A load of four of the kernel's elements, or of 16 bytes."""
    element = re.search(r"([\w ]+)>", kernel.name)[1].strip()
    size = next(dtype.itemsize for dtype in ALL if catalogue.C_TYPES[dtype.name] == element)
    shapes = {1: r"v4\.\w8", 2: r"v4\.\w16|v2\.\w32", 4: r"v4\.\w32", 8: r"v2\.\w64|v4\.\w32"}
    return re.compile(rf"\bld\.(global\.)?(nc\.)?({shapes[size]})\b")


def compiled_entries(cupy_runtime, kernels, architecture):
    """Each kernel's PTX."""
    options = cupy_runtime.compile_options(architecture) + NO_SPILLS
    compiled = cupy_runtime.compile_kernels(program(kernels), [kernel.name for kernel in kernels], options)
    assert compiled.binary.startswith(b"\x7fELF")
    entries = {text.partition("(")[0]: text for text in compiled.ptx.decode().split(".entry ")[1:]}
    return [entries[symbol] for symbol in compiled.symbols]


def parameters(entry, emulator):
    scalars = {"u64": emulator.INTEGER_OR_POINTER, "f64": emulator.DOUBLE}
    declared = entry[: entry.index(")")].split(".param ")[1:]
    assert not any(re.match(r"\.align (16|32|64)", text) for text in declared)  # A launch adds no padding.
    sizes = [re.search(r"\[(\d+)\]", text) for text in declared]
    return [int(size[1]) if size else scalars[text[1:4]] for text, size in zip(declared, sizes)]


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("shard", range(SHARDS))
def test_every_kernel_compiles_with_the_signature_that_launches_are_held_to(
    cupy_runtime, emulator, shard, architecture
):
    size = -(-len(KERNELS) // SHARDS)
    kernels = sorted(KERNELS.values(), key=lambda kernel: kernel.file)[shard * size : (shard + 1) * size]
    for kernel, entry in zip(kernels, compiled_entries(cupy_runtime, kernels, architecture), strict=True):
        assert parameters(entry, emulator) == emulator.exported(kernel)[2], kernel
        assert kernel.name.startswith("add_atomically") or not FLOAT_ATOMIC.search(entry), kernel
        if kernel.file.startswith(("norm/", "reduce/reduction")) and not kernel.name.startswith(
            OF_FEW_VALUES
        ):
            assert vector_load(kernel).search(entry) and ".local" not in entry, kernel


def test_the_instructions_are_the_intended_ones(cupy_runtime):
    names = [
        "map<op_multiply_add_float32, float, Input<1, float>, Input<2, float>, Input<3, float>>",
        "reduce<Sum, float>",
        "update<Adam, Float16>",
        "add_atomically<float>",
    ]
    mapping, total, adam, atomic = compiled_entries(cupy_runtime, [KERNELS[name] for name in names], "sm_80")
    assert re.search(r"ld\.(global\.)?v4\.", mapping) and re.search(r"st\.(global\.)?v4\.", mapping)
    assert "mul.rn.f32" in mapping and "fma" not in mapping and ".ftz" not in mapping
    assert "shfl.sync.bfly" in total and "bar.sync" in total
    assert "cvt.rn.f16.f32" in adam and ".v4." in adam
    assert FLOAT_ATOMIC.search(atomic)
    # A structure that is copied out of the arguments would make every thread write it to memory.
    assert not any(".local" in entry for entry in (mapping, total, adam, atomic))


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_chains_compile_with_the_signature_that_launches_are_held_to(
    cupy_runtime, emulator, launched, architecture
):
    for formula, _ in chains.FORMULAS.values():
        chains.outcome(formula, True, launched)
        kernels = [kernel for kernel in dict.fromkeys(launched) if kernel.name not in KERNELS]
        for kernel, entry in zip(kernels, compiled_entries(cupy_runtime, kernels, architecture), strict=True):
            assert parameters(entry, emulator) == emulator.exported(kernel)[2], kernel
            if formula is chains.gate:
                assert re.search(r"ld\.(global\.)?v4\.", entry) and re.search(r"st\.(global\.)?v4\.", entry)
                assert "fma" not in entry and ".local" not in entry


def test_every_template_is_in_the_catalogue():
    sources = "".join(path.read_text() for path in catalogue.FOLDER.rglob("*.cu"))
    listed = {name.partition("<")[0] for name in KERNELS}
    assert set(re.findall(r"__global__ void (\w+)", sources)) == {*listed, "run_chain"}


def test_a_layout_holds_every_rank():
    assert f"MAX_RANK = {MAX_RANK}," in (catalogue.FOLDER / "runtime/layout.cuh").read_text()


def test_every_primitive_and_every_elementwise_op_has_a_kernel_for_each_dtype():
    gpu = as_device("gpu")
    missing = [
        (name, dtype.name)
        for name, op in OPS.items()
        if op.needs_kernel and (op.composite is None or hasattr(op, "body"))
        for dtype in op.dtypes
        if not op.has_kernel(gpu, dtype) and not (dtype.is_complex and op.composite)
    ]
    assert missing == []
