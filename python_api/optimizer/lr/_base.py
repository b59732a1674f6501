"""The base class of the schedulers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.numbers import real
from dygrad._saved import require_state
from dygrad.kernels.core.errors import InvalidArgumentError, UnimplementedError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor


@api
class LRScheduler:
    """The base class of learning rates that depend on `last_epoch`, the number of calls to `step`.

    Unlike in PyTorch, a scheduler is given to the optimizer, as its `learning_rate`. Call its `step` after
    each epoch or each batch, as you choose. A subclass sets its attributes, then calls `super().__init__`,
    and defines `get_lr`.

    Args:
        learning_rate: The base rate, which is kept as `base_lr`.
        last_epoch: The epoch to resume after. -1 starts from epoch 0.
        verbose: Whether to print the rate at each step.

    Examples:
        >>> class Halving(dygrad.optimizer.lr.LRScheduler):
        ...     def get_lr(self):
        ...         return self.base_lr / 2**self.last_epoch
        >>> scheduler = Halving(1.0)
        >>> optimizer = dygrad.optimizer.SGD(scheduler, nn.Linear(1, 1).parameters())
        >>> scheduler.step()
        >>> optimizer.get_lr()
        0.5
    """

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        self.base_lr = self.last_lr = real(learning_rate, self._op, "learning_rate", 0.0)
        self.last_epoch: Any = parse_int(last_epoch, self._op, "last_epoch")
        if self.last_epoch < -1:
            raise InvalidArgumentError(f"{self._op}: last_epoch must be at least -1, but is {last_epoch}.")
        self.verbose = verbose
        self.step()

    @property
    def _op(self) -> str:
        return type(self).__name__

    def __call__(self) -> float:
        """The present rate."""
        return self.last_lr

    def get_lr(self) -> float:
        """The rate for `last_epoch`."""
        raise UnimplementedError(f"{self._op} does not define get_lr().")

    def step(self, epoch: float | None = None) -> None:
        """Move on by one epoch, or to `epoch`."""
        if epoch is not None:
            real(epoch, f"{self._op}.step", "epoch", 0.0)
            epoch = epoch.item() if hasattr(epoch, "item") else epoch
        previous = self.last_epoch
        self.last_epoch = previous + 1 if epoch is None else epoch
        try:
            self.last_lr = self.get_lr()
        except BaseException:
            self.last_epoch = previous
            raise
        self._report()

    def _report(self) -> None:
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {self._op} set learning rate to {self.last_lr}.")

    def state_keys(self) -> None:
        """Set `keys` to the names of the attributes that `state_dict` holds."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        """The epoch, the rate and any other state, as a dict."""
        self.state_keys()
        state = {key: getattr(self, key) for key in self.keys if hasattr(self, key)}
        return {key: float(value) if isinstance(value, Tensor) else value for key, value in state.items()}

    def _require_keys(self, state_dict: Mapping[str, Any], keys: list[str]) -> None:
        op = f"{self._op}.set_state_dict"
        require_state(state_dict, op)
        if missing := [key for key in keys if key not in state_dict]:
            raise InvalidArgumentError(f"{op}: the state has no {missing}. Nothing was loaded.")

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore what `state_dict` gave."""
        self.state_keys()
        self._require_keys(state_dict, self.keys)
        for key in self.keys:
            setattr(self, key, state_dict[key])

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The same as `set_state_dict`."""
        self.set_state_dict(state_dict)
