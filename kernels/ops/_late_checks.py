"""The devices that check values without being waited for. checks.py has what most ops call."""

from collections.abc import Callable

from dygrad.kernels.core.tensor import Tensor

# By the kind of device: what checks a mask there, with a message and a type of error, and does not wait.
LATE_CHECKS: dict[str, Callable[[Tensor, str, type[Exception]], None]] = {}
