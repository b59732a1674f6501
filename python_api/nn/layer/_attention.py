"""Multi-head attention, with the caches that decoding uses."""

from __future__ import annotations

from typing import Any, NamedTuple

from dygrad._binding.numbers import integer, real
from dygrad.kernels.core.dtype import DTypeLike, as_dtype
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops._normalization import computed_in
from dygrad.kernels.ops.attention import swap_heads
from dygrad.kernels.ops.copy import cast, concat, full
from dygrad.kernels.ops.view import reshape
from dygrad.nn.functional.sdpa import attend, attention_dropout
from dygrad.nn.layer.common import Linear
from dygrad.nn.layer.layers import Layer
from dygrad.nn.param_attr import ParamAttrLike

_OP = "MultiHeadAttention"


def _convert_attention_mask(attn_mask: Tensor | None, dtype: DTypeLike) -> Tensor | None:
    """A bool or integer mask as one to add. As in Paddle, a 0 becomes -1e9 and a 1 becomes 0."""
    if attn_mask is None or require_tensor(attn_mask, _OP, "attn_mask").dtype.is_floating_point:
        return attn_mask
    return (cast(attn_mask, computed_in(as_dtype(dtype))) - 1.0) * 1e9


class MultiHeadAttention(Layer):
    """Scaled dot-product attention in several heads, with projections of its inputs and its output.

    Call it with `(query, key=None, value=None, attn_mask=None, cache=None)`. Key and value default to the
    query. Unlike in PyTorch, the batch axis comes first, only the output is returned by default, and a bool
    mask is True where attention is allowed. A float mask is added to the scores.

    Args:
        embed_dim: The features of the query and of the output.
        num_heads: The number of heads, which must divide `embed_dim`.
        dropout: The probability of dropping an attention weight.
        kdim: The features of the key, by default `embed_dim`.
        vdim: The features of the value, by default `embed_dim`.
        need_weights: Whether to also return the attention weights of each head.
        weight_attr: A `ParamAttr` or an initializer for the four projections' weights.
        bias_attr: The same for their biases. False leaves them out.

    Shape:
        The query and the output are `[batch, L, embed_dim]`, and the key is `[batch, S, kdim]`. The weights
        are `[batch, num_heads, L, S]`, and the mask broadcasts to that.

    Examples:
        >>> causal = dygrad.ones([5, 5], "bool").tril()
        >>> nn.MultiHeadAttention(8, 2)(dygrad.ones([3, 5, 8]), attn_mask=causal).shape
        [3, 5, 8]
    """

    class Cache(NamedTuple):
        """The keys and values so far, [batch, head, position, width]. Each call appends its own."""

        k: Tensor
        v: Tensor

    class StaticCache(NamedTuple):
        """Keys and values that are projected once, and stand in for those of each call."""

        k: Tensor
        v: Tensor

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
    ) -> None:
        super().__init__()
        self.embed_dim = integer(embed_dim, _OP, "embed_dim", 1)
        self.num_heads = integer(num_heads, _OP, "num_heads", 1)
        if self.embed_dim % self.num_heads:
            raise InvalidArgumentError(
                f"{_OP}: num_heads must divide embed_dim, but they are {num_heads} and {embed_dim}."
            )
        self.head_dim = self.embed_dim // self.num_heads
        self.kdim = self.embed_dim if kdim is None else integer(kdim, _OP, "kdim", 1)
        self.vdim = self.embed_dim if vdim is None else integer(vdim, _OP, "vdim", 1)
        self.dropout = real(dropout or 0.0, _OP, "dropout", 0, 1)
        self.need_weights = need_weights
        self.q_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)
        self.k_proj = Linear(self.kdim, embed_dim, weight_attr, bias_attr)
        self.v_proj = Linear(self.vdim, embed_dim, weight_attr, bias_attr)
        self.out_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)

    def _heads(self, projection: Layer, x: Tensor, arg: str) -> Tensor:
        if require_tensor(x, _OP, arg).ndim != 3:
            raise InvalidArgumentError(
                f"{_OP}: {arg} must be [batch, position, feature], but it is {x.shape}."
            )
        return swap_heads(reshape(projection(x), (*x._shape[:2], self.num_heads, self.head_dim)))

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The projected keys and values, as [batch, head, position, width]."""
        return self._heads(self.k_proj, key, "key"), self._heads(self.v_proj, value, "value")

    def gen_cache(self, key: Tensor, value: Tensor | None = None, type: Any = Cache) -> Any:
        """A StaticCache of the projected key and value; or a Cache that holds them as they are.

        With no value, a Cache starts empty, and takes its batch size from `key`.
        """
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if type is not self.Cache:
            raise InvalidTypeError(f"gen_cache: type must be Cache or StaticCache, but it is {type!r}.")
        if value is not None:
            return self.Cache(key, value)
        shape = (*require_tensor(key, "gen_cache", "key")._shape[:1], self.num_heads, 0, self.head_dim)
        return self.Cache(full(shape, 0.0, key.dtype, key._device), full(shape, 0.0, key.dtype, key._device))

    def _prepare_qkv(
        self, query: Tensor, key: Tensor, value: Tensor, cache: Cache | StaticCache | None = None
    ) -> tuple[Any, ...]:
        q = self._heads(self.q_proj, query, "query")
        if isinstance(cache, self.StaticCache):
            return q, cache.k, cache.v, cache
        k, v = self.compute_kv(key, value)
        if cache is None:
            return q, k, v
        if not isinstance(cache, self.Cache):
            raise InvalidTypeError(f"{_OP}: cache must come from gen_cache, but is a {type(cache).__name__}.")
        k, v = concat(cache.k, k, 2), concat(cache.v, v, 2)
        return q, k, v, self.Cache(k, v)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Cache | StaticCache | None = None,
    ) -> Any:
        """The result; in a tuple with the weights if `need_weights`, and then with the cache if one is given.

        Key and value default to the query. The mask broadcasts to [batch, head, query, key]. A float one is
        added to the scores, and any other is 0 where attention is not wanted.
        """
        key, value = query if key is None else key, query if value is None else value
        q, k, v, *caches = self._prepare_qkv(query, key, value, cache)
        mask = _convert_attention_mask(attn_mask, q.dtype)
        dropout = attention_dropout(self.dropout, self.training, _OP, "dropout")
        out, weights = attend(
            _OP, swap_heads(q), swap_heads(k), swap_heads(v), mask, None, False, dropout, self.need_weights
        )
        out = self.out_proj(reshape(out, (*out._shape[:2], self.num_heads * self.head_dim)))
        extras = [weights, *caches] if self.need_weights else caches
        return (out, *extras) if extras else out
