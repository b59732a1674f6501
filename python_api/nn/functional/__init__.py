"""The functions behind the layers."""

from dygrad._binding import lazy as _lazy
from dygrad.nn.functional._alignment import *
from dygrad.nn.functional._classification import *
from dygrad.nn.functional._hierarchies import *
from dygrad.nn.functional._interpolation import *
from dygrad.nn.functional._labels import *
from dygrad.nn.functional._linear import *
from dygrad.nn.functional._margins import *
from dygrad.nn.functional._padding import *
from dygrad.nn.functional.activation import *
from dygrad.nn.functional.conv import *
from dygrad.nn.functional.distance import *
from dygrad.nn.functional.dropout import *
from dygrad.nn.functional.extension import *
from dygrad.nn.functional.flash_attention import flash_attn_qkvpacked as flash_attn_qkvpacked
from dygrad.nn.functional.folding import *
from dygrad.nn.functional.input import *
from dygrad.nn.functional.loss import *
from dygrad.nn.functional.norm import *
from dygrad.nn.functional.pooling import *
from dygrad.nn.functional.sdpa import *
from dygrad.nn.functional.softmax import *
from dygrad.nn.functional.vision import *

_lazy.finish_module(__name__)
