"""Models to and from ONNX. Both functions need the onnx package: `pip install onnx`."""

from dygrad._binding import lazy as _lazy
from dygrad.onnx._api import convert, export

__all__ = ["convert", "export"]

_lazy.finish_module(__name__)
