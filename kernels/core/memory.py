"""How much host memory there can ever be, so that a request for more is refused at once.

A system that overcommits would grant it, and kill the process when the memory is touched.
"""

import os

from dygrad.kernels.core.errors import ResourceExhaustedError

ALWAYS_POSSIBLE = 1 << 24  # bytes
# About the least that one Python object of each kind takes.
INTEGER_BYTES, TENSOR_BYTES, LAYER_BYTES = 32, 256, 4096
_GROUPS = "/sys/fs/cgroup"


def _read(path: str, separator: str | None = None) -> list[str]:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read().split(separator)
    except OSError:
        return []


def _group_limit(root: str, group: str, file: str, unlimited: int) -> int:
    """The least limit on a cgroup or any above it. A container may have its own group as the root."""
    parts = group.rstrip("/").split("/")
    folders = [root + "/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
    return min(
        [unlimited, *[int(word) for at in folders for word in _read(f"{at}/{file}") if word.isdigit()]]
    )


def _machine_bytes() -> int:
    """The memory and the swap space that the machine and this process's cgroups allow."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    info = _read("/proc/meminfo")
    # macOS has no such file, and makes swap space as it needs it.
    swap = 1024 * int(info[info.index("SwapTotal:") + 1]) if "SwapTotal:" in info else 3 * memory
    total = memory + swap
    for line in _read("/proc/self/cgroup", "\n"):  # id:controllers:group
        controllers, _, group = line.partition(":")[2].partition(":")
        if group and not controllers:  # version 2
            memory = _group_limit(_GROUPS, group, "memory.max", memory)
            swap = _group_limit(_GROUPS, group, "memory.swap.max", swap)
        elif "memory" in controllers.split(","):
            memory = _group_limit(f"{_GROUPS}/memory", group, "memory.limit_in_bytes", memory)
            total = _group_limit(f"{_GROUPS}/memory", group, "memory.memsw.limit_in_bytes", total)
    return min(memory + swap, total)


def _process_limits() -> dict[int, int]:
    """Those of `ulimit -v` and `ulimit -d` that are set, by the field of /proc/self/statm that they bound."""
    import resource

    limits = {0: resource.getrlimit(resource.RLIMIT_AS)[0], 5: resource.getrlimit(resource.RLIMIT_DATA)[0]}
    return {field: limit for field, limit in limits.items() if limit != resource.RLIM_INFINITY}


def host_limit() -> int:
    return min([_machine_bytes(), *_process_limits().values()])


def address_room() -> int | None:
    """How many more bytes the process may map, if that is limited."""
    if not (limits := _process_limits()):
        return None
    pages, page = _read("/proc/self/statm") or ["0"] * 7, os.sysconf("SC_PAGE_SIZE")
    return max(min(limit - int(pages[field]) * page for field, limit in limits.items()), 0)


def require_room(count: int, item_bytes: int, op: str, arg: str) -> None:
    """For a list or a loop whose length comes from an argument."""
    if count * item_bytes > ALWAYS_POSSIBLE and count * item_bytes > host_limit():
        raise ResourceExhaustedError(
            f"{op}: {arg} calls for {count:,} items, which cannot fit in the {host_limit():,} bytes of "
            "memory that this process can have."
        )
