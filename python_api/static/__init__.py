"""The parts of paddle.static that eager code uses."""

import typing as _typing

from dygrad._binding import lazy as _lazy
from dygrad.nn.parameter import create_parameter as create_parameter
from dygrad.static.input import InputSpec as InputSpec

if _typing.TYPE_CHECKING:
    from dygrad.static import nn as nn
    from dygrad.static.io import load_program_state as load_program_state

_lazy.finish_module(__name__, {"load_program_state": "dygrad.static.io"}, also="load_program_state")
