"""Views: new layouts on the same memory."""

from dygrad.kernels.core.declare import declare
from dygrad.kernels.core.views import AsStrided, Bitcast, Broadcast, Reshape, Subscript, Transpose, Unbind

reshape = declare(Reshape("reshape", "shape"))
transpose = declare(Transpose("transpose", "perm"))
subscript = declare(Subscript("subscript", "key"))
broadcast = declare(Broadcast("broadcast", "shape"))
as_strided = declare(AsStrided("as_strided", "shape, strides, offset"))
unbind = declare(Unbind("unbind", "axis"))
bitcast = declare(Bitcast("bitcast", "dtype"))
