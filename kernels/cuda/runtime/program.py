"""Writes calls as the words that replay.pyx runs."""

from array import array
from collections.abc import Sequence
from typing import Any

from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.cuda.libraries.calls import Function, Native
from dygrad.kernels.cuda.runtime.replay import MOST_ARGUMENTS, Plan
from dygrad.kernels.ops._axes import Shape

OWN_ADDRESS = 0  # the slot that holds where the program lies
FRESH_NUMBER = -1


class Program:
    """A step is its function's address (0 for Python), a count of arguments, its length, and the arguments.

    What they point to follows them. `patches` are pairs of a word's position and a slot. After the arguments'
    slots come those that are `made` for each call: scratch of so many bytes, or a FRESH_NUMBER.
    """

    def __init__(self) -> None:
        self.words, self.patches, self.made = array("q"), array("q"), array("q")
        self.functions: list[Function] = []
        self.hand_overs: list[tuple[int, Shape, Shape]] = []  # an output's position, and its layout in memory
        self.checks = False

    def add(self, function: Function, args: Sequence[Any]) -> None:
        if len(args) > MOST_ARGUMENTS:
            raise InvalidArgumentError(f"a call takes at most {MOST_ARGUMENTS} arguments, not {len(args)}.")
        start = len(self.words)
        self.words.extend((function.address if isinstance(function, Native) else 0, len(args), 0))
        self._place(args)
        self.words[start + 2] = len(self.words) - start
        self.functions.append(function)

    def _place(self, args: Sequence[Any]) -> None:
        """Bytes are passed by pointer, and so is a tuple, as an array of further arguments."""
        words, first = self.words, len(self.words)
        words.extend([0 if isinstance(arg, (bytes, tuple)) else arg for arg in args])
        for position, arg in enumerate(args, first):
            if isinstance(arg, (bytes, tuple)):
                words[position] = 8 * len(words)
                self.patches.extend((position, OWN_ADDRESS))
                if isinstance(arg, tuple):
                    self._place(arg)
                else:
                    words.frombytes(arg + bytes(-len(arg) % 8))

    def plan(self) -> Plan:
        packed = self.words.tobytes(), self.patches.tobytes(), self.made.tobytes()
        return Plan(*packed, tuple(self.functions), tuple(self.hand_overs), self.checks)
