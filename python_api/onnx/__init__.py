"""Models to and from ONNX. Both functions need the onnx package: `pip install 'dygrad[onnx]'`."""

from dygrad.onnx._api import convert, export

__all__ = ["convert", "export"]
