"""The parts of paddle.static that eager code uses."""

from dygrad._binding import lazy as _lazy
from dygrad.nn.parameter import create_parameter as create_parameter
from dygrad.static.input import InputSpec as InputSpec

_lazy.finish_module(__name__, {"load_program_state": "dygrad.static.io"}, also="load_program_state")
