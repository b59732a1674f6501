"""Run mypy on the source alone: `python -m build_tools.typecheck [mypy options]`, from the root.

mypy cannot map three folders to one package, so it checks a copy that is laid out as installed.
"""

import os
import subprocess
import sys
from pathlib import Path

from build_tools import sources, stubs

_MIRROR = sources.BUILD_DIR / "typecheck"
_OTHER_FOLDERS = ("build_tools", "benchmarks", "examples", "plugins/opencl/dygrad_opencl")


def main() -> int:
    sources.mirror(("*.py", "*.pyi"), _MIRROR)
    stubs.write(_MIRROR)
    targets = [str(_MIRROR / "dygrad"), *(folder for folder in _OTHER_FOLDERS if Path(folder).is_dir())]
    result = subprocess.run(
        [sys.executable, "-m", "mypy", *sys.argv[1:], *targets],
        env={**os.environ, "MYPYPATH": str(_MIRROR)},
        stdout=subprocess.PIPE,
        text=True,
    )
    report = result.stdout
    for package, folder in sorted(sources.PACKAGE_DIRS.items(), reverse=True):
        report = report.replace(f"{_MIRROR.joinpath(*package.split('.'))}/", f"{folder}/")
    print(report, end="")
    return result.returncode


if __name__ == "__main__":
    sys.exit(main())
