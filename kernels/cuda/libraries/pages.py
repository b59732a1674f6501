"""The driver's virtual memory: ranges of addresses, and pages of the card's memory that are mapped there."""

import struct
from contextlib import suppress
from ctypes import c_uint64 as word
from typing import Any

from dygrad.kernels.core.errors import ExternalError
from dygrad.kernels.cuda.libraries.calls import card_error

_PINNED, _ON_DEVICE, _READ_AND_WRITE, _OUT_OF_MEMORY = 1, 1, 3, 2  # of cuda.h


class Pages:
    def __init__(self, card: Any) -> None:
        self._card = card
        self._properties = struct.pack("4i16x", _PINNED, 0, _ON_DEVICE, card.index)  # CUmemAllocationProp
        self._access = struct.pack("3i", _ON_DEVICE, card.index, _READ_AND_WRITE)  # CUmemAccessDesc

    def _call(self, name: str, *args: Any) -> None:
        self._card.select()
        if (function := getattr(self._card.driver, name, None)) is None:
            raise ExternalError(f"the GPU's driver lacks {name}.")
        status = function(*[word(arg) if isinstance(arg, int) else arg for arg in args])
        if status:
            raise card_error(f"{name} gave {'OUT_OF_MEMORY' if status == _OUT_OF_MEMORY else status}")

    def reserve(self, size: int, alignment: int) -> int:
        self._call("cuMemAddressReserve", start := (word * 1)(), size, alignment, 0, 0)
        return int(start[0])

    def map(self, ptr: int, size: int) -> None:
        """Raises a MemoryError if the card is full."""
        self._call("cuMemCreate", handle := (word * 1)(), size, self._properties, 0)
        try:
            self._call("cuMemMap", ptr, size, 0, handle[0], 0)
            self._call("cuMemSetAccess", ptr, size, self._access, 1)
        except BaseException:  # also Ctrl-C, after which the address must be usable
            with suppress(ExternalError):
                self.unmap(ptr, size)
            raise
        finally:
            self._call("cuMemRelease", handle[0])  # The mapping keeps the memory.

    def unmap(self, ptr: int, size: int) -> None:
        """No stream may still use the page."""
        self._call("cuMemUnmap", ptr, size)
