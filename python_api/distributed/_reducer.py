"""Averages a model's gradients while backward runs.

Ranks may finish their gradients in different orders, or not at all, or as rows. So backward only starts
buckets, in the order of a plan that all ranks share, and on a lane of its own, which keeps them apart from
the model's own collectives. It waits for nothing until its end. There the ranks meet and tell each other
what they have, and whatever the buckets did not cover is averaged then. The next plan holds the
gradients that were dense on every rank, in the order in which the first rank finished them.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from dygrad.autograd._engine import get_gradient, register_final_hook, register_hook, register_reduce_hook
from dygrad.distributed import _buckets, _drift, _messages
from dygrad.distributed._buckets import DENSE, NEW, ON_CARD, ROWS, TRAINABLE, UNSENT, Bucket, Census
from dygrad.distributed._groups import Group, resolve
from dygrad.distributed._host import Array
from dygrad.distributed._lanes import Lane, Task
from dygrad.eager.hooks.final import is_pending
from dygrad.eager.hooks.handle import HookHandle
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.state import in_backward
from dygrad.kernels.core.tensor import Tensor

OP = "DataParallel"
_WAIT = "DataParallel's backward"
_reducers: weakref.WeakSet[Reducer] = weakref.WeakSet()


class _Pass:
    """One backward pass."""

    def __init__(self, end: HookHandle, plan: Sequence[Bucket]) -> None:
        self.end = end
        self.reached_outputs = self.reached_local_outputs = False
        self.order: dict[int, None] = {}
        self.missing = [len(bucket.indices) for bucket in plan]
        self.started: list[tuple[Task, Tensor]] = []
        self.sent: set[int] = set()  # those whose present gradient is in a started bucket


class Reducer:
    def __init__(
        self, wrapper: Any, named: Sequence[tuple[str, Tensor]], group: Group, limits: tuple[int, int]
    ) -> None:
        self._wrapper = weakref.ref(wrapper)
        self.names, self.parameters = [name for name, _ in named], [tensor for _, tensor in named]
        self.group, self.limits = group, limits
        self.allows_unused = False
        self._lane: Lane | None = None
        self._plan: list[Bucket] = []
        self._bucket_of: dict[int, int] = {}
        self._census: Census | None = None
        self._heard = b""
        self._pass: _Pass | None = None
        self._new: set[int] = set()  # those that got a gradient since the last average
        self._is_due = False  # whether a forward pass waits for its average
        self._reminder: HookHandle | None = None
        self._was_used = np.zeros(len(named), bool)
        self._abandoned = 0  # passes that raised since the ranks last met
        self._meetings = 0
        weakref.finalize(self, _remove, [*filter(None, map(self._hook, range(len(named))))])
        # Wrappers may share parameters. The one that ran last answers for those, in a backward that
        # reaches the outputs of neither.
        self._ids, self._ceded = {*map(id, self.parameters)}, set[int]()
        self._sharers = weakref.WeakSet(other for other in _reducers if other._ids & self._ids)
        for other in self._sharers:
            other._sharers.add(self)
        _reducers.add(self)
        self._claim()

    def _hook(self, index: int) -> HookHandle | None:
        parameter = self.parameters[index]
        if not (parameter.dtype.is_floating_point or parameter.dtype.is_complex):
            return None
        # A frozen parameter takes no hook, and may thaw at any time.
        is_frozen, parameter.stop_gradient = parameter.stop_gradient, False
        try:
            hook = partial(_call_weakly, weakref.WeakMethod(self._on_gradient), index)
            return register_reduce_hook(parameter, hook)
        finally:
            parameter.stop_gradient = is_frozen

    def _claim(self) -> None:
        self._ceded.clear()
        for other in self._sharers:
            other._ceded |= self._ids

    def expect(self, outputs: Iterable[Tensor], is_local: bool) -> None:
        """After a forward pass, which is local under no_sync."""
        self._claim()
        # The outputs may see a second backward, or their first after those of a later forward.
        for output in outputs:
            if not (output.is_leaf or output.stop_gradient):
                register_hook(output, self._on_local_output if is_local else self._on_output)
        if in_backward():  # The forward pass is being recomputed.
            return
        self._set_due(not is_local)
        if not is_local:
            # A rank whose loss reaches no parameter must still take part.
            self._reminder = register_final_hook(self._on_reminder)

    def _set_due(self, is_due: bool) -> None:
        if self._reminder is not None:
            self._reminder.remove()
        self._is_due, self._reminder = is_due, None

    def _current(self) -> _Pass:
        old = self._pass
        if old is not None and is_pending(old.end):
            return old
        if old is not None and old.started:
            self._abandon(old)
        self._pass = _Pass(register_final_hook(self._on_end), self._plan)
        return self._pass

    def _on_output(self, gradient: Tensor) -> None:
        self._current().reached_outputs = True

    def _on_local_output(self, gradient: Tensor) -> None:
        self._current().reached_local_outputs = True

    def _on_gradient(self, index: int) -> None:
        current = self._current()
        self._new.add(index)
        if index in current.order:  # A nested backward has added to it again.
            current.sent.discard(index)
            return
        current.order[index] = None
        if index in self._bucket_of:
            current.missing[self._bucket_of[index]] -= 1
        if self._is_due or current.reached_outputs:
            ready = len(current.started)
            while ready < len(self._plan) and not current.missing[ready]:
                ready += 1
            self._start_up_to(current, ready)
            if current.started:
                self.group._lane.hub.poll()

    def _start_up_to(self, current: _Pass, count: int) -> None:
        for bucket in self._plan[len(current.started) : count]:
            gradients: list[Tensor | None] = []
            for index, start, end in zip(bucket.indices, bucket.offsets, bucket.offsets[1:]):
                gradient = get_gradient(self.parameters[index])
                fits = isinstance(gradient, Tensor) and gradient.dtype is bucket.dtype
                fits = fits and gradient._numel == end - start
                gradients.append(gradient if fits else None)
                if fits or gradient is None:
                    current.sent.add(index)
            assert self._lane is not None
            current.started.append(_buckets.start_bucket(self._lane, _WAIT, bucket, gradients))

    def _on_reminder(self) -> None:
        current = self._current()
        current.end.remove()
        self._pass = None
        self._average(current)

    def _on_end(self) -> None:
        current, self._pass = self._pass, None
        if current is not None and current.order and self._must_average(current):
            self._average(current)

    def _must_average(self, current: _Pass) -> bool:
        if self._is_due or current.reached_outputs:
            return True
        # The pass began elsewhere: at a loss that forward left behind, or at another method of the layer.
        wrapper = self._wrapper()
        if wrapper is None or wrapper._reducer is not self:
            return False
        is_own = any(id(self.parameters[index]) not in self._ceded for index in current.order)
        return is_own and wrapper.grad_need_sync and not current.reached_local_outputs

    def _average(self, current: _Pass) -> None:
        plan, watched = self._plan, self._watched()
        census, samples = self._meet(current, _drift.sample([self.parameters[index] for index in watched]))
        rest = {index for index, state in enumerate(census.any) if state & NEW and state & (DENSE | ROWS)}
        for bucket, (_, flat) in zip(plan, current.started):
            good = {
                index
                for index, start, end in zip(bucket.indices, bucket.offsets, bucket.offsets[1:])
                if census.any[index] & (NEW | DENSE | ROWS | UNSENT) == NEW | DENSE
                and (census.dtype(index), census.size(index)) == (bucket.dtype, end - start)
            }
            _buckets.deliver(bucket, flat, self.parameters, good)
            rest -= good
        if rest:
            _buckets.average(self.group, _WAIT, self.parameters, sorted(rest), census, self.limits[0])
        if any(state & NEW for state in census.any):
            must_use_all = self._is_due and not self.allows_unused
            self._new.clear()
            self._set_due(False)
            # Those without a gradient, such as running statistics, may be each rank's own.
            names = [self.names[index] if census.any[index] & NEW else None for index in watched]
            _drift.refuse(samples, names, self.group.ranks, OP)
            if must_use_all:
                self._refuse_unused(census)

    def _watched(self) -> Sequence[int]:
        """The parameters whose values the ranks compare: at first all, and then one in turn."""
        used: list[int] = np.flatnonzero(self._was_used).tolist()
        return [used[self._meetings % len(used)]] if used else range(len(self.parameters))

    def _meet(self, current: _Pass, sample: Array) -> tuple[Census, list[Array]]:
        """Hear what the other ranks have, and finish the buckets that any has started."""
        lane, count = resolve(self.group, OP)._lane, len(self.parameters)
        covered = {index for bucket in self._plan[: len(current.started)] for index in bucket.indices}
        unsent = covered - current.sent
        states = [
            _buckets.state_of(parameter, index in self._new, self.group) | UNSENT * (index in unsent)
            for index, parameter in enumerate(self.parameters)
        ]
        order = [*current.order, *[-1] * (count - len(current.order))]
        details = f"of {count} parameters" + (f" on lane {self._lane.tag}" if self._lane else "")
        progress = self._abandoned * (len(self._plan) + 1) + len(current.started)
        try:
            steps = _messages.meet_and_gather(
                lane, _WAIT, details, np.concatenate([np.array(states + order, np.int64), sample]), progress
            )
            progresses, parts = lane.run(_WAIT, steps)
        except BaseException:
            self._pass = current  # It counts as one that raised.
            raise
        self._lane = self._lane or lane.beside(next(self.group._tags))
        self._catch_up(current, progresses)
        self._meetings += 1
        parts, samples = [part[: 2 * count] for part in parts], [part[2 * count :] for part in parts]
        heard = b"".join(part.data for part in parts)
        if self._census is None or heard != self._heard:
            self._census = Census([part[:count] for part in parts], self.names, OP)
            self._heard = heard
            self._learn(self._census, parts[0][count:].tolist())
        return self._census, samples

    def _catch_up(self, current: _Pass, progresses: list[int]) -> None:
        abandoned, started = divmod(max(progresses), len(self._plan) + 1)
        while self._abandoned < abandoned:
            self._abandon(current)
        self._start_up_to(current, started)
        assert self._lane is not None
        if self._lane.queue:
            self._lane.queue[-1].wait()
        if min(progresses) // (len(self._plan) + 1) < abandoned:
            current.started = []  # They have met the buckets of another pass.
        self._abandoned = 0

    def _abandon(self, old: _Pass) -> None:
        """A pass may raise at another point on each rank. Running the whole plan keeps the lane even."""
        self._start_up_to(old, len(self._plan))
        self._abandoned, old.started = self._abandoned + 1, []

    def _learn(self, census: Census, order: list[int]) -> None:
        self._was_used |= (census.states & NEW).any(0)
        if any(state & NEW for state in census.any):
            steady = NEW | DENSE
            indices = [i for i in order if i >= 0 and census.all[i] & (steady | ON_CARD) == steady]
            self._plan = _buckets.in_buckets(indices, census, *self.limits)
            self._bucket_of = {i: number for number, bucket in enumerate(self._plan) for i in bucket.indices}

    def _refuse_unused(self, census: Census) -> None:
        """As in Paddle, a part of the model that is never used needs no flag."""
        unused = (census.states & (TRAINABLE | NEW) == TRAINABLE) & self._was_used
        if unused.any():
            position = int(unused.any(1).argmax())
            names = [self.names[index] for index in np.flatnonzero(unused[position])]
            listing = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
            raise PreconditionNotMetError(
                f"{OP}: on rank {self.group.get_global_rank(position)}, backward gave no gradient to "
                f"{listing}. If that is intended, pass find_unused_parameters=True, or set stop_gradient."
            )


def _call_weakly(method: Callable[[], Callable[[int], None] | None], index: int) -> None:
    """The parameters hold their hooks, and the reducer holds the parameters."""
    if (bound := method()) is not None:
        bound(index)


def _remove(handles: list[HookHandle]) -> None:
    for handle in handles:
        handle.remove()
