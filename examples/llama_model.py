"""A Llama decoder, and the loading of its weights from a Hugging Face checkpoint folder."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import dygrad as paddle
import dygrad.nn.functional as F
from dygrad import Tensor, nn
from dygrad.incubate.nn.functional import swiglu

# For each layer, the keys and values of the positions seen so far.
Cache = dict[nn.Layer, tuple[Tensor, Tensor]]
Rotation = tuple[Tensor, Tensor]

# Any other value of these keys in config.json asks for something that this model does not do.
FIXED_SETTINGS = {
    "model_type": "llama",
    "hidden_act": "silu",
    "attention_bias": False,
    "attention_dropout": 0,
    "mlp_bias": False,
    "rope_type": "default",
    "rope_interleaved": False,
    "partial_rotary_factor": 1,
    "sliding_window": None,
    "quantization_config": None,
    "auto_map": None,
}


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
        try:
            raw = json.loads(path.read_bytes())
            if not isinstance(raw, dict):
                raise ValueError("it must hold a JSON object")
            return cls.parse({key: value for key, value in raw.items() if value is not None})
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> "Config":
        # Newer checkpoints keep the rotary settings in a section of their own.
        rope = raw.get("rope_scaling") or raw.get("rope_parameters") or {}
        settings = {**raw, "rope_type": rope.get("type", "default"), **rope}
        for key, value in FIXED_SETTINGS.items():
            if settings.get(key, value) != value:
                raise ValueError(f"{key} is {settings[key]!r}, and only {value!r} is implemented")

        def positive(key: str, default: float | None = None, kind: type = int) -> Any:
            value: Any = settings.get(key, default)
            if type(value) not in (int, kind) or not 0 < value < math.inf:
                raise ValueError(f"{key} must be a positive {kind.__name__}, but it is {value!r}")
            return value

        width, heads = positive("hidden_size"), positive("num_attention_heads")
        key_heads, head_width = positive("num_key_value_heads", heads), positive("head_dim", width // heads)
        if heads % key_heads or head_width % 2:
            raise ValueError("num_key_value_heads must divide num_attention_heads, and head_dim must be even")
        stop = raw.get("eos_token_id", [])
        return cls(
            vocabulary=positive("vocab_size"),
            width=width,
            inner_width=positive("intermediate_size"),
            layers=positive("num_hidden_layers"),
            heads=heads,
            key_heads=key_heads,
            head_width=head_width,
            positions=positive("max_position_embeddings", 2048),
            epsilon=positive("rms_norm_eps", 1e-6, float),
            rope_base=positive("rope_theta", 10000.0, float),
            tied=raw.get("tie_word_embeddings", False),
            stop_tokens=stop if isinstance(stop, list) else [stop],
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
                # is_causal would align the first query with the first key, not the last with the last.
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
        return self.down_proj(swiglu(self.gate_proj(x), self.up_proj(x)))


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
        # In float64, which late positions need and only the CPU is sure to have.
        positions = paddle.arange(start, start + tokens.shape[1], dtype="float64", device="cpu")
        angles = positions[:, None, None] * frequencies
        x = self.embed_tokens(tokens)
        rotation = angles.cos().astype(x.dtype).to(x.place), angles.sin().astype(x.dtype).to(x.place)
        for block in self.layers:
            x = block(x, rotation, cache)
        x = self.norm(x)
        if self.lm_head is None:
            return paddle.matmul(x, self.embed_tokens.weight, transpose_y=True)
        return self.lm_head(x)


def load_llama(folder: Path) -> Llama:
    """The model in `folder`, in float32."""
    config = Config.read(folder / "config.json")
    files = [folder / "model.safetensors"]
    if not files[0].exists():
        files = sorted(folder.glob("model-*-of-*.safetensors")) or files
    state = {}
    for file in files:
        for key, tensor in paddle.load(file).items():
            # Hugging Face stores a linear layer's weight as [out, in].
            is_linear = key.endswith(("_proj.weight", "lm_head.weight"))
            if not key.endswith("rotary_emb.inv_freq"):
                state[key.removeprefix("model.")] = tensor.T if is_linear else tensor
    if config.tied and "lm_head.weight" in state:
        head = state.pop("lm_head.weight").T
        if not paddle.equal_all(head, state.setdefault("embed_tokens.weight", head)):
            raise ValueError(f"{folder}: tie_word_embeddings is set, but lm_head and embed_tokens differ")
    model = Llama(config)
    try:
        model.load_state_dict(state)
    except (ValueError, RuntimeError) as error:
        raise ValueError(f"{folder}: the weights do not fit config.json. {error}") from None
    return model
