from collections.abc import Callable
from typing import Any

read_watchers: list[Callable[[object], None]]

def report_read(tensor: object) -> None: ...

# It stands in for an int or a float, so type checkers let it pass for either.
class Symbol(Any):
    sample: Any

def typical(size: Any) -> Any: ...
def larger(one: int, other: int) -> int: ...
def smaller(one: int, other: int) -> int: ...
