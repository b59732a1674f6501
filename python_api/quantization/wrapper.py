"""Puts a quanter before or after a layer that has no quantized form."""

from __future__ import annotations

from typing import Any

from dygrad.nn.layer.layers import Layer

__all__ = ["ObserveWrapper"]


class ObserveWrapper(Layer):
    """Runs `observed`, with `observer` applied to its first input, or without `observe_input` its output."""

    def __init__(self, observer: Layer, observed: Layer, observe_input: bool = True) -> None:
        super().__init__()
        self._observer, self._observed, self._observe_input = observer, observed, observe_input

    def __getattr__(self, name: str) -> Any:
        """The layer around it may use more of `observed` than its call."""
        if name.startswith("__") or "_observed" not in vars(self):
            raise AttributeError(name)
        return getattr(self._observed, name)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if not self._observe_input:
            return self._observer(self._observed(*inputs, **kwargs))
        return self._observed(*map(self._observer, inputs[:1]), *inputs[1:], **kwargs)
