"""Like internals.py, for the helpers of Paddle's distributed package that a data-parallel script calls."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from dygrad.autograd import recompute as recompute
from dygrad.distributed import Group as Group, init_parallel_env, is_initialized
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.generator import GeneratorState, default_generator, parse_seed

logger = logging.getLogger("dygrad.distributed")
_get_default_group = _get_global_group = init_parallel_env
_is_parallel_ctx_initialized = is_initialized


class RNGStatesTracker:
    """Named streams of random numbers, beside the default one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.states_: dict[str, GeneratorState] = {}
        self.seeds_: set[int] = set()

    def add(self, name: str, seed: int) -> None:
        if name in self.states_ or seed in self.seeds_:
            raise InvalidArgumentError(
                f"RNGStatesTracker.add: the name {name!r} or the seed {seed} is taken."
            )
        self.states_[name] = GeneratorState(parse_seed(seed, "RNGStatesTracker.add"), 0)
        self.seeds_.add(seed)

    def get_states_tracker(self) -> dict[str, GeneratorState]:
        return dict(self.states_)

    def set_states_tracker(self, states: Mapping[str, GeneratorState]) -> None:
        self.states_ |= {self._known(name): state for name, state in states.items()}

    @contextmanager
    def rng_state(self, name: str = "model_parallel_rng") -> Iterator[None]:
        outer = default_generator.get_state()
        default_generator.set_state(self.states_[self._known(name)])
        try:
            yield
        finally:
            self.states_[name] = default_generator.get_state()
            default_generator.set_state(outer)

    def _known(self, name: str) -> str:
        if name not in self.states_:
            raise InvalidArgumentError(f"RNGStatesTracker: no state was added under the name {name!r}.")
        return name


@cache
def get_rng_state_tracker() -> RNGStatesTracker:
    return RNGStatesTracker()
