from typing import Any

class Symbol:
    sample: Any

def current_tracer() -> Any: ...
def swap_tracer(tracer: object) -> Any: ...
