"""The setuptools commands, which see to it that a build holds its own variant's files and no others."""

import gzip
import shutil
import sysconfig
from pathlib import Path
from typing import Any

from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

from build_tools import extensions, sources, step, stubs


def setup_arguments() -> dict[str, Any]:
    inference_only = sources.inference_only_requested()
    packages = [sources.module_name(path) for path in sources.find("__init__.py", inference_only)]
    modules = extensions.modules(inference_only)
    return {
        "packages": packages,
        "package_dir": {name: folder for name, folder in sources.PACKAGE_DIRS.items() if name in packages},
        "package_data": {"": ["*.pyi", "py.typed", "*.txt", "*.cu", "*.cuh"]},
        "include_package_data": False,  # it would ship whatever an earlier egg-info lists
        "ext_modules": [Extension(name, [source.as_posix()]) for name, source in modules.items()],
        "cmdclass": {"build_py": BuildPython, "build_ext": BuildExtensions},
    }


class BuildPython(build_py):
    def run(self) -> None:
        if not self.editable_mode:
            # A wheel takes all that lies in these folders, whichever build put it there.
            for stale in (Path(self.build_lib, "dygrad"), *sources.BUILD_DIR.glob("bdist.*/wheel/dygrad")):
                shutil.rmtree(stale, ignore_errors=True)
        super().run()
        if not self.editable_mode:
            stubs.write(Path(self.build_lib))
            if (table := Path(self.build_lib, sources.COMPRESSED)).exists():
                table.with_suffix(".txt.gz").write_bytes(gzip.compress(table.read_bytes(), mtime=0))
                table.unlink()

    def find_package_modules(self, package: str, package_dir: str) -> list[tuple[str, str, str]]:
        return [entry for entry in super().find_package_modules(package, package_dir) if _ships(entry[2])]

    def find_data_files(self, package: str, src_dir: str) -> list[str]:
        return [path for path in super().find_data_files(package, src_dir) if _ships(path)]


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        try:
            libraries = extensions.build(sources.inference_only_requested())
        except step.BuildError as error:
            raise SystemExit(f"error: {error}") from None
        for name, library in libraries.items():
            step.copy_atomically(library, Path(self.get_ext_fullpath(name)))

    def copy_extensions_to_source(self) -> None:
        current = {extension.name for extension in self.extensions}
        for library in sources.find("*" + sysconfig.get_config_var("EXT_SUFFIX")):
            if sources.module_name(library) not in current:
                library.unlink()
        super().copy_extensions_to_source()


def _ships(path: str) -> bool:
    return not (sources.inference_only_requested() and sources.is_training_only(Path(path)))
