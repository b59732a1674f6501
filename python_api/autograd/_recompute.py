"""Trading time for memory."""

from collections.abc import Callable
from typing import Any

from dygrad.autograd import _engine
from dygrad.kernels.core.errors import InvalidTypeError


def recompute(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `function`, keep none of the tensors it would save, and call it again when backward needs them.

    The second call sees the same random numbers, unless `preserve_rng_state=False`, and the same autocast
    state. `use_reentrant` is accepted, and both of its values give the same result.
    """
    if not callable(function):
        raise InvalidTypeError(f"recompute: function must be callable, but it is {type(function).__name__}.")
    kwargs.pop("use_reentrant", None)
    same_draws = bool(kwargs.pop("preserve_rng_state", True))
    return _engine.recompute(function, args, kwargs, same_draws)
