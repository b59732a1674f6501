"""What an optimizer works out once, and reuses until its Watch reports a change."""

from __future__ import annotations

from typing import Any

from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.optimizer._watch import StepCount, Watch


class ParameterState:
    """What the optimizer remembers about one parameter, from its first gradient on."""

    def __init__(self) -> None:
        self.moments: dict[str, Tensor] = {}
        self.master: Tensor | None = None
        self.steps = StepCount()


class Entry:
    """The settings that apply to one parameter. Those in `options` are shared by a whole kernel call."""

    def __init__(
        self, param: Tensor, options: tuple[Any, ...], slots: tuple[str, ...], has_master: bool
    ) -> None:
        self.param = param
        self.options = options
        self.slots = slots
        self.has_master = has_master
        self.state: ParameterState | None = None
        self.rate_scale = 1.0
        self.l1 = self.l2 = self.decay = 0.0
        self.lazy = False


def _empty_if_all(numbers: list[float], usual: float) -> tuple[float, ...]:
    return () if all(number == usual for number in numbers) else tuple(numbers)


class Batch:
    """The arguments of one kernel call, except the gradients and the learning rate."""

    def __init__(
        self,
        entries: list[Entry],
        states: list[ParameterState],
        positions: list[int],
        has_rows: bool,
        kernel: Op | None,
    ) -> None:
        self.positions = positions
        self.has_rows = has_rows  # then there is one parameter
        self.lazy = entries[0].lazy
        self.options = entries[0].options
        self.params = [entry.param for entry in entries]
        first = self.params[0]
        has_kernel = kernel is not None and kernel.has_kernel(first._device, first.dtype)
        # Whether the kernel is one call of C, which checks and allocates before it writes.
        self.is_native = has_kernel and first._device is CPU
        # Without a kernel, the composite makes temporaries for one parameter at a time.
        self.largest = None if has_kernel else max(self.params, key=lambda param: param._numel)
        self.masters = [state.master for state in states if state.master is not None]
        self.moments = {slot: [state.moments[slot] for state in states] for slot in states[0].moments}
        self.steps = [state.steps for state in states]
        self.rate_scales = _empty_if_all([entry.rate_scale for entry in entries], 1.0)
        self.l1 = _empty_if_all([entry.l1 for entry in entries], 0.0)
        self.l2 = _empty_if_all([entry.l2 for entry in entries], 0.0)
        self.decays = _empty_if_all([entry.decay for entry in entries], 0.0)

    def call(self, kernel: Op, grads: list[Tensor], rate: float, *own: object) -> None:
        """Call an optimizer's op. `own` are the arguments after those that all of them take."""
        kernel(self.params, grads, self.masters, rate, self.rate_scales, self.l1, self.l2, *own)


class Plan:
    def __init__(self) -> None:
        self.watch = Watch()
        self.entries: list[Entry] = []
        self.params: list[Tensor] = []
        self.group_of: dict[Tensor, dict[str, Any]] = {}
        self.clips: list[tuple[Any, range]] = []  # each with the positions of its group
        self.batches: dict[bytes, list[Batch]] = {}  # by the kinds of the gradients

    def clip(self, grads: list[Any]) -> list[Any]:
        params = self.params
        for clip, positions in self.clips:
            # A script's subclass may override any method.
            if "_clip" in vars(type(clip)) and type(clip).__module__.startswith("dygrad."):
                chosen = [
                    i for i in positions if grads[i] is not None and getattr(params[i], "need_clip", True)
                ]
                if chosen:
                    clip._clip_at(grads, chosen)
                continue
            pairs = [(params[i], grads[i]) for i in positions if grads[i] is not None]
            clipped = {id(param): grad for param, grad in clip(pairs)}
            for i in positions:
                grads[i] = clipped.get(id(params[i]))
        return grads


def separate_overlaps(params: list[Tensor], positions: list[int]) -> list[list[int]]:
    """Split the positions so that no part holds two parameters that may share memory.

    One kernel call writes its parameters from several threads.
    """
    spans = []
    for position in positions:
        param = params[position]
        reaches = [(size - 1) * stride for size, stride in zip(param._shape, param._strides, strict=True)]
        first = param._offset + sum(reach for reach in reaches if reach < 0)
        last = param._offset + sum(reach for reach in reaches if reach > 0)
        spans.append(((param._storage.serial, first), (param._storage.serial, last), position))
    runs: list[list[int]] = []  # in each, a span overlaps an earlier one
    end = (-1, 0)
    for start, stop, position in sorted(spans):
        if start > end:
            runs.append([])
        runs[-1].append(position)
        end = max(end, stop)
    parts: dict[int, list[int]] = {}
    for run in runs:
        for index, position in enumerate(sorted(run)):
            parts.setdefault(index, []).append(position)
    return [sorted(part) for part in parts.values()]
