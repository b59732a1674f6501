"""The Transformer of "Attention Is All You Need", and its parts. Inputs are [batch, position, feature]."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from dygrad._binding.numbers import integer
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import default_dtype
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.memory import LAYER_BYTES, require_room
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.attention import causally_masked
from dygrad.kernels.ops.copy import full
from dygrad.nn.layer._attention import MultiHeadAttention, _convert_attention_mask as _convert_attention_mask
from dygrad.nn.layer.activation import named_activation
from dygrad.nn.layer.common import Dropout, Linear
from dygrad.nn.layer.container import LayerList
from dygrad.nn.layer.layers import Layer
from dygrad.nn.layer.norm import LayerNorm
from dygrad.nn.param_attr import ParamAttrLike, as_param_attr

__all__ = [
    "MultiHeadAttention",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

_Attrs = ParamAttrLike | Sequence[ParamAttrLike]


def _convert_param_attr_to_list(param_attr: _Attrs, n: int) -> list[Any]:
    """An attribute for each of n parts. One that is shared has the part's number added to its name."""
    if isinstance(param_attr, (list, tuple)):
        if len(param_attr) != n:
            raise InvalidArgumentError(
                f"Transformer: a list of weight_attr or bias_attr must have {n} items, not {len(param_attr)}."
            )
        return list(param_attr)
    copies = [copy.copy(as_param_attr(param_attr)) for _ in range(n)]  # type: ignore[arg-type]
    for number, attr in enumerate(copies):
        if attr is not None and attr.name:
            attr.name = f"{attr.name}_{number}"
    return [attr or False for attr in copies]


class _Block(Layer):
    """Attention layers, then a feed-forward network. Each has a residual, a dropout and a norm.

    `attn_dropout` and `act_dropout` default to `dropout`. `weight_attr` and `bias_attr` may be lists, with an
    item for each attention layer and one for the network.
    """

    _attentions: tuple[str, ...]
    self_attn: MultiHeadAttention
    norm1: LayerNorm
    norm2: LayerNorm
    dropout1: Dropout
    dropout2: Dropout

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: _Attrs = None,
        bias_attr: _Attrs = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        config = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self._config = config  # from which a stack makes more layers
        op, parts = type(self).__name__, len(self._attentions) + 1
        integer(dim_feedforward, op, "dim_feedforward", 1)
        self.activation = named_activation(activation, op, "activation")
        self.normalize_before = normalize_before
        weights, biases = (_convert_param_attr_to_list(attr, parts) for attr in (weight_attr, bias_attr))
        rate = dropout if attn_dropout is None else attn_dropout
        for name, weight, bias in zip(self._attentions, weights, biases):
            setattr(self, name, MultiHeadAttention(d_model, nhead, rate, weight_attr=weight, bias_attr=bias))
        self.linear1 = Linear(d_model, dim_feedforward, weights[-1], biases[-1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[-1], biases[-1])
        for part in range(1, parts + 1):
            setattr(self, f"norm{part}", LayerNorm(d_model, layer_norm_eps))
        for part in range(1, parts + 1):
            setattr(self, f"dropout{part}", Dropout(dropout))

    def _attend(
        self,
        attention: Layer,
        norm: Layer,
        dropout: Layer,
        x: Tensor,
        memory: Tensor | None,
        mask: Tensor | None,
        cache: Any,
    ) -> tuple[Tensor, Any]:
        """With no memory, x attends to itself."""
        query = norm(x) if self.normalize_before else x
        memory = query if memory is None else memory
        if cache is None:
            out = attention(query, memory, memory, mask)
        else:
            out, cache = attention(query, memory, memory, mask, cache)
        out = x + dropout(out)
        return out if self.normalize_before else norm(out), cache

    def _feed_forward(self, norm: Layer, dropout: Layer, x: Tensor) -> Tensor:
        hidden = self.activation(self.linear1(norm(x) if self.normalize_before else x))
        out = x + dropout(self.linear2(self.dropout(hidden)))
        return out if self.normalize_before else norm(out)


class TransformerEncoderLayer(_Block):
    """Self-attention and a feed-forward network. `normalize_before` chooses pre-norm over post-norm."""

    _attentions = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        """The result, and with a cache also the new cache."""
        out, cache = self._attend(self.self_attn, self.norm1, self.dropout1, src, None, src_mask, cache)
        out = self._feed_forward(self.norm2, self.dropout2, out)
        return out if cache is None else (out, cache)

    def gen_cache(self, src: Tensor) -> Any:
        """An empty Cache for self-attention."""
        return self.self_attn.gen_cache(src)


class TransformerDecoderLayer(_Block):
    """Self-attention, attention to the encoder's memory, and a feed-forward network."""

    _attentions = ("self_attn", "cross_attn")
    cross_attn: MultiHeadAttention
    norm3: LayerNorm
    dropout3: Dropout

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        """The result, and with a cache also the new cache."""
        past, fixed = (None, None) if cache is None else cache
        out, past = self._attend(self.self_attn, self.norm1, self.dropout1, tgt, None, tgt_mask, past)
        out, fixed = self._attend(self.cross_attn, self.norm2, self.dropout2, out, memory, memory_mask, fixed)
        out = self._feed_forward(self.norm3, self.dropout3, out)
        return out if cache is None else (out, (past, fixed))

    def gen_cache(self, memory: Tensor) -> tuple[Any, Any]:
        """An empty Cache for self-attention, and a StaticCache of the memory."""
        fixed = self.cross_attn.gen_cache(memory, memory, self.cross_attn.StaticCache)
        return self.self_attn.gen_cache(memory), fixed


class _Stack(Layer):
    """The given layer, then others of the same settings with weights of their own, and a last norm."""

    def __init__(self, layer: Any, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        op = type(self).__name__
        self.num_layers = integer(num_layers, op, "num_layers", 0)
        require_room(self.num_layers, LAYER_BYTES, op, "num_layers")
        if (self.num_layers and layer is None) or (self.num_layers > 1 and not hasattr(layer, "_config")):
            raise InvalidTypeError(
                f"{op}: the layer must be a {op}Layer, but it is a {type(layer).__name__}."
            )
        self.layers = LayerList(
            [type(layer)(**layer._config) if i else layer for i in range(self.num_layers)]
        )
        self.norm = norm

    def _run(self, x: Tensor, others: tuple[Tensor, ...], masks: dict[str, Tensor | None], cache: Any) -> Any:
        if isinstance(cache, dict):
            raise InvalidTypeError(
                f"{type(self).__name__}: cache must be the list from gen_cache, not a dict."
            )
        if cache is not None and len(cache) != len(self.layers):
            raise InvalidArgumentError(
                f"{type(self).__name__}: cache needs an item for each of {len(self.layers)} layers, but it "
                f"has {len(cache)}."
            )
        caches = []
        for number, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *others, **masks)
            else:
                x, new = layer(x, *others, **masks, cache=cache[number])
                caches.append(new)
        if self.norm is not None:
            x = self.norm(x)
        return x if cache is None else (x, caches)


class TransformerEncoder(_Stack):
    """`num_layers` encoder layers like the given one, each with weights of its own, and then `norm`."""

    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        return self._run(src, (), {"src_mask": src_mask}, cache)

    def gen_cache(self, src: Tensor) -> list[Any]:
        """An empty Cache for each layer."""
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_Stack):
    """`num_layers` decoder layers like the given one, each with weights of its own, and then `norm`."""

    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        return self._run(tgt, (memory,), {"tgt_mask": tgt_mask, "memory_mask": memory_mask}, cache)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """A pair of caches for each layer; or with `do_zip`, all the Caches and all the StaticCaches."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches)) if do_zip else caches


def _encoder_and_decoder_attrs(attr: _Attrs) -> tuple[_Attrs, _Attrs]:
    if not isinstance(attr, (list, tuple)):
        return attr, attr
    if not 1 <= len(attr) <= 3:
        raise InvalidArgumentError(
            f"Transformer: a list of weight_attr or bias_attr must have 1 to 3 items, not {len(attr)}."
        )
    return [attr[0], attr[-1]], [attr[0], attr[1 if len(attr) == 3 else 0], attr[-1]]


class Transformer(Layer):
    """A Transformer with an encoder and a decoder.

    `weight_attr` and `bias_attr` may be lists. One item serves all parts. Two are for attention and the
    feed-forward networks. Three are for self-attention, attention to the memory, and the feed-forward
    networks.
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: _Attrs = None,
        bias_attr: _Attrs = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        for arg, part in (("custom_encoder", custom_encoder), ("custom_decoder", custom_decoder)):
            if part is not None and not callable(part):
                raise InvalidTypeError(
                    f"Transformer: {arg} must be a Layer, but it is a {type(part).__name__}."
                )
        weights, biases = _encoder_and_decoder_attrs(weight_attr), _encoder_and_decoder_attrs(bias_attr)
        settings = d_model, nhead, dim_feedforward, dropout, activation, attn_dropout, act_dropout
        if custom_encoder is None:
            layer: Layer = TransformerEncoderLayer(*settings, normalize_before, weights[0], biases[0])
            custom_encoder = TransformerEncoder(layer, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            layer = TransformerDecoderLayer(*settings, normalize_before, weights[1], biases[1])
            custom_decoder = TransformerDecoder(layer, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead = d_model, nhead

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Any:
        memory = self.encoder(src, src_mask=src_mask)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int | Tensor) -> Tensor:
        """A mask to add, which hides each position's future: -inf above the diagonal, and 0 elsewhere."""
        size = integer(length, "generate_square_subsequent_mask", "length", 0)
        return causally_masked(full((size, size), 0.0, default_dtype(), as_device(None)))
