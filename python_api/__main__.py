"""`python -m dygrad` runs a Paddle script unchanged, converts or shows a model, or checks a device."""

import builtins
import os
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import NoReturn

from dygrad._paddle.alias import install_as_paddle
from dygrad._paddle.missing import ADVICE
from dygrad.kernels.core.errors import DygradError

__all__: list[str] = []

_USAGE = """\
usage: python -m dygrad run script.py [args]
       python -m dygrad convert model.onnx OUT [options]
       python -m dygrad inspect FILE
       python -m dygrad check-device NAME

run           runs the script as `python script.py [args]` would, except that `import paddle` gives dygrad
convert       writes an ONNX model as the program OUT.dygrad; `convert --help` lists the options
inspect       prints the inputs, outputs, ops and size of a saved program
check-device  runs the conformance suite on a device, and lists what is missing or wrong"""


def _main(arguments: list[str]) -> None:
    command = arguments[0] if arguments else ""
    options = arguments[1:2] if command in ("run", "inspect", "check-device") else [command]
    if options in (["-h"], ["--help"]):
        print(_USAGE)
    elif command == "convert":
        from dygrad.onnx._command import convert_command

        sys.exit(convert_command(arguments[1:]))
    elif command == "inspect" and len(arguments) == 2:
        _inspect(arguments[1])
    elif command == "check-device" and len(arguments) == 2:
        from dygrad.device._conformance import check_device

        sys.exit(check_device(arguments[1]))
    elif len(arguments) < 2 or command != "run":
        _refuse(_USAGE)
    else:
        _run(arguments[1:])


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def _inspect(path: str) -> None:
    from dygrad.jit._summary import summary

    try:
        print(summary(path))
    except (DygradError, OSError) as error:
        _refuse(str(error))


def _run(argv: list[str]) -> None:
    path = os.path.join(os.getcwd(), argv[0])
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        _refuse(f"python -m dygrad run: cannot open the script {path!r}: {error.strerror}")

    install_as_paddle()
    sys.argv = argv
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    # Unlike with runpy, the module stays in place after the script's last line, for threads and atexit.
    script = sys.modules["__main__"] = ModuleType("__main__")
    vars(script).update(
        __file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path), __builtins__=builtins
    )
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(script))
    except BaseException as error:
        if isinstance(error, ModuleNotFoundError) and str(error.name).startswith("paddle."):
            error.msg += f". {ADVICE}"
        if not isinstance(error, SystemExit):
            _report_from(error.__traceback__ and error.__traceback__.tb_next)
        raise  # the interpreter sets the exit status, and dies of SIGINT after Ctrl-C


def _report_from(first_frame: TracebackType | None) -> None:
    """Leave the launcher's frames out of the report of the exception that is on its way up."""
    report = sys.excepthook

    def report_trimmed(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
        sys.excepthook = report
        report(kind, error.with_traceback(first_frame), first_frame)

    sys.excepthook = report_trimmed


if __name__ == "__main__":
    _main(sys.argv[1:])
