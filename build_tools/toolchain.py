"""Cython, the C compiler and the linker, with their flags."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from build_tools import dependencies, sources, step

PXD_DIR = sources.BUILD_DIR / "pxd"
INCLUDE_DIRS = (Path("kernels/core"), Path("kernels/cpu"), Path("eager"))
FORWARD = Path("build_tools/forward.c")
OLD_GLIBC = Path("build_tools/old_glibc.h")
LIBRARY_FILE = sources.LIBRARY_MODULE.rpartition(".")[2] + sysconfig.get_config_var("EXT_SUFFIX")

CYTHON_DIRECTIVES = "language_level=3,binding=True,auto_pickle=False,annotation_typing=False"
COMMON_FLAGS = ("-fPIC", "-g0", "-fvisibility=hidden", "-fno-strict-aliasing", "-pthread")
ELF_FLAGS = ("-fno-semantic-interposition", "-fno-plt")
# A stripped library needs no tables for a debugger to unwind its stack, and no padding between its sections.
STRIPPED_FLAGS = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-ffunction-sections")
STRIPPED_LINK_FLAGS = ("-s", "-Wl,--gc-sections", "-Wl,-z,noseparate-code")
# Heap types let users add methods to Tensor.
MODULE_FLAGS = ("-O2", "-fwrapv", "-DNDEBUG", "-DCYTHON_USE_TYPE_SPECS=1", "-DCYTHON_USE_FREELISTS=1")
# Without contraction, a value does not depend on which loop (vector body or tail) computed it.
KERNEL_FLAGS = ("-O3", "-std=gnu11", "-ffp-contract=off", "-fno-math-errno", "-Wall", "-Wextra")
# Few x86 processors lack AVX2, so their kernels are built for size. Most spell out their vectors, and lose
# little by that. The files named here leave their loops to the compiler.
SELDOM_RUN_FLAGS = ("-Os", "-Wno-uninitialized")
SELDOM_RUN_LOOP_FLAGS = ("-O2", "-ftree-vectorize")
PLAIN_LOOPS = ("map_simd.c", "pixels_simd.c", "scan_simd.c", "scatter_simd.c", "sort_simd.c", "warps_simd.c")

# These follow the flags above, in the build that `python -m build_tools.sanitize` makes.
SANITIZERS = "-fsanitize=address,undefined"
SANITIZER_FLAGS = (SANITIZERS, "-fno-sanitize-recover=all", "-fno-omit-frame-pointer", "-g1", "-DDG_SANITIZE")
SANITIZED_MODULE_FLAGS = ("-O0", "-UCYTHON_USE_FREELISTS", "-DCYTHON_USE_FREELISTS=0", "-DDG_SPARES=0")
SANITIZED_KERNEL_FLAGS = ("-O1", "-w")
CHECKED_MASKS = Path("build_tools/checked_masks.h")

# The levels of DG_ISA in kernels/cpu/runtime/kernel.h.
_AVX2 = ("-mavx2", "-mfma", "-mf16c")
_AVX512 = (*_AVX2, "-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw")
ISA_FLAGS = {
    "baseline": ("-DDG_ISA=0",),
    "avx2": ("-DDG_ISA=1", *_AVX2),
    "avx512": ("-DDG_ISA=2", *_AVX512),
}


class Toolchain:
    """Each method makes one file under build/ and returns its path. They may run on several threads."""

    def __init__(self) -> None:
        self._compiler = _find_compiler()
        target = self._ask_compiler("-dumpmachine").strip()
        options = [word for word in self._compiler if word.startswith("-")]
        banner = self._ask_compiler("--version")
        self._compiler_version = f"{banner} {options} {target}"
        self._cython_version = version("Cython")
        self._is_apple, self._is_glibc = "apple" in target, "linux" in target and "musl" not in target
        self._is_clang = "clang" in banner
        self._user_flags = _words("CPPFLAGS") + _words("CFLAGS")
        self._sanitized_isas = _words("DYGRAD_SANITIZE")
        self._is_debugged = any(flag.startswith("-g") and flag != "-g0" for flag in self._user_flags)
        folder = "sanitized-objects" if self._sanitized_isas else "objects"
        self._objects = sources.BUILD_DIR / f"{folder}-{target}-{sys.implementation.cache_tag}"
        self._kernel_objects = sources.BUILD_DIR / f"kernel-objects-{target}"  # the same for every Python
        self.isas = list(ISA_FLAGS) if target.startswith(("x86_64", "amd64")) else ["baseline"]

    def compile_module(self, source: Path, flags: Sequence[str] = ()) -> Path:
        """Compile the source of an extension module, in Cython or C."""
        c_file = self._cythonize(source) if source.suffix == ".pyx" else source
        headers = dict.fromkeys(sysconfig.get_path(name) for name in ("include", "platinclude"))
        flags = [*MODULE_FLAGS, *(f"-I{folder}" for folder in headers), *flags]
        if self._sanitized_isas:
            flags += [*SANITIZER_FLAGS, *SANITIZED_MODULE_FLAGS]
        output = self._objects / f"{source}.o"
        return self._compile(c_file, output, flags, (source.parent, *INCLUDE_DIRS), f" {sys.version}")

    def compile_cython_support(self) -> Path:
        output = sources.BUILD_DIR / "cython" / "libdygrad.c"
        arguments = ["generate-shared", output, "--exclude", "MemoryView,AutoPickle"]
        return self.compile_module(self._run_cython(output, arguments, sources.LIBRARY_MODULE, []))

    def compile_kernel(self, source: Path, isa: str) -> Path:
        folder, flags = self._kernel_objects, [*KERNEL_FLAGS, *ISA_FLAGS[isa]]
        if isa == "baseline" and len(self.isas) > 1 and sources.is_built_per_isa(source):
            flags += SELDOM_RUN_LOOP_FLAGS if source.name in PLAIN_LOOPS else SELDOM_RUN_FLAGS
        # An ISA that will not run under the sanitizers is linked as the normal build has it.
        if self._sanitized_isas and (isa in self._sanitized_isas or not sources.is_built_per_isa(source)):
            folder, flags = self._objects, [*flags, *SANITIZER_FLAGS, *SANITIZED_KERNEL_FLAGS]
            flags += [] if isa == "baseline" else ["-include", str(CHECKED_MASKS)]
        return self._compile(source, folder / f"{source}.{isa}.o", flags, INCLUDE_DIRS)

    def link(self, module: str, objects: Sequence[Path]) -> Path:
        flags = ["-bundle", "-undefined", "dynamic_lookup"] if self._is_apple else ["-shared"]
        return self._link(module, [*flags, *objects, "-lm"], objects)

    def link_library(self, objects: Sequence[Path]) -> Path:
        if self._is_apple:
            flags = ["-dynamiclib", "-undefined", "dynamic_lookup", "-install_name", f"@rpath/{LIBRARY_FILE}"]
        else:
            flags = ["-shared", f"-Wl,-soname,{LIBRARY_FILE}"]
        # Before glibc 2.34, threads are in a library of their own.
        threads = ["-Wl,--push-state,--no-as-needed,-l:libpthread.so.0,--pop-state"] * self._is_glibc
        return self._link(sources.LIBRARY_MODULE, [*flags, *objects, "-lm", *threads], objects)

    def link_forwarder(self, module: str, library: Path) -> Path:
        """The file that Python imports for a module whose code is in the library."""
        up = "/.." * (module.count(".") - sources.LIBRARY_MODULE.count("."))
        if self._is_apple:
            flags = ["-bundle", f"-Wl,-rpath,@loader_path{up}"]
        else:
            flags = ["-shared", "-fPIC", "-nostartfiles", "-Wl,-z,norelro", f"-Wl,-rpath,$ORIGIN{up}"]
        own_name, name_in_library = init_functions(module)
        names = [f"-DDG_INIT={own_name}", f"-DDG_INIT_IN_LIBRARY={name_in_library}"]
        return self._link(module, [*flags, *names, FORWARD, library], [FORWARD])

    def _link(self, module: str, arguments: Sequence[str | Path], inputs: Sequence[Path]) -> Path:
        output = self._objects / f"{module}.so"
        strip = [] if self._is_debugged else ["-Wl,-x"] if self._is_apple else [*STRIPPED_LINK_FLAGS]
        extra = [SANITIZERS] if self._sanitized_isas else strip
        flags = [*extra, "-pthread", *self._user_flags, *_words("LDFLAGS")]
        return step.make(
            output,
            [*flags, *arguments, "-o", output],
            inputs,
            tool=self._compiler,
            tool_version=self._compiler_version,
        )

    def sanitizer_libraries(self) -> list[str]:
        """What a process must preload to import sanitized modules. The runtime needs C++'s beside it."""
        machine = self._ask_compiler("-dumpmachine").partition("-")[0]
        names = [f"libclang_rt.asan-{machine}.so" if self._is_clang else "libasan.so", "libstdc++.so.6"]
        paths = [self._ask_compiler(f"-print-file-name={name}").strip() for name in names]
        if not os.path.isabs(paths[0]):
            raise step.BuildError(f"{self._compiler[0]} has no {names[0]}. Install its sanitizer runtime.")
        return paths

    def _cythonize(self, source: Path) -> Path:
        output = sources.BUILD_DIR / "cython" / source.with_suffix(".c")
        arguments = ["--shared", sources.LIBRARY_MODULE, "-I", PXD_DIR, source, "-o", output]
        return self._run_cython(
            output, arguments, sources.module_name(source), dependencies.of_cython(source)
        )

    def _run_cython(
        self, output: Path, arguments: Sequence[object], module: str, inputs: Sequence[Path]
    ) -> Path:
        return step.make(
            output,
            [*map(str, arguments), "-X", CYTHON_DIRECTIVES, "--module-name", module],
            inputs,
            tool=[sys.executable, "-m", "cython"],
            tool_version=self._cython_version,
            cache=os.environ.get("DYGRAD_CYTHON_CACHE"),
        )

    def _compile(
        self, source: Path, output: Path, flags: Sequence[str], include_dirs: Sequence[Path], python: str = ""
    ) -> Path:
        # With -iquote, a header of the project cannot shadow a system header of the same name.
        includes = [f"-iquote{folder}" for folder in include_dirs]
        common = COMMON_FLAGS if self._is_apple else COMMON_FLAGS + ELF_FLAGS
        if not (self._is_apple or self._is_debugged or SANITIZERS in flags):
            flags = [*flags, *STRIPPED_FLAGS]
        if self._is_glibc:
            flags = [*flags, "-include", str(OLD_GLIBC)]
        included_first = [path for path in (CHECKED_MASKS, OLD_GLIBC) if str(path) in flags]
        return step.make(
            output,
            [*common, *flags, *includes, *self._user_flags, "-c", source, "-o", output],
            dependencies.of_c(source, include_dirs) + included_first,
            tool=self._compiler,
            tool_version=self._compiler_version + python,
            cache=os.environ.get("DYGRAD_OBJECT_CACHE"),
        )

    def _ask_compiler(self, option: str) -> str:
        return subprocess.run([*self._compiler, option], capture_output=True, text=True, check=True).stdout


def init_functions(module: str) -> tuple[str, str]:
    """The function that Python calls to import a module, and its name in the library, which is unique."""
    return f"PyInit_{module.rpartition('.')[2]}", f"init_{module.replace('.', '_')}"


def _words(variable: str) -> list[str]:
    return shlex.split(os.environ.get(variable, ""))


def _find_compiler() -> list[str]:
    pythons_own = shlex.split(sysconfig.get_config_var("CC") or "cc")
    candidates = [_words("CC")] if _words("CC") else [pythons_own, ["cc"], ["gcc"], ["clang"]]
    for command in candidates:
        if shutil.which(command[0]):
            return command
    tried = ", ".join(dict.fromkeys(command[0] for command in candidates))
    raise step.BuildError(f"No C compiler was found (tried {tried}). Install GCC or Clang, or set CC.")
