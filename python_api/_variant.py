"""The build variant, and the errors for what an inference-only build leaves out."""

from dygrad.kernels.core.errors import UnavailableError
from dygrad.kernels.variant import INFERENCE_ONLY

__all__ = ["ABSENT_PACKAGES", "INFERENCE_ONLY", "absent_attribute", "absent_module", "unavailable"]

_TRAINING_PACKAGES = ("dygrad.eager", "dygrad.func", "dygrad.optimizer", "dygrad.testing")
ABSENT_PACKAGES = _TRAINING_PACKAGES if INFERENCE_ONLY else ()


class _UnavailableImportError(UnavailableError, ImportError):
    """Lets `except ImportError` guard the import of a training package."""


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
