"""Models to and from ONNX. Both functions need the onnx package: `pip install onnx`."""

from dygrad._binding import lazy as _lazy
from dygrad.onnx._api import convert as convert, export as export

_lazy.finish_module(__name__)
