"""Decoding of tag sequences."""

from dygrad._binding import lazy as _lazy
from dygrad.text._viterbi import ViterbiDecoder as ViterbiDecoder, viterbi_decode as viterbi_decode

_lazy.finish_module(__name__)
