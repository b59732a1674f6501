"""Tools that take a whole model."""

from dygrad._binding import lazy as _lazy
from dygrad.hapi.dynamic_flops import flops as flops
from dygrad.hapi.model import Model as Model
from dygrad.hapi.model_summary import summary as summary

_lazy.finish_module(__name__)
