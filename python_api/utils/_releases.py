"""Checks of the installation, and marks for functions that are going away."""

import re
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from dygrad._binding.api import api
from dygrad._variant import INFERENCE_ONLY
from dygrad.autograd import enable_grad, grad
from dygrad.kernels.core.errors import InvalidArgumentError, PreconditionNotMetError
from dygrad.tensor import to_tensor
from dygrad.version import full_version

F = TypeVar("F", bound=Callable[..., Any])


def _numbers(version: str) -> list[int]:
    return [*map(int, re.findall(r"\d+", version)), 0, 0, 0, 0][:4]


@api
def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless the release of Paddle that dygrad follows lies between the two, both included."""
    for version in (min_version, min_version if max_version is None else max_version):
        if not re.fullmatch(r"\d+(\.\d+){0,3}", version):
            raise InvalidArgumentError(f"require_version: a version looks like '2.6.1', not {version!r}.")
    if not _numbers(min_version) <= _numbers(full_version) <= _numbers(max_version or full_version):
        raise PreconditionNotMetError(
            f"require_version: the program needs Paddle from {min_version} to {max_version or 'the latest'}, "
            f"but dygrad follows {full_version}."
        )


@api
def deprecated(update_to: str = "", since: str = "", reason: str = "", level: int = 0) -> Callable[[F], F]:
    """A decorator that notes in the docstring that a function is going away.

    At level 1 a call also warns, from Paddle's release `since` on, and at level 2 it raises.
    """
    if level not in (0, 1, 2):
        raise InvalidArgumentError(f"deprecated: level must be 0, 1 or 2, but it is {level!r}.")
    is_due = _numbers(since) <= _numbers(full_version)

    def decorate(function: F) -> F:
        note = f"{function.__module__}.{function.__name__} is deprecated{since and ' since '}{since}."
        note = f"{note}{update_to and f' Use {update_to}.'} {reason}".strip()
        if function.__doc__:
            function.__doc__ = f"{note}\n\n{function.__doc__}"

        @wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if level == 2:
                raise PreconditionNotMetError(note)
            if is_due:
                warnings.warn(note, FutureWarning, stacklevel=2)
            return function(*args, **kwargs)

        return cast(F, wrapper) if level else function

    return decorate


@api
def run_check() -> None:
    """Compute a product and its gradient on the current device, and print that they are right, or raise."""
    x = to_tensor([[1.0, 2.0], [3.0, 4.0]], "float32", stop_gradient=INFERENCE_ONLY)
    with enable_grad():
        total = (x @ x).sum()
    if total.item() != 54 or not (INFERENCE_ONLY or grad([total], [x])[0].tolist() == [[7, 11], [9, 13]]):
        raise PreconditionNotMetError(f"run_check: dygrad computes wrong values on {x.device}.")
    print(f"dygrad is installed successfully, and works on {x.device}.")
