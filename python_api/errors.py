"""The errors that dygrad raises. Each is also the built-in exception that one would expect."""

from dygrad.kernels.core.errors import (
    AxisError,
    DygradError,
    HostFallbackWarning,
    InvalidArgumentError,
    InvalidTypeError,
    NonFiniteError,
    NotFoundError,
    OutOfRangeError,
    PreconditionNotMetError,
    ResourceExhaustedError,
    UnavailableError,
    UnimplementedError,
)

__all__ = [
    "AxisError",
    "DygradError",
    "HostFallbackWarning",
    "InvalidArgumentError",
    "InvalidTypeError",
    "NonFiniteError",
    "NotFoundError",
    "OutOfRangeError",
    "PreconditionNotMetError",
    "ResourceExhaustedError",
    "UnavailableError",
    "UnimplementedError",
]
