"""Build all extension modules of a variant, in parallel."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path

from build_tools import sources
from build_tools.sources import LIBRARY_MODULE
from build_tools.toolchain import FORWARD, PXD_DIR, Toolchain, init_functions

NATIVE_MODULE = "dygrad.kernels.cpu.native"
VARIANT_MODULE = "dygrad.kernels.variant"


def modules(inference_only: bool) -> dict[str, Path]:
    """The name and main source of each extension module."""
    in_cython = sources.find("*.pyx", inference_only)
    in_c = [path for path in sources.find("*.c", inference_only) if path.is_relative_to("python_api")]
    found = {sources.module_name(path): path for path in (*in_cython, *in_c)}
    library = {LIBRARY_MODULE: FORWARD} if in_cython else {}
    return {**found, **library, VARIANT_MODULE: Path("build_tools/variant.c")}


def build(inference_only: bool) -> dict[str, Path]:
    """Bring every module up to date under build/, and return its shared library by name.

    The modules under kernels/ share one library, because each would repeat its tables of symbols.
    """
    sources.mirror(("*.pxd", "__init__.py"), PXD_DIR)
    toolchain = Toolchain()
    main_sources = modules(inference_only)
    forwarded = [name for name, source in main_sources.items() if source.is_relative_to("kernels")]

    jobs: list[tuple[str, Callable[[], Path]]] = []
    # The longest jobs go first, so that no core is left with one at the end.
    for name, source in sorted(main_sources.items(), key=lambda item: -item[1].stat().st_size):
        if name == LIBRARY_MODULE:
            jobs.append((name, toolchain.compile_cython_support))
        elif name in forwarded:
            renaming = "-D{}={}".format(*init_functions(name))
            jobs.append((LIBRARY_MODULE, partial(toolchain.compile_module, source, [renaming])))
        else:
            flags = [f"-DDG_INFERENCE_ONLY={int(inference_only)}"] if name == VARIANT_MODULE else []
            jobs.append((name, partial(toolchain.compile_module, source, flags)))
    if NATIVE_MODULE in main_sources:
        for source in _kernel_sources(inference_only):
            isas = toolchain.isas if sources.is_built_per_isa(source) else ["baseline"]
            jobs.extend((LIBRARY_MODULE, partial(toolchain.compile_kernel, source, isa)) for isa in isas)

    objects: dict[str, list[Path]] = {name: [] for name, _ in jobs}
    with ThreadPoolExecutor(_job_count()) as pool:
        for (name, _), compiled in zip(jobs, pool.map(lambda job: job[1](), jobs)):
            objects[name].append(compiled)
        built = {}
        if LIBRARY_MODULE in objects:
            library = built[LIBRARY_MODULE] = toolchain.link_library(objects.pop(LIBRARY_MODULE))
            built |= zip(forwarded, pool.map(partial(toolchain.link_forwarder, library=library), forwarded))
        return built | dict(zip(objects, pool.map(toolchain.link, objects, objects.values())))


def _kernel_sources(inference_only: bool) -> list[Path]:
    written = [path for path in sources.find("*.c", inference_only) if path.is_relative_to("kernels/cpu")]
    if not Path("build_tools/loops.py").exists():
        return written
    out_dir = sources.BUILD_DIR / "loops"
    out_dir.mkdir(parents=True, exist_ok=True)
    generated = import_module("build_tools.loops").generate(Path.cwd(), out_dir, inference_only)
    return [Path(os.path.relpath(path)) for path in generated if path.suffix == ".c"] + written


def _job_count() -> int:
    requested = os.environ.get("MAX_JOBS")
    if not requested:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not requested.isdecimal() or int(requested) < 1:
        raise SystemExit(f"MAX_JOBS must be a positive integer, but it is {requested!r}.")
    return int(requested)
