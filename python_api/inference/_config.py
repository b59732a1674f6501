"""The settings of a predictor."""

from __future__ import annotations

import os
from enum import Enum

from dygrad._binding.api import api
from dygrad._binding.numbers import integer
from dygrad._paths import as_path
from dygrad.jit._file import SUFFIX
from dygrad.jit._sources import PROGRAM_SUFFIXES, Source, prefix_of, source_of
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.kernels.core.place import CPUPlace, CUDAPlace, CustomPlace, Place
from dygrad.kernels.cpu import native

Path = str | os.PathLike[str]


class PrecisionType(Enum):
    """Only Float32 is supported, and means the dtypes that the model was saved with."""

    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


@api
class Config:
    """Says which saved model a predictor runs, on which device, and on how many threads.

    The model is dygrad's or Paddle's. By default it runs on the CPU.

    Args:
        prog_file: The path given to `jit.save`; a .dygrad, .json or .pdmodel file; a folder that holds the
            model; or another Config to copy.
        params_file: The .pdiparams file. After a folder, the model's prefix in it, which is needed if there
            are several.

    Examples:
        >>> config = dygrad.inference.Config("model")
        >>> config.set_cpu_math_library_num_threads(1)
        >>> config.cpu_math_library_num_threads(), config.use_gpu()
        (1, False)
    """

    Precision = PrecisionType

    def __init__(self, prog_file: Path | Config | None = None, params_file: Path | None = None) -> None:
        self._prog_file = self._params_file = ""
        self._place: Place = CPUPlace()
        self._threads = 0
        self._optimizes = True
        self._onednn = True
        self._logs = True
        if isinstance(prog_file, Config) and params_file is None:
            vars(self).update(vars(prog_file))
        elif prog_file is not None or params_file is not None:
            self.set_model(prog_file, params_file)  # type: ignore[arg-type]

    def set_model(self, prog_file: Path, params_file: Path | None = None) -> None:
        """Choose the model, with the constructor's arguments."""
        paths = as_path(prog_file, "Config"), "" if params_file is None else as_path(params_file, "Config")
        self._prog_file, self._params_file = paths

    def set_prog_file(self, prog_file: Path) -> None:
        """Set the path of the model's program."""
        self._prog_file = as_path(prog_file, "set_prog_file")

    def set_params_file(self, params_file: Path) -> None:
        """Set the path of the model's weights."""
        self._params_file = as_path(params_file, "set_params_file")

    def prog_file(self) -> str:
        """The path of the model's program."""
        return self._prog_file

    def params_file(self) -> str:
        """The path of the model's weights."""
        return self._params_file

    def model_dir(self) -> str:
        """The model's folder if a folder was given, and else an empty string."""
        return self._prog_file if os.path.isdir(self._prog_file) else ""

    def _source(self) -> Source:
        first, second = self._prog_file, self._params_file
        if not first:
            raise InvalidArgumentError("create_predictor: the Config names no model. Call set_model().")
        if os.path.isdir(first) and (second or not os.path.exists(first + SUFFIX)):
            return source_of(os.path.join(first, second or _only_model(first)))
        source = source_of(first, second)
        is_other = os.path.realpath(prefix_of(second)) != os.path.realpath(prefix_of(first))
        if second and second not in source and is_other:
            raise InvalidArgumentError(
                f"create_predictor: a program of dygrad's and its weights are one file, so {first!r} and "
                f"{second!r} must have the same prefix."
            )
        return source

    def enable_use_gpu(
        self,
        memory_pool_init_size_mb: int = 0,
        device_id: int = 0,
        precision_mode: PrecisionType = PrecisionType.Float32,
    ) -> None:
        """Run on a GPU. Its memory pool grows as it is needed, whatever size is given."""
        _require_saved_precision(precision_mode, "enable_use_gpu")
        self._place = CUDAPlace(integer(device_id, "enable_use_gpu", "device_id", 0))

    def enable_custom_device(
        self, device_type: str, device_id: int = 0, precision: PrecisionType = PrecisionType.Float32
    ) -> None:
        """Run on a plug-in's device."""
        _require_saved_precision(precision, "enable_custom_device")
        if not isinstance(device_type, str):
            raise InvalidTypeError(f"enable_custom_device: device_type must be a str, not {device_type!r}.")
        self._place = CustomPlace(device_type, integer(device_id, "enable_custom_device", "device_id", 0))

    def disable_gpu(self) -> None:
        """Run on the CPU if a GPU was chosen."""
        if self.use_gpu():
            self._place = CPUPlace()

    def use_gpu(self) -> bool:
        """Whether the predictor runs on a GPU."""
        return self._place.is_gpu_place()

    def gpu_device_id(self) -> int:
        """The index of the GPU, or 0 if none is used."""
        return self._place.get_device_id() if self.use_gpu() else 0

    def set_cpu_math_library_num_threads(self, cpu_math_library_num_threads: int) -> None:
        """The threads of this predictor's runs. By default they are those of `dygrad.get_num_threads()`."""
        count = integer(cpu_math_library_num_threads, "set_cpu_math_library_num_threads", "the count", 1)
        self._threads = min(count, native.MAX_THREADS)

    def cpu_math_library_num_threads(self) -> int:
        """The number of threads that a run uses."""
        return self._threads or native.get_num_threads()

    def switch_ir_optim(self, x: bool = True) -> None:
        """With False, the ops run as they were saved, with nothing folded, fused or packed."""
        self._optimizes = bool(x)

    def ir_optim(self) -> bool:
        """Whether the program is optimized before it runs."""
        return self._optimizes

    def enable_onednn(self) -> None:
        """Changes only what `onednn_enabled` returns, since dygrad has one set of CPU kernels."""
        self._onednn = True

    def disable_onednn(self) -> None:
        """Changes only what `onednn_enabled` returns."""
        self._onednn = False

    def onednn_enabled(self) -> bool:
        """Whether `enable_onednn` is set, which changes no result."""
        return self._onednn

    enable_mkldnn, disable_mkldnn, mkldnn_enabled = enable_onednn, disable_onednn, onednn_enabled

    def disable_glog_info(self) -> None:
        """Changes only what `glog_info_disabled` returns, since a predictor logs nothing."""
        self._logs = False

    def glog_info_disabled(self) -> bool:
        """Whether `disable_glog_info` was called."""
        return not self._logs

    def enable_memory_optim(self, x: bool = True) -> None:
        """Changes nothing: buffers are always reused."""

    def _tune_paddle(self, x: object = True) -> None:
        """Changes nothing: this tunes a part of Paddle that dygrad does without."""

    delete_pass = enable_new_executor = enable_new_ir = set_optimization_level = _tune_paddle
    set_mkldnn_cache_capacity = set_onednn_cache_capacity = _tune_paddle
    switch_specify_input_names = switch_use_feed_fetch_ops = _tune_paddle

    def summary(self) -> str:
        """The settings, as text."""
        settings = {
            "model": self._prog_file,
            "device": self._place._name,
            "threads": self.cpu_math_library_num_threads(),
            "ir_optim": self._optimizes,
        }
        return "\n".join(f"{name:<9}{value}" for name, value in settings.items())


def _only_model(folder: str) -> str:
    names = set(os.listdir(folder))
    parts = [os.path.splitext(name) for name in names]
    found = {
        prefix
        for prefix, suffix in parts
        if suffix in PROGRAM_SUFFIXES and (suffix != ".json" or f"{prefix}.pdiparams" in names)
    }
    if not found and "__model__" in names:
        raise UnimplementedError(
            f"create_predictor: {folder!r} holds a model of Paddle 1. Name its program and its one file of "
            "weights in Config. If each weight has a file, save the model again with Paddle 2 first."
        )
    if len(found) != 1:
        raise InvalidArgumentError(
            f"create_predictor: the folder {folder!r} must hold one model, but has {sorted(found)}."
        )
    return found.pop()


def _require_saved_precision(precision: PrecisionType, op: str) -> None:
    if precision is not PrecisionType.Float32:
        raise UnimplementedError(
            f"{op}: the precision must be PrecisionType.Float32, but it is {precision}. For a half type, "
            "save the model under amp.auto_cast, or after casting it."
        )
