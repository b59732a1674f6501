"""The layers, a module for each family."""

from dygrad._binding import lazy as _lazy
from dygrad.nn.layer._hierarchies import *
from dygrad.nn.layer.activation import *
from dygrad.nn.layer.common import *
from dygrad.nn.layer.container import *
from dygrad.nn.layer.conv import *
from dygrad.nn.layer.distance import *
from dygrad.nn.layer.folding import *
from dygrad.nn.layer.layers import *
from dygrad.nn.layer.loss import *
from dygrad.nn.layer.norm import *
from dygrad.nn.layer.padding import *
from dygrad.nn.layer.pooling import *
from dygrad.nn.layer.rnn import *
from dygrad.nn.layer.transformer import *
from dygrad.nn.layer.vision import *

_lazy.finish_module(__name__)
