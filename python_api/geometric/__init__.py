"""Learning on graphs: message passing, reductions of segments, and sampling of neighbours."""

from dygrad._binding import lazy as _lazy
from dygrad.geometric._messages import *
from dygrad.geometric._neighbors import *

_lazy.finish_module(__name__)
