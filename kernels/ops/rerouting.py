"""The op by which a saved program sends a value's gradient to another value, or makes backward raise."""

from typing import Any

from dygrad.kernels.core.dtype import ALL
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops._axes import Spec


def _infer(*args: Any) -> Spec:
    x, *targets, refusal = args
    if type(refusal) is not str or not (refusal or [target._shape for target in targets] == [x._shape]):
        raise InvalidArgumentError("reroute: it needs a text for its error, or one target of x's shape.")
    return x._shape, x.dtype


# The value of the first input. Its gradient goes to the second; or, given a `refusal`, backward raises that.
reroute = general(
    "reroute", "*xs", "refusal", ALL, infer=_infer, composite=lambda x, *_: x, precision=UNTOUCHED
)
