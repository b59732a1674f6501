"""The driver of the device type "gpu". Importing this imports neither CuPy nor any launcher."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING

from dygrad.kernels.cuda.catalogue import FOLDER
from dygrad.kernels.cuda.runtime.replay import Launcher, adopt_launchers
from dygrad.kernels.dispatch.op import OPS, Op
from dygrad.kernels.table import all_ops

if TYPE_CHECKING:
    from dygrad.kernels.cuda.runtime.backend import Backend

__all__ = ["Driver", "register_kernels"]


def _as_launcher(op: Op, function: Callable[..., object]) -> Launcher | None:
    """None for a kernel from elsewhere, which may do things that a dry run does not see."""
    inner = getattr(function, "func", function)
    is_own = str(getattr(inner, "__module__", "")).startswith("dygrad.kernels.cuda.")
    if not is_own or not getattr(inner, "is_replayed", True):
        return None
    if "Seed" not in op.attr_kinds:
        return Launcher(function)
    seed = len(op.outputs) + len(op.inputs) + op.attr_kinds.index("Seed")
    return Launcher(function, by_value=(seed, seed + 1))  # with the stream


@cache
def register_kernels() -> None:
    """Each CUDA source has a launcher of the same name, which enters its kernels in the op table."""
    all_ops()
    for source in sorted(FOLDER.glob("*/*.cu")):
        import_module(f"dygrad.kernels.cuda.{source.parent.name}.{source.stem}")
    if "linear_grad" in OPS:  # whose launcher has no source
        import_module("dygrad.kernels.cuda.matmul.matmul_grad")
    import_module("dygrad.kernels.cuda.runtime.recording")
    for op in OPS.values():
        adopt_launchers(op, "gpu", partial(_as_launcher, op))
    import_module("dygrad.kernels.cuda.cudnn.routes").install(_as_launcher)


class Driver:
    """Raises UnavailableError without CuPy, a driver or a card, saying which is missing."""

    def __init__(self) -> None:
        self._count: int = import_module("dygrad.kernels.cuda.libraries.card").device_count()

    def device_count(self) -> int:
        return self._count

    def open(self, index: int) -> "Backend":
        from dygrad.kernels.cuda.runtime.backend import Backend

        register_kernels()
        return Backend(index)
