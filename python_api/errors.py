"""The errors that dygrad raises. Each is also the built-in exception that one would expect."""

from dygrad._binding import lazy as _lazy
from dygrad.kernels.core.errors import (
    AxisError as AxisError,
    DygradError as DygradError,
    ExternalError as ExternalError,
    HostFallbackWarning as HostFallbackWarning,
    InvalidArgumentError as InvalidArgumentError,
    InvalidTypeError as InvalidTypeError,
    NonFiniteError as NonFiniteError,
    NotFoundError as NotFoundError,
    OutOfRangeError as OutOfRangeError,
    PreconditionNotMetError as PreconditionNotMetError,
    ResourceExhaustedError as ResourceExhaustedError,
    UnavailableError as UnavailableError,
    UnimplementedError as UnimplementedError,
)

_lazy.finish_module(__name__)
