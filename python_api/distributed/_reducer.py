"""Averages a model's gradients while backward runs.

Ranks may finish their gradients in different orders, or not at all, or as rows. So during backward a rank
only starts buckets, in the order of a plan that all ranks share. They have their own channel, apart from the
model's collectives. At the end of backward the ranks exchange the state of each gradient, and average those
that no bucket covered. The next plan holds the gradients that were dense on every rank, in the order in which
the first rank finished them. Buckets on GPUs have their own NCCL communicator, and run on its stream.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from dygrad._mpi import messages
from dygrad._mpi.channels import Channel
from dygrad._mpi.host import Array
from dygrad.autograd._engine import get_gradient, register_final_hook, register_hook, register_reduce_hook
from dygrad.distributed import _buckets, _drift
from dygrad.distributed._buckets import DENSE, NEW, ROWS, TRAINABLE, UNSENT, Bucket, GradientStates, Started
from dygrad.distributed._groups import Group, resolve
from dygrad.distributed._nccl import NcclGroup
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
        self.started: list[Started] = []
        self.sent: set[int] = set()  # those whose present gradient is in a started bucket


class Reducer:
    def __init__(
        self, wrapper: Any, named: Sequence[tuple[str, Tensor]], group: Group, limits: tuple[int, int]
    ) -> None:
        self._wrapper = weakref.ref(wrapper)
        self.names, self.parameters = [name for name, _ in named], [tensor for _, tensor in named]
        self.group, self.limits = group, limits
        self.allows_unused = False
        self._channel: Channel | None = None
        self._nccl = NcclGroup(group._channel, True)
        self._plan: list[Bucket] = []
        self._bucket_of: dict[int, int] = {}
        self._states: GradientStates | None = None
        self._gathered = b""
        self._pass: _Pass | None = None
        self._new: set[int] = set()  # those that got a gradient since the last average
        self._is_due = False  # whether a forward pass waits for its average
        self._fallback_hook: HookHandle | None = None
        self._was_used = np.zeros(len(named), bool)
        self._abandoned = 0  # passes that raised since the last handshake
        self._stale: list[Started] = []  # their buckets, which a GPU may wait for only after the next
        self._handshakes = 0
        weakref.finalize(self, _remove, [*filter(None, map(self._hook, range(len(named))))])
        # Wrappers may share parameters. In a backward that reaches the outputs of neither, the one that
        # ran last averages those.
        self._ids, self._left_to_others = {*map(id, self.parameters)}, set[int]()
        self._sharers = weakref.WeakSet(other for other in _reducers if other._ids & self._ids)
        for other in self._sharers:
            other._sharers.add(self)
        _reducers.add(self)
        self._claim()

    def _hook(self, index: int) -> HookHandle | None:
        parameter = self.parameters[index]
        if not (parameter.dtype.is_floating_point or parameter.dtype.is_complex):
            return None
        # A frozen parameter takes no hook, and may be unfrozen at any time.
        is_frozen, parameter.stop_gradient = parameter.stop_gradient, False
        try:
            hook = partial(_call_weakly, weakref.WeakMethod(self._on_gradient), index)
            return register_reduce_hook(parameter, hook)
        finally:
            parameter.stop_gradient = is_frozen

    def _claim(self) -> None:
        self._left_to_others.clear()
        for other in self._sharers:
            other._left_to_others |= self._ids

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
            self._fallback_hook = register_final_hook(self._on_any_backward)

    def _set_due(self, is_due: bool) -> None:
        if self._fallback_hook is not None:
            self._fallback_hook.remove()
        self._is_due, self._fallback_hook = is_due, None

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
                self.group._channel.engine.poll()

    def _start_up_to(self, current: _Pass, count: int) -> None:
        for bucket in self._plan[len(current.started) : count]:
            gradients: list[Tensor | None] = []
            for index, start, end in bucket.spans():
                gradient = get_gradient(self.parameters[index])
                fits = isinstance(gradient, Tensor) and gradient.dtype is bucket.dtype
                fits = fits and gradient._numel == end - start
                gradients.append(gradient if fits else None)
                if fits or gradient is None:
                    current.sent.add(index)
            assert self._channel is not None
            current.started.append(_buckets.start_bucket(self._channel, self._nccl, _WAIT, bucket, gradients))

    def _on_any_backward(self) -> None:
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
        is_own = any(id(self.parameters[index]) not in self._left_to_others for index in current.order)
        return is_own and wrapper.grad_need_sync and not current.reached_local_outputs

    def _average(self, current: _Pass) -> None:
        plan, watched = self._plan, self._watched()
        # A rank that has started a bucket on its GPU may be held up until all have, as when it frees memory.
        if on_gpus := [bucket for bucket in plan if bucket.on_gpus]:
            self._start_up_to(current, len(plan))
        is_late = len(watched) == 1 and any(watched[0] in bucket.indices for bucket in on_gpus)
        states, samples = self._exchange_states(current, [] if is_late else watched)
        rest = {index for index, state in enumerate(states.any) if state & NEW and state & (DENSE | ROWS)}
        for bucket, started in zip(plan, current.started):
            good = {
                index
                for index, start, end in bucket.spans()
                if states.any[index] & (NEW | DENSE | ROWS | UNSENT) == NEW | DENSE
                and (states.dtype(index), states.size(index)) == (bucket.dtype, end - start)
            }
            _buckets.finish_bucket(bucket, started, self.group.nranks, self.parameters, good)
            rest -= good
        if rest:
            _buckets.average(self.group, _WAIT, self.parameters, sorted(rest), states, self.limits[0])
        if any(state & NEW for state in states.any):
            must_use_all = self._is_due and not self.allows_unused
            self._new.clear()
            self._set_due(False)
            # Those without a gradient, such as running statistics, may be each rank's own.
            names = [self.names[index] if states.any[index] & NEW else None for index in watched]
            if not is_late:
                _drift.require_equal(samples, names, self.group.ranks, OP)
            elif names[0] is not None:
                _drift.require_equal_later(self.parameters[watched[0]], names[0], self._nccl, OP)
            if must_use_all:
                self._refuse_unused(states)

    def _watched(self) -> Sequence[int]:
        """The parameters whose values the ranks compare: at first all, and then one in turn."""
        used: list[int] = np.flatnonzero(self._was_used).tolist()
        return [used[self._handshakes % len(used)]] if used else range(len(self.parameters))

    def _exchange_states(self, current: _Pass, watched: Sequence[int]) -> tuple[GradientStates, list[Array]]:
        """Gather all ranks' states and samples, and finish the buckets that any has started."""
        channel, count = resolve(self.group, OP)._channel, len(self.parameters)
        covered = {index for bucket in self._plan[: len(current.started)] for index in bucket.indices}
        unsent = covered - current.sent
        own = [
            _buckets.state_of(parameter, index in self._new, self.group) | UNSENT * (index in unsent)
            for index, parameter in enumerate(self.parameters)
        ]
        order = [*current.order, *[-1] * (count - len(current.order))]
        details = f"of {count} parameters" + (f" on channel {self._channel.tag}" if self._channel else "")
        progress = self._abandoned * (len(self._plan) + 1) + len(current.started)
        sample = _drift.sample([self.parameters[index] for index in watched])
        message = np.concatenate([np.array(own + order, np.int64), sample])
        try:
            progresses, parts = messages.gather_now(channel, _WAIT, details, message, progress)
        except BaseException:
            self._pass = current  # It counts as one that raised.
            raise
        self._channel = self._channel or channel.with_tag(next(self.group._tags))
        self._catch_up(current, progresses)
        self._handshakes += 1
        parts, samples = [part[: 2 * count] for part in parts], [part[2 * count :] for part in parts]
        gathered = b"".join(part.data for part in parts)
        if self._states is None or gathered != self._gathered:
            self._states = GradientStates([part[:count] for part in parts], self.names, OP)
            self._gathered = gathered
            self._update_plan(self._states, parts[0][count:].tolist())
        return self._states, samples

    def _catch_up(self, current: _Pass, progresses: list[int]) -> None:
        abandoned, started = divmod(max(progresses), len(self._plan) + 1)
        while self._abandoned < abandoned:
            self._abandon(current)
        self._start_up_to(current, started)
        assert self._channel is not None
        if self._channel.queue:
            self._channel.queue[-1].wait()
        if min(progresses) // (len(self._plan) + 1) < abandoned:
            current.started = []  # On some rank these were summed with the buckets of another pass.
        self._abandoned, self._stale = 0, []

    def _abandon(self, old: _Pass) -> None:
        """A pass may raise at a different point on each rank. Running the whole plan keeps them in step."""
        self._start_up_to(old, len(self._plan))
        self._stale += old.started
        self._abandoned, old.started = self._abandoned + 1, []

    def _update_plan(self, states: GradientStates, order: list[int]) -> None:
        self._was_used |= (states.by_rank & NEW).any(0)
        if any(state & NEW for state in states.any):
            steady = NEW | DENSE
            indices = [i for i in order if i >= 0 and states.all[i] & steady == steady]
            channel = self.group._channel
            has_nccl = all(
                _buckets.connect(nccl, channel, _WAIT, self.parameters, states)
                for nccl in (self.group._nccl, self._nccl)
            )
            self._plan = _buckets.in_buckets(indices, states, *self.limits, has_nccl)
            self._bucket_of = {i: number for number, bucket in enumerate(self._plan) for i in bucket.indices}

    def _refuse_unused(self, states: GradientStates) -> None:
        """As in Paddle, a part of the model that is never used needs no flag."""
        unused = (states.by_rank & (TRAINABLE | NEW) == TRAINABLE) & self._was_used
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
