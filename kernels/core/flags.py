"""Run-time flags. Each starts from the environment variable of its name."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from dygrad.kernels.core.errors import InvalidArgumentError

_TRUTHS = {
    "1": True,
    "true": True,
    "on": True,
    "yes": True,
    "0": False,
    "false": False,
    "off": False,
    "no": False,
}


class Flag(NamedTuple):
    default: bool | int
    doc: str
    on_change: Callable[[Any], None] | None


FLAGS: dict[str, Flag] = {}
listeners: list[Callable[[], None]] = []  # called after any of those has changed


# Paddle's flags that tune its own speed, memory and messages. They cannot change a result here, so they are
# only stored, and the environment is not read for them.
_TUNING_BY_DEFAULT: list[tuple[object, str]] = [
    (
        False,
        """benchmark cpu_deterministic cudnn_batchnorm_spatial_persistent cudnn_exhaustive_search
        dataloader_use_file_descriptor eager_communication_connection einsum_opt enable_async_trace
        enable_cublas_tensor_op_math gemm_use_half_precision_compute_type sort_sum_gradient
        use_auto_growth_pinned_allocator use_autotune use_cinn use_cuda_managed_memory use_mkldnn use_onednn
        use_shm_cache use_system_allocator""",
    ),
    (
        True,
        """enable_pir_api enable_pir_in_executor fast_eager_deletion_mode use_pinned_memory
        use_stream_safe_cuda_allocator use_stride_kernel""",
    ),
    (
        0,
        """auto_growth_chunk_size_in_mb gpu_memory_limit_mb initial_gpu_memory_in_mb inner_op_parallelism
        max_inplace_grad_add reallocate_gpu_memory_in_mb""",
    ),
    (1, "call_stack_level paddle_num_threads"),
    (2, "flash_attn_version"),
    (500, "initial_cpu_memory_in_mb"),
    (512, "conv_workspace_size_limit"),
    (0.0, "eager_delete_tensor_gb"),
    (0.5, "fraction_of_cuda_pinned_memory_to_use"),
    (0.92, "fraction_of_gpu_memory_to_use"),
    (1.0, "fraction_of_cpu_memory_to_use memory_fraction_of_eager_deletion"),
    ("auto_growth", "allocator_strategy"),
]
_TUNING = {f"FLAGS_{name}": value for value, names in _TUNING_BY_DEFAULT for name in names.split()}
_values: dict[str, Any] = dict(_TUNING)


def define(name: str, default: bool | int, doc: str, on_change: Callable[[Any], None] | None = None) -> None:
    FLAGS[name] = Flag(default, doc, on_change)
    _values[name] = default
    if os.environ.get(name):
        set(name, os.environ[name])


def parse(name: str, value: object) -> Any:
    """The value as the flag's own type."""
    text = str(value).strip().lower()
    if name == "FLAGS_use_stride_kernel" and not _TRUTHS.get(text):
        raise InvalidArgumentError(f"{name} must be true: views always share memory. Use clone() for a copy.")
    if name in _TUNING:
        return value
    if isinstance(_find(name).default, bool):
        if text in _TRUTHS:
            return _TRUTHS[text]
        raise InvalidArgumentError(f"{name} must be true or false, but it is {value!r}.")
    if text.isascii() and text.isdigit() and len(text) <= 12:
        return int(text)
    raise InvalidArgumentError(f"{name} must be a whole number of at most 12 digits, but it is {value!r}.")


def get(name: str) -> Any:
    if name not in _TUNING:
        _find(name)
    return _values[name]


def set(name: str, value: object) -> None:
    parsed = parse(name, value)
    changes = name in FLAGS and parsed != _values[name]
    if changes and (on_change := FLAGS[name].on_change):
        on_change(parsed)
    _values[name] = parsed
    for listener in listeners if changes else ():
        listener()


def _find(name: str) -> Flag:
    if not isinstance(name, str) or name not in FLAGS:
        raise InvalidArgumentError(f"there is no flag {name!r}. The flags are: {', '.join(sorted(FLAGS))}.")
    return FLAGS[name]
