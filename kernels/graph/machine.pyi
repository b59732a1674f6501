from collections.abc import Callable, Iterable
from typing import Any

from dygrad.kernels.core.tensor import Tensor

class Call:
    def __init__(
        self,
        function: Callable[..., Any],
        slots: tuple[int, ...],
        results: tuple[int, ...],
        dying: tuple[int, ...],
        inplace: Callable[..., Any] | None = None,
    ) -> None: ...

class Machine:
    def __init__(
        self, calls: Iterable[Call], outputs: Iterable[int], register_count: int, fixed_count: int
    ) -> None: ...
    def replay(self, inputs: list[Tensor], fixed: tuple[Any, ...]) -> list[Tensor]: ...
    def run(
        self, inputs: list[Tensor], fixed: tuple[Any, ...], records: bool, threads: int
    ) -> list[Tensor]: ...
