"""Check a wheel against the checkout: `python -m build_tools.check_wheel WHEEL [--inference-only]`."""

import argparse
import re
import sys
import sysconfig
import zipfile

from build_tools import extensions, sources, stubs

MAX_UNPACKED_MEGABYTES = {False: 12, True: 8}

# Names that autograd leaves in a binary, as symbols or strings: its classes and modules, and its kernels.
AUTOGRAD_NAMES = (
    rb"GradNode",
    rb"TensorWrapper",
    rb"AccumulationNode",
    rb"GradTensorHolder",
    rb"dygrad[._]\d*eager",
    rb"\0(?!no_|with_no_|requires_|set_|is_)[a-z0-9_]+_grad\0",
    rb"\0adamax\0",  # The linker stores "adam" as the end of "nadam".
)


def expected_files(inference_only: bool) -> set[str]:
    patterns = ("*.py", "*.pyi", "py.typed", "*.txt", "*.cu", "*.cuh")
    copied = (path for pattern in patterns for path in sources.find(pattern, inference_only))
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    compiled = {name.replace(".", "/") + suffix for name in extensions.modules(inference_only)}
    generated = {stubs.PACKAGE_STUB, stubs.METHODS_STUB, sources.COMPRESSED + ".gz"}
    installed = {sources.installed_path(path).as_posix() for path in copied}
    return compiled | generated | installed - {sources.COMPRESSED}


def autograd_faults(binaries: dict[str, bytes], inference_only: bool) -> list[str]:
    """The full variant must hold every name, which shows that the search can find it."""
    faults = []
    for pattern in AUTOGRAD_NAMES:
        found = {name: match[0] for name, data in binaries.items() if (match := re.search(pattern, data))}
        if inference_only:
            faults += [f"Autograd in {name}: {text!r}" for name, text in found.items()]
        elif not found:
            faults.append(f"No binary holds {pattern!r}")
    return faults


def main(path: str, inference_only: bool) -> int:
    with zipfile.ZipFile(path) as wheel:
        megabytes = sum(entry.file_size for entry in wheel.infolist()) / 1e6
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name and not name.endswith("/")}
        binaries = {name: wheel.read(name) for name in shipped if name.endswith(".so")}
    expected, limit = expected_files(inference_only), MAX_UNPACKED_MEGABYTES[inference_only]
    faults = [f"{'Missing' if name in expected else 'Unexpected'}: {name}" for name in shipped ^ expected]
    faults += autograd_faults(binaries, inference_only)
    print(f"The wheel unpacks to {megabytes:.2f} MB; the limit is {limit} MB.", *sorted(faults), sep="\n")
    return int(megabytes > limit or bool(faults))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--inference-only", action="store_true")
    sys.exit(main(**vars(parser.parse_args())))
