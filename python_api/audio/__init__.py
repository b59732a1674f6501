"""Features of sound, and reading and writing WAV files."""

from dygrad._binding import lazy as _lazy
from dygrad.audio import features as features, functional as functional
from dygrad.audio._wave import *

_lazy.finish_module(__name__, also="features functional")
