"""Attention with PyTorch's weights and masks."""

import math
from typing import Any

from dygrad import nn
from dygrad._binding.numbers import integer, real
from dygrad.compat.nn._layers import Linear
from dygrad.compat.nn.functional import linear
from dygrad.kernels.core.dtype import DTypeLike, bool_
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops._matrices import diagonal_numbers
from dygrad.kernels.ops.copy import concat, embed, full
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import broadcast, reshape, transpose
from dygrad.nn.functional.sdpa import attend, attention_dropout
from dygrad.nn.initializer import XavierNormal, XavierUniform

__all__ = ["MultiheadAttention"]

_OP = "MultiheadAttention"


class MultiheadAttention(nn.Layer):
    """Attention over [position, batch, width], or [batch, position, width] with `batch_first`.

    `add_bias_kv` appends a learnt key and value, and `add_zero_attn` one of zeros. No mask hides those.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        width = self.embed_dim = integer(embed_dim, _OP, "embed_dim", 1)
        self.num_heads = integer(num_heads, _OP, "num_heads", 1)
        self.head_dim, odd = divmod(width, self.num_heads)
        if odd:
            raise InvalidArgumentError(f"{_OP}: num_heads must divide {width}, but it is {num_heads}.")
        self.kdim, self.vdim = width if kdim is None else kdim, width if vdim is None else vdim
        self.dropout, self.batch_first = real(dropout, _OP, "dropout", 0, 1), batch_first
        self.add_bias_kv, self.add_zero_attn = add_bias_kv, add_zero_attn
        is_packed = self.kdim == self.vdim == width

        def parameter(wanted: bool, *shape: int) -> Any:
            start = {2: XavierUniform(), 3: XavierNormal()}.get(len(shape))
            return self.create_parameter(
                shape, None if wanted else False, dtype, len(shape) != 2, start, device
            )

        self.in_proj_weight = parameter(is_packed, 3 * width, width)
        self.in_proj_bias = parameter(is_packed and bias, 3 * width)
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            parameter(not is_packed, width, size) for size in (width, self.kdim, self.vdim)
        )
        self.q_proj_bias, self.k_proj_bias, self.v_proj_bias = (
            parameter(not is_packed and bias, width) for _ in range(3)
        )
        self.out_proj = Linear(width, width, bias, device, dtype)
        self.bias_k, self.bias_v = (parameter(add_bias_kv, 1, 1, width) for _ in range(2))

    def _project(self, inputs: list[Tensor]) -> list[Tensor]:
        if self.in_proj_weight is None:
            weights = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
            return list(map(linear, inputs, weights, (self.q_proj_bias, self.k_proj_bias, self.v_proj_bias)))
        if inputs[0] is inputs[1] is inputs[2]:
            return linear(inputs[0], self.in_proj_weight, self.in_proj_bias).chunk(3, -1)
        biases = [None] * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        return list(map(linear, inputs, self.in_proj_weight.chunk(3), biases))

    def _mask(
        self, q: Tensor, keys: int, padding: Tensor | None, mask: Tensor | None, is_causal: bool
    ) -> Tensor | None:
        """What is added to the scores, as [batch, head, query, key] or less."""
        (batch, queries, _), zero = q._shape, full((), 0, q.dtype, q._device)
        masks = [diagonal_numbers(broadcast(zero, (queries, keys))) > 0] if is_causal else []
        if mask is not None:
            shapes = (queries, keys), (batch * self.num_heads, queries, keys)
            if require_tensor(mask, _OP, "attn_mask").ndim != 4 and mask._shape not in shapes:
                raise InvalidArgumentError(
                    f"{_OP}: attn_mask must be {list(shapes[0])} or {list(shapes[1])}, but is {mask.shape}."
                )
            masks = [reshape(mask, (batch, self.num_heads, queries, keys)) if mask.ndim == 3 else mask]
        if padding is not None:
            if require_tensor(padding, _OP, "key_padding_mask")._shape not in (
                (batch, keys),
                (batch * keys,),
            ):
                raise InvalidArgumentError(
                    f"{_OP}: key_padding_mask must be {[batch, keys]}, but it is {padding.shape}."
                )
            masks.append(reshape(padding, (batch, 1, 1, keys)))
        if not masks:
            return None
        total = sum((where(one, -math.inf, zero) if one.dtype is bool_ else one for one in masks), zero)
        added = bool(self.add_bias_kv) + bool(self.add_zero_attn)
        return embed(total, (*total._shape[:-1], keys + added), (..., slice(keys))) if added else total

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result, and the weights of each head or their mean. The batch axis may be left out.

        A bool mask is true where attention is forbidden. `is_causal` stands for `attn_mask` if there is none.
        """
        inputs = [require_tensor(x, _OP, "each input") for x in (query, key, value)]
        if not query.ndim == key.ndim == value.ndim or query.ndim not in (2, 3):
            raise InvalidArgumentError(
                f"{_OP}: the inputs must all have two axes or three, but are {[x.shape for x in inputs]}."
            )
        is_batched = query.ndim == 3
        order = (0, 1, 2) if self.batch_first or not is_batched else (1, 0, 2)
        q, k, v = (transpose(x, order) if is_batched else x[None] for x in self._project(inputs))
        extras = [(self.bias_k, self.bias_v)] if self.add_bias_kv else []
        extras += [(full((), 0, k.dtype, k._device),) * 2] if self.add_zero_attn else []
        is_fused = is_causal and not extras and attn_mask is None
        mask = self._mask(q, k._shape[1], key_padding_mask, attn_mask, is_causal and not is_fused)
        for pair in extras:
            k, v = (
                concat(x, broadcast(one, (x._shape[0], 1, self.embed_dim)), 1) for x, one in zip((k, v), pair)
            )
        q, k, v = (reshape(x, (*x._shape[:2], self.num_heads, self.head_dim)) for x in (q, k, v))
        dropout = attention_dropout(self.dropout, self.training, _OP, "dropout")
        out, weights = attend(_OP, q, k, v, mask, None, is_fused, dropout, need_weights)
        out = self.out_proj(transpose(reshape(out, (*q._shape[:2], self.embed_dim)), order))
        if weights is not None:
            weights = weights.mean(1) if average_attn_weights else weights
            weights = weights if is_batched else weights[0]
        return out if is_batched else out[0], weights
