"""Checks on the values of a tensor, in a form that a saved program can repeat."""

from dygrad.kernels.core.dtype import ALL, bool_, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._late_checks import LATE_CHECKS
from dygrad.kernels.ops.copy import cast


def all_examples(x: Tensor) -> Tensor:
    """x in a form that can be read. Inside vmap, that has the batch axes in front."""
    return x._device.backend.all_examples(x) if x._device.level else x


def is_batched(x: Tensor) -> bool:
    return x._device.level > 0 and all_examples(x).ndim > x.ndim


def any_of(mask: Tensor) -> bool:
    """Inside vmap, whether any example has a true element."""
    return bool(reduction.sum(all_examples(mask), None, False))


def in_any_example(mask: Tensor) -> Tensor:
    """The same mask. Inside vmap, it is true wherever that of any example is, and can be read."""
    values = all_examples(mask)
    batch_axes = tuple(range(values.ndim - mask.ndim))
    return reduction.sum(values, batch_axes, False) > 0 if batch_axes else values


def greatest(counts: Tensor) -> int:
    """The largest element of any example, or 0 if that is more."""
    values = all_examples(counts)
    if not values._numel:
        return 0
    top = cast(reduction.max(values, None, False), int64)
    return parse_int(top * (top > 0), "greatest", "a count")  # a tracer keeps this as a size


def reads_are_slow(x: Tensor) -> bool:
    """Whether a read of x would wait for a queue of work, so that some more work is the lesser cost."""
    return x._device.real.kind in LATE_CHECKS


def checked(x: Tensor, faults: Tensor, message: str, error: type[Exception] = InvalidArgumentError) -> Tensor:
    """Returns x, or raises if one of `faults` is true.

    A GPU raises when it is next waited for, so the ops that follow must not hang on a bad value.
    """
    if (tracer := current_tracer()) is not None and tracer.holds_traced(faults):
        return vet(x, faults, message)
    if check_later := LATE_CHECKS.get(faults._device.real.kind):
        check_later(all_examples(faults), message, error)
    elif any_of(faults):
        raise error(message)
    return x


def _infer(x: Tensor, faults: Tensor, message: str) -> Spec:
    if faults.dtype is not bool_ or type(message) is not str:
        raise InvalidTypeError("vet: faults must be a bool tensor, and message a str.")
    return x._shape, x.dtype


vet = general("vet", "x, faults", "message", ALL, infer=_infer, composite=checked, precision=UNTOUCHED)
