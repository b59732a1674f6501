"""Launches the checks on values that ops/checks.py asks for."""

from dygrad.kernels.core.dtype import bool_
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import kernel
from dygrad.kernels.cuda.elementwise.elementwise import dense
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of
from dygrad.kernels.cuda.runtime.replay import Launcher
from dygrad.kernels.ops._late_checks import LATE_CHECKS

_REPORT_ANY = kernel("index/checks.cu", "report_any<bool>")


def _report_any(faults: Tensor, reporter: int) -> None:
    backend, faults, count = backend_of(faults), dense(faults), faults._numel
    backend.launch_checking(_REPORT_ANY, count, address(faults), count, backend.fault_address(), reporter)


_REPORT = Launcher(_report_any)


def _check_later(faults: Tensor, message: str, error: type[Exception]) -> None:
    _REPORT(faults if faults.dtype is bool_ else faults != 0, backend_of(faults).reporter((message, error)))


LATE_CHECKS[KIND] = _check_later
