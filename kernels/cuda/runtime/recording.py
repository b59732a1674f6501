"""Makes the plans that replay.pyx runs.

Note: dry runs. A launcher is run twice without any effect, on tensors of a stand-in device whose back end is
a Recorder. Each run has its own random addresses, and its own random numbers for those that are passed by
value. So a word that differs between the runs depends on a slot, and the difference says on which. If one is
anything but a number, or an address plus a constant, there is no plan, and the launcher runs at each call.
"""

import os
import random
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from dygrad.kernels.core import flags
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.libraries.calls import Function, refuse_forked
from dygrad.kernels.cuda.runtime.backend import Backend
from dygrad.kernels.cuda.runtime.program import FRESH_NUMBER, Program
from dygrad.kernels.cuda.runtime.replay import Launcher, Plan, reset_plans, set_recorder, stand_in_device

_random = random.Random(0)


class NeedsPython(BaseException):
    """Ends a dry run. It is no Exception, so that no launcher catches it."""


class _Memory(NamedTuple):
    ptr: int


class _Slot(NamedTuple):
    word: int
    is_address: bool = False


class Recorder(Backend):
    args: list[Any]  # the launcher's, in this dry run

    def __init__(self, actual: Backend) -> None:
        self.actual, self.capability = actual, actual.capability
        self._loaded, self._reporters = actual._loaded, actual._reporters
        self.stand_in = stand_in_device(actual.device, self)

    def __getattr__(self, name: str) -> NoReturn:
        """Such as `card`. What goes through it is not recorded."""
        raise AttributeError(name) if name.startswith("__") else NeedsPython

    def needs_python(self) -> NoReturn:
        raise NeedsPython

    def dry_run(self, launcher: Launcher, args: tuple[Any, ...]) -> tuple[Program, list[_Slot]]:
        self.program, self.slots = Program(), [_Slot(0)]
        launcher.dry_run(self.stand_in, args)
        return self.program, self.slots

    def _issue(self, function: Function, args: Sequence[Any]) -> None:
        if not self.program.functions:
            self.program.add(*self.actual.card.selection)
        self.program.add(function, args)

    def hand_over(self, out: Tensor, source: Tensor) -> None:
        positions = [i for i, arg in enumerate(self.args) if arg is out]
        if not positions or source._storage is not out._storage or source._offset:
            raise NeedsPython
        self.program.hand_overs.append((positions[0], source._shape, source._strides))

    def _expect_fault(self) -> None:
        self.program.checks = True

    def _call_number(self) -> int:
        self.program.made.append(FRESH_NUMBER)
        self.slots.append(_Slot(_random.getrandbits(52)))
        return self.slots[-1].word

    def fault_address(self) -> int:
        return self.actual.fault_address()

    def memory(self, misalignment: int, alignment: int = 16) -> _Memory:
        """It never looks better aligned than the key says."""
        self.slots.append(_Slot(_random.getrandbits(52) << 9 | alignment | misalignment, True))
        return _Memory(self.slots[-1].word)

    def scratch(self, nbytes: int) -> _Memory:
        self.program.made.append(nbytes)
        return self.memory(0, 256)

    def number(self, like: float) -> float:
        """It has two slots, as an integer and as a double."""
        whole, is_whole = _random.getrandbits(48), type(like) is int
        number = whole if is_whole else whole + 0.5
        self.slots += _Slot(whole * is_whole), _Slot(*struct.unpack("q", struct.pack("d", number)))
        return number


def _fitted(one: Program, slots: list[_Slot], other: Program, others: list[_Slot]) -> Plan | None:
    forms = [(len(p.words), p.patches, p.made, p.functions, p.hand_overs, p.checks) for p in (one, other)]
    if forms[0] != forms[1]:
        return None
    by_change = {slot.word - twin.word: i for i, (slot, twin) in enumerate(zip(slots, others))}
    for position in np.flatnonzero(np.not_equal(one.words, other.words)).tolist():
        i = by_change.get(one.words[position] - other.words[position])
        if i is None or not (slots[i].is_address or one.words[position] == slots[i].word):
            return None
        one.words[position] -= slots[i].word
        one.patches.extend((position, i))
    return one.plan()


_idle: dict[Device, list[Recorder]] = {}


def _record(launcher: Launcher, device: Any, args: tuple[Any, ...]) -> Plan | None:
    refuse_forked()
    idle = _idle.setdefault(device, [])
    try:
        recorder = idle.pop()
    except IndexError:
        recorder = Recorder(device.backend)
    try:
        return _fitted(*recorder.dry_run(launcher, args), *recorder.dry_run(launcher, args))
    except NeedsPython:
        return None
    finally:
        idle.append(recorder)


def forget_plans() -> None:
    reset_plans(min(flags.get("FLAGS_gpu_plan_cache_mb"), 1 << 40) << 20)


set_recorder(_record)
flags.listeners.append(forget_plans)  # A launcher may read any flag.
os.register_at_fork(after_in_child=forget_plans)
forget_plans()
