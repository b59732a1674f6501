"""Run a script with the emulator as its GPU: `python -m tests.cuda.emulator SCRIPT [ARGUMENT ...]`."""

import runpy
import sys

from tests.cuda.emulator import install

if len(sys.argv) < 2:
    sys.exit(__doc__)
install(build_all=True)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
