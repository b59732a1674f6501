"""Typed errors. Each is a subclass of the built-in exception that a Python user would catch."""

import sys
from types import FrameType


class DygradError(Exception):
    """The base of every error that dygrad raises. Its text starts with the category."""

    category = "Error"

    def __str__(self) -> str:
        return f"({self.category}) {Exception.__str__(self)}"

    def attribute_to(self, op: str) -> None:
        """Name `op` in place of the op that it called, which the user never saw."""
        inner, colon, problem = Exception.__str__(self).partition(": ")
        if colon and inner.isidentifier():
            self.args = (f"{op}: {problem}",)


class InvalidArgumentError(DygradError, ValueError):
    """An argument has the wrong value or shape."""

    category = "InvalidArgument"


class InvalidTypeError(DygradError, TypeError):
    """An argument has the wrong Python type or dtype."""

    category = "InvalidType"


class OutOfRangeError(DygradError, IndexError):
    """An index lies outside its axis."""

    category = "OutOfRange"


class AxisError(OutOfRangeError, ValueError):
    """An axis does not exist. Scripts catch this as either IndexError or ValueError."""


class NotFoundError(DygradError, RuntimeError):
    """A kernel or a device does not exist."""

    category = "NotFound"


class UnimplementedError(DygradError, NotImplementedError):
    """The request is valid in Paddle, but dygrad does not support it."""

    category = "Unimplemented"


class PreconditionNotMetError(DygradError, RuntimeError):
    """The call is not possible in the present state, as with a graph that was released."""

    category = "PreconditionNotMet"


class NonFiniteError(PreconditionNotMetError):
    """FLAGS_check_nan_inf found a NaN or an infinity."""


class UnavailableError(DygradError, RuntimeError):
    """This build or this machine lacks the feature."""

    category = "Unavailable"


class ResourceExhaustedError(DygradError, MemoryError):
    """Memory cannot be allocated."""

    category = "ResourceExhausted"


class ExternalError(DygradError, RuntimeError):
    """A device's driver or one of its libraries failed."""

    category = "External"


class HostFallbackWarning(RuntimeWarning):
    """FLAGS_host_fallback ran an op on the host, because its device has no kernel for it."""


def users_frame() -> tuple[FrameType, int]:
    """For a message: the innermost frame that is not dygrad's own, and its `stacklevel` from the caller."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "dygrad":
        frame, level = frame.f_back, level + 1
    return frame, level
