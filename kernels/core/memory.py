"""How much host memory there can ever be, so that a request for more is refused at once.

A system that overcommits would grant it, and kill the process when the memory is touched.
"""

import os
from functools import cache

from dygrad.kernels.core.errors import ResourceExhaustedError

ALWAYS_POSSIBLE = 1 << 24  # bytes
# About the least that one Python object of each kind takes.
INTEGER_BYTES, TENSOR_BYTES, LAYER_BYTES = 32, 256, 4096


def _read(path: str) -> list[str]:
    try:
        with open(path) as file:
            return file.read().split()
    except OSError:
        return []


@cache
def _machine_bytes() -> int:
    """The memory of the machine or the container, and all the swap space."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    info = _read("/proc/meminfo")
    # macOS has no such file, and makes swap space as it needs it.
    swap = 1024 * int(info[info.index("SwapTotal:") + 1]) if "SwapTotal:" in info else 3 * memory
    quotas = _read("/sys/fs/cgroup/memory.max") + _read("/sys/fs/cgroup/memory/memory.limit_in_bytes")
    return min([memory, *[int(quota) for quota in quotas if quota.isdigit()]]) + swap


def host_limit() -> int:
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]
    return _machine_bytes() if allowed == resource.RLIM_INFINITY else min(allowed, _machine_bytes())


def require_room(count: int, item_bytes: int, op: str, arg: str) -> None:
    """For a list or a loop whose length comes from an argument."""
    if count * item_bytes > ALWAYS_POSSIBLE and count * item_bytes > host_limit():
        raise ResourceExhaustedError(
            f"{op}: {arg} calls for {count:,} items, which cannot fit in the {host_limit():,} bytes of "
            "memory that this process can have."
        )
