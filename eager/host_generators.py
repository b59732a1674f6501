"""The global random generators of Python and NumPy, whose states recompute saves at every call."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dygrad.eager.fingerprint import fields_of
from dygrad.kernels.core.nesting import leaves


class HostGenerator:
    """Copying a state out takes many microseconds, so the last copy serves while `mark()` stays the same.

    `mark` gives a value that changes with the state, or None if it cannot tell.
    """

    def __init__(
        self, get: Callable[[], Any], set: Callable[[Any], object], mark: Callable[[], object]
    ) -> None:
        self._get, self.set, self._mark = get, set, mark
        self._last: tuple[object, Any] = None, None

    def get(self) -> Any:
        mark, (last_mark, state) = self._mark(), self._last
        if mark is None or mark != last_mark:
            state = self._get()
            if self._mark() == mark:  # Another thread may have drawn meanwhile.
                self._last = mark, state
        return state

    def is_in(self, state: Any) -> bool:
        now = self.get()
        if now is not state and isinstance(state, dict):  # NumPy's, which holds arrays
            return all(map(np.array_equal, leaves(now), leaves(state)))
        return now is state or now == state


_PYTHON: Any = getattr(random.getstate, "__self__", None)
_NUMPY: Any = getattr(np.random.get_state, "__self__", None)


def _python_mark() -> object:
    return (fields_of(_PYTHON), vars(_PYTHON).get("gauss_next")) if type(_PYTHON) is random.Random else None


def _numpy_mark() -> object:
    bits = getattr(_NUMPY, "_bit_generator", None)
    return (fields_of(_NUMPY), fields_of(bits)) if type(bits) is np.random.MT19937 else None


HOST_GENERATORS = (
    HostGenerator(random.getstate, random.setstate, _python_mark),
    HostGenerator(partial(np.random.get_state, legacy=False), np.random.set_state, _numpy_mark),
)
