"""The build variant, and the errors for what an inference-only build leaves out."""

import sys

from dygrad.kernels.core.errors import UnavailableError
from dygrad.kernels.variant import INFERENCE_ONLY

__all__ = ["ABSENT_PACKAGES", "INFERENCE_ONLY", "absent_attribute", "absent_module", "unavailable"]

_TRAINING_PACKAGES = ("dygrad.eager", "dygrad.func", "dygrad.optimizer", "dygrad.testing")
ABSENT_PACKAGES = _TRAINING_PACKAGES if INFERENCE_ONLY else ()


class _UnavailableImportError(UnavailableError, ImportError):
    """Lets `except ImportError` guard an import."""


# A free-threaded Python has turned the GIL on to import the module above, unless it was told not to.
if not getattr(sys, "_is_gil_enabled", lambda: True)():
    raise _UnavailableImportError("dygrad needs the GIL. Start Python without `-X gil=0` and PYTHON_GIL=0.")


class _UnavailableAttributeError(UnavailableError, AttributeError):
    """Lets `hasattr` answer False."""


def _explain(feature: str) -> str:
    return (
        f"{feature} is not available, because dygrad was built with DYGRAD_INFERENCE_ONLY=1, which leaves "
        "out autograd and the optimizers. To train, reinstall dygrad with that variable unset."
    )


def unavailable(feature: str) -> UnavailableError:
    """The error to raise when `feature` needs the full build."""
    return UnavailableError(_explain(feature))


def absent_attribute(package: str) -> AttributeError:
    return _UnavailableAttributeError(_explain(package))


def absent_module(package: str) -> ImportError:
    return _UnavailableImportError(_explain(package))
