"""The driver of the device type "gpu". Importing this imports neither CuPy nor any launcher."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from dygrad.kernels.cuda.catalogue import FOLDER
from dygrad.kernels.table import all_ops

if TYPE_CHECKING:
    from dygrad.kernels.cuda.runtime.backend import Backend

__all__ = ["Driver", "register_kernels"]


@cache
def register_kernels() -> None:
    """Each CUDA source has a launcher of the same name, which enters its kernels in the op table."""
    all_ops()
    for source in sorted(FOLDER.glob("*/*.cu")):
        import_module(f"dygrad.kernels.cuda.{source.parent.name}.{source.stem}")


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
