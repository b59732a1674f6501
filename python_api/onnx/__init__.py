"""Models to and from ONNX. Both functions need the onnx package: `pip install onnx`."""

from dygrad.onnx._api import convert, export

__all__ = ["convert", "export"]
