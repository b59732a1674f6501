"""Composites written in the language of bodies, for ops whose own body is a function of C."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.op import OPS
from dygrad.kernels.core.tensor import Tensor

__all__ = ["written_as"]


def written_as(inputs: str, body: str, integer_body: str | None = None) -> Callable[..., Any]:
    """A composite for an elementwise op. It is parsed at first use, to keep the import light."""
    parsed: dict[str, Callable[..., Any]] = {}

    def composite(*operands: Any) -> Any:
        floating = any(isinstance(x, Tensor) and x.dtype.is_floating_point for x in operands)
        text = body if floating or integer_body is None else integer_body
        if text not in parsed:
            from dygrad.kernels.core import formula

            parsed[text] = formula.composite(text, inputs, OPS)
        return parsed[text](*operands)

    return composite
