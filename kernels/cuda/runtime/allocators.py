"""Where a card's blocks come from. BlockAllocator cuts them up and joins them."""

from threading import RLock
from typing import Any

from dygrad.kernels.core import flags
from dygrad.kernels.core.allocator import BlockAllocator
from dygrad.kernels.core.errors import ExternalError
from dygrad.kernels.cuda.libraries.pages import Pages

PAGE_BYTES = 16 << 20, 2 << 20  # of the pools of large and of small blocks


def _rounded(size: int, unit: int) -> int:
    return size + -size % unit


class MappedAllocator(BlockAllocator):
    """Each pool is one range of addresses, into which pages are mapped as it grows.

    So any free neighbours join, and growing never has to free memory, which would wait for the card.
    """

    def __init__(self, name: str, cache_limit: int, card: Any) -> None:
        super().__init__(name, cache_limit)
        self._card, self._pages, self._lock = card, Pages(card), RLock()
        self._extent = _rounded(4 * card.properties()[1], PAGE_BYTES[0])  # Released pages leave holes.
        self._starts = [self._pages.reserve(self._extent, PAGE_BYTES[1]) for _ in PAGE_BYTES]
        self._mapped: list[set[int]] = [set(), set()]
        self._is_busy = False
        # Any lack of support shows now.
        self._pages.map(self._starts[1], PAGE_BYTES[1])
        self._pages.unmap(self._starts[1], PAGE_BYTES[1])

    def _opening(self, is_small: bool, size: int) -> int | None:
        """The first address from which so many bytes are free or not mapped."""
        page, first = PAGE_BYTES[is_small], self._starts[is_small]
        edges = sorted(self._mapped[is_small])
        gaps = zip([first, *[edge + page for edge in edges]], [*edges, first + self._extent])
        holes, start, end = [(low, high) for low, high in gaps if low < high], 0, 0
        for low, high in sorted(holes + [(ptr, ptr + count) for ptr, count in self.spans(is_small)]):
            start, end = start if low == end else low, high
            if end - start >= size:
                return start
        return None

    def grow(self, is_small: bool, size: int) -> bool:
        page, mapped = PAGE_BYTES[is_small], self._mapped[is_small]
        with self._lock:
            if 4 * size > self._extent or (start := self._opening(is_small, size)) is None:
                return False
            was_busy, self._is_busy, added = self._is_busy, True, []
            try:
                for ptr in range(start - (start - self._starts[is_small]) % page, start + size, page):
                    if ptr not in mapped:
                        self._pages.map(ptr, page)
                        mapped.add(ptr)
                        added.append(ptr)
            except MemoryError:
                while added:  # so that a request that is too large leaves room for others
                    mapped.remove(ptr := added.pop())
                    self._pages.unmap(ptr, page)
                self._card.empty_pool()
                return False
            finally:
                for ptr in added:
                    self.add(is_small, ptr, page)
                self._is_busy = was_busy
            return True

    def shrink(self, limit: int) -> None:
        """Release the pages that hold no tensor, from the last."""
        with self._lock:
            if self._is_busy:  # The collector has freed a tensor in the midst of this thread's own call.
                return
            self._is_busy, idle = True, []
            try:
                for is_small in (False, True):
                    for ptr in sorted(self._mapped[is_small], reverse=True):
                        if self.cached > limit and self.cut(is_small, ptr, PAGE_BYTES[is_small]):
                            idle.append((is_small, ptr))
                if idle:
                    self._card.synchronize_streams()
                for is_small, ptr in idle:
                    self._pages.unmap(ptr, PAGE_BYTES[is_small])
                    self._mapped[is_small].remove(ptr)
            finally:
                self._is_busy = False


class SegmentAllocator(BlockAllocator):
    """For a driver that cannot map pages. Each segment's end is left out, so that none joins the next."""

    def __init__(self, name: str, cache_limit: int, card: Any) -> None:
        super().__init__(name, cache_limit, getattr(card, "fence", None))
        self._card = card
        self._segments: dict[tuple[bool, int, int], object] = {}  # freed by dropping them
        self._peak = 0

    def grow(self, is_small: bool, size: int) -> bool:
        size += 256
        wanted = PAGE_BYTES[0] if not is_small and size <= PAGE_BYTES[0] // 2 else size
        self._peak = max(self._peak, self.allocated + size)
        bound = self._peak + self._peak // 4 + 4 * PAGE_BYTES[0]
        if not is_small and self.reserved + wanted > bound:
            # The idle segments are too small. Releasing them waits for the card, so one takes their place.
            before = self.reserved
            self._release(0, (False,))
            wanted = max(wanted, min(before, bound) - self.reserved)
        for nbytes in (_rounded(wanted, PAGE_BYTES[1]), size):
            try:
                segment = self._card.allocate(nbytes)
            except MemoryError:
                continue
            self._segments[is_small, segment.ptr, nbytes - 256] = segment
            self.add(is_small, segment.ptr, nbytes - 256)
            return True
        return False

    def _release(self, limit: int, pools: tuple[bool, ...]) -> None:
        for span in list(self._segments):
            if span[0] in pools and self.cached > limit and span in self._segments and self.cut(*span):
                del self._segments[span]

    def shrink(self, limit: int) -> None:
        self._release(limit, (False, True))
        self._peak = self.allocated


def new_allocator(name: str, cache_limit: int, card: Any) -> BlockAllocator:
    if flags.get("FLAGS_use_virtual_memory_auto_growth") and getattr(card, "driver", None) is not None:
        try:
            return MappedAllocator(name, cache_limit, card)
        except (ExternalError, MemoryError):
            pass
    return SegmentAllocator(name, cache_limit, card)
