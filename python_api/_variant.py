"""The build variant, and the errors for what an inference-only build leaves out."""

import sys

from dygrad._missing import missing_name
from dygrad.kernels.core.errors import UnavailableError
from dygrad.kernels.variant import INFERENCE_ONLY

__all__ = ["ABSENT_PACKAGES", "INFERENCE_ONLY", "missing_attribute", "unavailable"]

ABSENT_PACKAGES = ("dygrad.eager", "dygrad.optimizer", "dygrad.testing") if INFERENCE_ONLY else ()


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


def missing_attribute(name: str) -> AttributeError:
    """The error for `dygrad.<name>` where there is no such attribute."""
    if f"dygrad.{name}" in ABSENT_PACKAGES:
        return _UnavailableAttributeError(_explain(f"dygrad.{name}"))
    return missing_name("dygrad", name)


class _TrainingPackageGuard:
    """An import finder that refuses the training packages, whose source an editable install still sees."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in ABSENT_PACKAGES:
            raise _UnavailableImportError(_explain(name))


if INFERENCE_ONLY:
    sys.meta_path.insert(0, _TrainingPackageGuard)
