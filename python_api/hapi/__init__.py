"""Tools that take a whole model."""

from dygrad._binding import lazy as _lazy
from dygrad.hapi.model_summary import summary as summary

_lazy.finish_module(__name__)
