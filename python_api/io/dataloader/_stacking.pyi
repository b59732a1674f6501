from collections.abc import Callable
from typing import Any

def stacked(samples: list[Any], otherwise: Callable[[list[Any]], Any]) -> Any: ...
