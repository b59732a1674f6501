"""The Kullback-Leibler divergence, chosen by the classes of both distributions."""

from collections.abc import Callable
from typing import Any, TypeVar

from dygrad._binding.api import api
from dygrad.distribution.distribution import Distribution
from dygrad.kernels.core.errors import InvalidTypeError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor

__all__ = ["kl_divergence", "register_kl"]

Divergence = TypeVar("Divergence", bound=Callable[[Any, Any], Tensor])

_REGISTERED: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


@api
def register_kl(cls_p: type[Distribution], cls_q: type[Distribution]) -> Callable[[Divergence], Divergence]:
    """A decorator that makes `function(p, q)` the divergence for two classes and their subclasses."""
    if not all(isinstance(kind, type) and issubclass(kind, Distribution) for kind in (cls_p, cls_q)):
        raise InvalidTypeError("register_kl: cls_p and cls_q must be subclasses of Distribution.")

    def register(function: Divergence) -> Divergence:
        _REGISTERED[cls_p, cls_q] = function
        return function

    return register


@api
def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p || q), by the nearest registered function, or else by `p.kl_divergence(q)`."""
    if not isinstance(p, Distribution) or not isinstance(q, Distribution):
        raise InvalidTypeError("kl_divergence: p and q must be distributions.")
    for of_p in type(p).__mro__:
        for of_q in type(q).__mro__:
            if (of_p, of_q) in _REGISTERED:
                return _REGISTERED[of_p, of_q](p, q)
    try:
        return p.kl_divergence(q)
    except InvalidTypeError as error:
        raise UnimplementedError(
            f"kl_divergence: no formula takes a {type(p).__name__} and a {type(q).__name__}. "
            "Add one with register_kl."
        ) from error
