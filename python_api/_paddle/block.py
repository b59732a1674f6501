"""The `block` that Paddle passes to an optimizer's hooks."""

from contextlib import nullcontext


class _Program:
    def _optimized_guard(self, param_and_grads: object) -> nullcontext[None]:
        return nullcontext()


class Block:
    """Ops run at once in eager mode, so it holds none."""

    program = _Program()
