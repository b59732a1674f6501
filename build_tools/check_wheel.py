"""Check a wheel of the full variant against the checkout: `python -m build_tools.check_wheel WHEEL`."""

import sys
import sysconfig
import zipfile

from build_tools import extensions, sources, stubs

MAX_UNPACKED_BYTES = 30_000_000


def expected_files() -> set[str]:
    patterns = ("*.py", "*.pyi", "py.typed", "*.cu", "*.cuh")
    copied = (path for pattern in patterns for path in sources.find(pattern))
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    compiled = {name.replace(".", "/") + suffix for name in extensions.modules(inference_only=False)}
    generated = {stubs.PACKAGE_STUB, stubs.METHODS_STUB}
    return compiled | generated | {sources.installed_path(path).as_posix() for path in copied}


def main(path: str) -> int:
    with zipfile.ZipFile(path) as wheel:
        size = sum(entry.file_size for entry in wheel.infolist())
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name and not name.endswith("/")}
    expected = expected_files()
    print(f"The wheel unpacks to {size / 1e6:.1f} MB; the limit is {MAX_UNPACKED_BYTES / 1e6:.0f} MB.")
    for name in sorted(shipped ^ expected):
        print("Missing:" if name in expected else "Unexpected:", name)
    return int(size > MAX_UNPACKED_BYTES or shipped != expected)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
