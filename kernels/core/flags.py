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


# Paddle's flags that tune its own speed, memory and messages. They cannot change a result here, so they are
# only stored, and the environment is not read for them.
_TUNING: dict[str, Any] = {
    "FLAGS_allocator_strategy": "auto_growth",
    "FLAGS_benchmark": False,
    "FLAGS_call_stack_level": 1,
    "FLAGS_conv_workspace_size_limit": 512,
    "FLAGS_cudnn_batchnorm_spatial_persistent": False,
    "FLAGS_cudnn_exhaustive_search": False,
    "FLAGS_eager_delete_tensor_gb": 0.0,
    "FLAGS_fraction_of_gpu_memory_to_use": 0.92,
    "FLAGS_max_inplace_grad_add": 0,
    "FLAGS_paddle_num_threads": 1,
    "FLAGS_sort_sum_gradient": False,
    "FLAGS_use_mkldnn": False,
    "FLAGS_use_onednn": False,
    "FLAGS_use_stride_kernel": True,
}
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
    on_change = FLAGS[name].on_change if name in FLAGS else None
    if on_change is not None and parsed != _values[name]:
        on_change(parsed)
    _values[name] = parsed


def _find(name: str) -> Flag:
    if not isinstance(name, str) or name not in FLAGS:
        raise InvalidArgumentError(f"there is no flag {name!r}. The flags are: {', '.join(sorted(FLAGS))}.")
    return FLAGS[name]
