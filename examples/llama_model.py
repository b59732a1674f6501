"""A Llama decoder, and the loading of its weights from a Hugging Face checkpoint folder."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import dygrad as paddle
import dygrad.nn.functional as F
from dygrad import Tensor, nn

# For each layer, the keys and values of the positions seen so far.
Cache = dict[nn.Layer, tuple[Tensor, Tensor]]
Rotation = tuple[Tensor, Tensor]


@dataclass
class Config:
    vocabulary: int
    width: int
    inner_width: int
    layers: int
    heads: int
    key_heads: int
    head_width: int
    positions: int
    epsilon: float
    rope_base: float
    tied: bool
    stop_tokens: list[int]

    @classmethod
    def read(cls, path: Path) -> "Config":
        raw = json.loads(path.read_text("utf-8"))
        rope = raw.get("rope_scaling") or raw.get("rope_parameters") or {}
        settings = {**raw, "rope_type": rope.get("rope_type", rope.get("type", "default"))}
        supported = {
            "model_type": "llama",
            "hidden_act": "silu",
            "rope_type": "default",
            "attention_bias": False,
            "mlp_bias": False,
        }
        for key, value in supported.items():
            if settings.get(key, value) != value:
                raise ValueError(f"{path}: {key} is {settings[key]!r}, and only {value!r} is supported")
        stop = raw.get("eos_token_id")
        return cls(
            vocabulary=raw["vocab_size"],
            width=raw["hidden_size"],
            inner_width=raw["intermediate_size"],
            layers=raw["num_hidden_layers"],
            heads=raw["num_attention_heads"],
            key_heads=raw.get("num_key_value_heads") or raw["num_attention_heads"],
            head_width=raw.get("head_dim") or raw["hidden_size"] // raw["num_attention_heads"],
            positions=raw.get("max_position_embeddings", 2048),
            epsilon=raw.get("rms_norm_eps", 1e-6),
            rope_base=rope.get("rope_theta", raw.get("rope_theta", 10000.0)),
            tied=raw.get("tie_word_embeddings", False),
            stop_tokens=[stop] if isinstance(stop, int) else stop or [],
        )


def projection(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias_attr=False)


def rotate(x: Tensor, rotation: Rotation) -> Tensor:
    cos, sin = rotation
    first, second = paddle.chunk(x, 2, axis=-1)
    return paddle.concat([first * cos - second * sin, second * cos + first * sin], axis=-1)


class Attention(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.head_width = config.head_width
        self.q_proj = projection(config.width, config.heads * config.head_width)
        self.k_proj = projection(config.width, config.key_heads * config.head_width)
        self.v_proj = projection(config.width, config.key_heads * config.head_width)
        self.o_proj = projection(config.heads * config.head_width, config.width)

    def forward(self, x: Tensor, rotation: Rotation, cache: Cache | None) -> Tensor:
        batch, length, _ = x.shape
        by_head = [batch, length, -1, self.head_width]
        query = rotate(self.q_proj(x).reshape(by_head), rotation)
        key = rotate(self.k_proj(x).reshape(by_head), rotation)
        value = self.v_proj(x).reshape(by_head)
        mask = None
        if cache is not None:
            if self in cache:
                key, value = (paddle.concat(pair, axis=1) for pair in zip(cache[self], (key, value)))
                mask = paddle.ones([length, key.shape[1]], "bool").tril(key.shape[1] - length)
            cache[self] = key, value
        mixed = F.scaled_dot_product_attention(query, key, value, mask, is_causal=mask is None)
        return self.o_proj(mixed.reshape([batch, length, -1]))


class FeedForward(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.gate_proj = projection(config.width, config.inner_width)
        self.up_proj = projection(config.width, config.inner_width)
        self.down_proj = projection(config.inner_width, config.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class Block(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.input_layernorm = nn.RMSNorm(config.width, config.epsilon)
        self.self_attn = Attention(config)
        self.post_attention_layernorm = nn.RMSNorm(config.width, config.epsilon)
        self.mlp = FeedForward(config)

    def forward(self, x: Tensor, rotation: Rotation, cache: Cache | None) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), rotation, cache)
        return x + self.mlp(self.post_attention_layernorm(x))


class Llama(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding(config.vocabulary, config.width)
        self.layers = nn.LayerList([Block(config) for _ in range(config.layers)])
        self.norm = nn.RMSNorm(config.width, config.epsilon)
        self.lm_head = None if config.tied else projection(config.width, config.vocabulary)

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        """The logits of the token after each of `tokens`, which continue what `cache` holds."""
        start = next(iter(cache.values()))[0].shape[1] if cache else 0
        width = self.config.head_width
        frequencies = self.config.rope_base ** (-np.arange(0, width, 2) / width)
        angles = np.arange(start, start + tokens.shape[1])[:, None, None] * frequencies
        x = self.embed_tokens(tokens)
        rotation = paddle.to_tensor(np.cos(angles), x.dtype), paddle.to_tensor(np.sin(angles), x.dtype)
        for block in self.layers:
            x = block(x, rotation, cache)
        x = self.norm(x)
        if self.lm_head is None:
            return paddle.matmul(x, self.embed_tokens.weight, transpose_y=True)
        return self.lm_head(x)


def load_llama(folder: Path) -> Llama:
    """The model in `folder`, in float32."""
    model = Llama(Config.read(folder / "config.json"))
    state = {}
    for shard in sorted(folder.glob("model*.safetensors")) or [folder / "model.safetensors"]:
        for key, tensor in paddle.load(shard).items():
            if key.endswith("inv_freq") or (model.config.tied and key == "lm_head.weight"):
                continue
            # Hugging Face stores a linear layer's weight as [out, in].
            is_linear = key.endswith(("_proj.weight", "lm_head.weight"))
            state[key.removeprefix("model.")] = tensor.T if is_linear else tensor
    model.load_state_dict(state)
    return model
