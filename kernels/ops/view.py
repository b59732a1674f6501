"""Views: new layouts on the same memory."""

from dygrad.kernels.dispatch.declare import declare
from dygrad.kernels.dispatch.views import AsStrided, Bitcast, Broadcast, Reshape, Subscript, Transpose, Unbind

reshape = declare(Reshape("reshape", "shape: Shape"), linear=True)
transpose = declare(Transpose("transpose", "perm: Axes"), linear=True)
subscript = declare(Subscript("subscript", "key"), linear=True)
broadcast = declare(Broadcast("broadcast", "shape: Shape"), linear=True)
as_strided = declare(AsStrided("as_strided", "shape: Shape, strides, offset"), linear=True)
unbind = declare(Unbind("unbind", "axis: Axis"), linear=True)
bitcast = declare(Bitcast("bitcast", "dtype: DType"))
