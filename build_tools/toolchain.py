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

CYTHON_DIRECTIVES = "language_level=3,binding=True,auto_pickle=False,annotation_typing=False"
COMMON_FLAGS = ("-fPIC", "-g0", "-fvisibility=hidden", "-fno-strict-aliasing", "-pthread")
ELF_FLAGS = ("-fno-semantic-interposition", "-fno-plt")
# Heap types let users add methods to Tensor.
MODULE_FLAGS = ("-O2", "-fwrapv", "-DNDEBUG", "-DCYTHON_USE_TYPE_SPECS=1", "-DCYTHON_USE_FREELISTS=1")
# Without contraction, a value does not depend on which loop (vector body or tail) computed it.
KERNEL_FLAGS = ("-O3", "-std=gnu11", "-ffp-contract=off", "-fno-math-errno", "-Wall", "-Wextra")

# The levels of DG_ISA in kernels/cpu/kernel.h.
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
        self._compiler_version = f"{self._ask_compiler('--version')} {options} {target} {sys.version}"
        self._cython_version = version("Cython")
        self._is_apple = "apple" in target
        self._user_flags = _words("CPPFLAGS") + _words("CFLAGS")
        self._objects = sources.BUILD_DIR / f"objects-{target}-{sys.implementation.cache_tag}"
        self.isas = list(ISA_FLAGS) if target.startswith(("x86_64", "amd64")) else ["baseline"]

    def compile_module(self, source: Path, flags: Sequence[str] = ()) -> Path:
        """Compile the source of an extension module, in Cython or C."""
        c_file = self._cythonize(source) if source.suffix == ".pyx" else source
        headers = dict.fromkeys(sysconfig.get_path(name) for name in ("include", "platinclude"))
        flags = [*MODULE_FLAGS, *(f"-I{folder}" for folder in headers), *flags]
        return self._compile(c_file, f"{source}.o", flags, (source.parent, *INCLUDE_DIRS))

    def compile_kernel(self, source: Path, isa: str) -> Path:
        return self._compile(source, f"{source}.{isa}.o", [*KERNEL_FLAGS, *ISA_FLAGS[isa]], INCLUDE_DIRS)

    def link(self, module: str, objects: Sequence[Path]) -> Path:
        output = self._objects / f"{module}.so"
        kind = ["-bundle", "-undefined", "dynamic_lookup"] if self._is_apple else ["-shared"]
        debugging = any(flag.startswith("-g") and flag != "-g0" for flag in self._user_flags)
        strip = [] if debugging else ["-Wl,-x" if self._is_apple else "-s"]
        flags = [*kind, *strip, "-pthread", *self._user_flags, *_words("LDFLAGS")]
        return step.make(
            output,
            [*flags, *objects, "-lm", "-o", output],
            objects,
            tool=self._compiler,
            tool_version=self._compiler_version,
        )

    def _cythonize(self, source: Path) -> Path:
        output = sources.BUILD_DIR / "cython" / source.with_suffix(".c")
        name = sources.module_name(source)
        return step.make(
            output,
            ["-X", CYTHON_DIRECTIVES, "-I", PXD_DIR, "--module-name", name, source, "-o", output],
            dependencies.of_cython(source),
            tool=[sys.executable, "-m", "cython"],
            tool_version=self._cython_version,
            cache=os.environ.get("DYGRAD_CYTHON_CACHE"),
        )

    def _compile(self, source: Path, name: str, flags: Sequence[str], include_dirs: Sequence[Path]) -> Path:
        output = self._objects / name
        # With -iquote, a header of the project cannot shadow a system header of the same name.
        includes = [f"-iquote{folder}" for folder in include_dirs]
        common = COMMON_FLAGS if self._is_apple else COMMON_FLAGS + ELF_FLAGS
        return step.make(
            output,
            [*common, *flags, *includes, *self._user_flags, "-c", source, "-o", output],
            dependencies.of_c(source, include_dirs),
            tool=self._compiler,
            tool_version=self._compiler_version,
            cache=os.environ.get("DYGRAD_OBJECT_CACHE"),
        )

    def _ask_compiler(self, option: str) -> str:
        return subprocess.run([*self._compiler, option], capture_output=True, text=True, check=True).stdout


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
