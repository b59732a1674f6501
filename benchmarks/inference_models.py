"""The models that benchmarks/inference.py serves. Each is built alike in dygrad and in PyTorch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.dialects import Dialect, Layer, Tensor, Torch
from benchmarks.workloads import mlp

Inputs = dict[str, np.ndarray]

LSTM_STEPS, ENCODER_TOKENS, MINILM_TOKENS = 64, 64, 128
TABLE_ROWS, FIELDS, FIELD_WIDTH = 100_000, 39, 8


class Model(NamedTuple):
    build: Callable[[Dialect], Layer]
    inputs: Callable[[np.random.Generator, int], Inputs]  # for a batch size
    multiply_adds: float  # in the plain products and convolutions of one sample
    published: Callable[[], str] | None = None  # the ONNX file that dygrad and ONNX Runtime start from


def layer(d: Dialect, parts: list[Layer], function: Callable[..., Tensor]) -> Layer:
    class Composed(d.Module):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.parts = d.List(parts)

        def forward(self, *inputs: Tensor) -> Tensor:
            return function(*inputs)

    return Composed()


def assign(d: Dialect, tensor: Tensor, array: np.ndarray) -> None:
    tensor.data.copy_(d.tensor(array)) if isinstance(d, Torch) else tensor.set_value(array)


def floats(*shape: int) -> Callable[[np.random.Generator, int], Inputs]:
    return lambda rng, batch: {"x": rng.standard_normal((batch, *shape), np.float32)}


def resnet18(d: Dialect) -> Layer:
    is_torch = isinstance(d, Torch)

    def unit(n_in: int, n_out: int, size: int, stride: int) -> Layer:
        settings, norm = (n_in, n_out, size, stride, size // 2), d.batch_norm(n_out)
        conv = d.nn.Conv2d(*settings, bias=False) if is_torch else d.nn.Conv2D(*settings, bias_attr=False)
        assign(d, conv.weight, d.normal(n_out, n_in, size, size, scale=(n_in * size * size) ** -0.5))
        mean, variance = (norm.running_mean, norm.running_var) if is_torch else (norm._mean, norm._variance)
        for tensor, center in (norm.weight, 1), (norm.bias, 0), (mean, 0), (variance, 1):
            assign(d, tensor, center + d.normal(n_out, scale=0.1))
        return d.nn.Sequential(conv, norm)

    def block(n_in: int, n_out: int) -> Layer:
        stride = n_out // n_in
        first, second = unit(n_in, n_out, 3, stride), unit(n_out, n_out, 3, 1)
        short = d.nn.Identity() if stride == 1 else unit(n_in, n_out, 1, stride)
        return layer(d, [first, second, short], lambda x: relu(second(relu(first(x))) + short(x)))

    relu = d.nn.ReLU(inplace=True) if is_torch else d.nn.ReLU()
    max_pool = d.nn.MaxPool2d if is_torch else d.nn.MaxPool2D
    average = d.nn.AdaptiveAvgPool2d if is_torch else d.nn.AdaptiveAvgPool2D
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = unit(3, 64, 7, 2), relu, max_pool(3, 2, 1)
    blocks = map(block, widths, widths[1:])
    return d.nn.Sequential(*stem, *blocks, average(1), d.nn.Flatten(), d.linear(512, 1000))


def lstm(d: Dialect) -> Layer:
    """Two layers, and a classifier on the last step."""
    rnn = d.nn.LSTM(128, 256, 2, batch_first=True) if isinstance(d, Torch) else d.nn.LSTM(128, 256, 2)
    for weight in rnn.parameters():
        assign(d, weight, d.normal(*weight.shape, scale=0.05))
    head = d.linear(256, 10)
    return layer(d, [rnn, head], lambda x: head(rnn(x)[0][:, -1]))


def transformer(d: Dialect) -> Layer:
    """Each framework's own encoder, which in PyTorch has a fused path for inference."""
    width, is_torch = 256, isinstance(d, Torch)
    options = {"batch_first": True} if is_torch else {}
    encoder = d.nn.TransformerEncoder(d.nn.TransformerEncoderLayer(width, 4, 1024, 0.0, "gelu", **options), 4)
    for block in encoder.layers:
        attention = block.self_attn
        q, k, v, attention.out_proj = (d.linear(width, width) for _ in range(4))
        block.linear1, block.linear2 = d.linear(width, 1024), d.linear(1024, width)
        if is_torch:
            attention.in_proj_weight.data = d.cat([q.weight, k.weight, v.weight]).detach()
            attention.in_proj_bias.data = d.cat([q.bias, k.bias, v.bias]).detach()
        else:
            attention.q_proj, attention.k_proj, attention.v_proj = q, k, v
    return encoder


def deepfefm(d: Dialect) -> Layer:
    first, second = np.triu_indices(FIELDS, 1)
    table = d.embedding(TABLE_ROWS, 1 + FIELD_WIDTH)
    matrices = d.parameter(d.normal(len(first), FIELD_WIDTH, FIELD_WIDTH, scale=0.05))
    deep = mlp(d, [FIELDS * FIELD_WIDTH + len(first), 64, 64, 1], d.nn.ReLU)
    if not isinstance(d, Torch):
        from examples.deepfefm import DeepFEFM

        net = DeepFEFM(TABLE_ROWS)
        net.table, net.pair_matrices, net.deep = table, matrices, deep
        return net
    lefts, rights = d.tensor(first), d.tensor(second)

    def forward(ids: Tensor) -> Tensor:
        rows = table(ids)
        embeddings = rows[:, :, 1:]
        by_field, symmetric = embeddings.transpose(0, 1), matrices + matrices.transpose(1, 2)
        left, right = by_field.index_select(0, lefts), by_field.index_select(0, rights)
        pairs = (left @ symmetric * right).sum(2).t()
        return rows[:, :, 0].sum(1) + pairs.sum(1) + deep(d.cat([embeddings.flatten(1), pairs], 1))[:, 0]

    return layer(d, [table, deep, d.nn.ParameterList([matrices])], forward)


def minilm_file() -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def minilm(d: Dialect) -> Layer:
    """For PyTorch: BERT on its fused functions, with the weights of the published file."""
    import onnx

    graph, F = onnx.load(minilm_file()).graph, d.F
    stored: dict[str, Any] = {item.name: onnx.numpy_helper.to_array(item) for item in graph.initializer}
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in stored:
            name = node.name.strip("/").replace("/", ".").replace("MatMul", "weight")
            stored[name] = stored.pop(node.input[1]).T.copy()
    weights = {name: d.tensor(array) for name, array in stored.items()}

    def linear(name: str, x: Tensor) -> Tensor:
        return F.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(name: str, x: Tensor) -> Tensor:
        return F.layer_norm(
            x, [384], *[weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias")], 1e-12
        )

    def forward(ids: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        words, kinds, places = (
            weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "token_type", "position")
        )
        x = norm("embeddings", F.embedding(ids, words) + F.embedding(types, kinds) + places[: ids.shape[1]])
        keeps = mask[:, None, None].bool()
        for at in [f"encoder.layer.{number}" for number in range(6)]:
            q, k, v = (
                linear(f"{at}.attention.self.{name}", x).unflatten(2, (12, 32)).transpose(1, 2)
                for name in ("query", "key", "value")
            )
            mixed = F.scaled_dot_product_attention(q, k, v, keeps).transpose(1, 2).flatten(2)
            x = norm(f"{at}.attention.output", x + linear(f"{at}.attention.output.dense", mixed))
            hidden = F.gelu(linear(f"{at}.intermediate.dense", x))
            x = norm(f"{at}.output", x + linear(f"{at}.output.dense", hidden))
        return x

    return layer(d, [], forward)


def sentences(rng: np.random.Generator, batch: int) -> Inputs:
    ids = rng.integers(1000, 30000, (batch, MINILM_TOKENS))
    mask = np.arange(MINILM_TOKENS) < rng.integers(MINILM_TOKENS // 2, MINILM_TOKENS + 1, (batch, 1))
    return {"input_ids": ids * mask, "attention_mask": mask.astype(np.int64), "token_type_ids": ids * 0}


def encoder_work(layers: int, tokens: int, width: int) -> float:
    return layers * tokens * (12 * width * width + 2 * tokens * width)


MODELS = {
    "mlp": Model(lambda d: mlp(d, [784, 512, 256, 10], d.nn.ReLU), floats(784), 784 * 512 + 522 * 256),
    "resnet18": Model(resnet18, floats(3, 224, 224), 1.814e9),
    "lstm": Model(lstm, floats(LSTM_STEPS, 128), LSTM_STEPS * 1024 * (128 + 3 * 256)),
    "transformer": Model(transformer, floats(ENCODER_TOKENS, 256), encoder_work(4, ENCODER_TOKENS, 256)),
    "deepfefm": Model(
        deepfefm,
        lambda rng, batch: {"ids": rng.integers(0, TABLE_ROWS, (batch, FIELDS))},
        741 * 72 + 1118 * 64,
    ),
    "minilm": Model(minilm, sentences, encoder_work(6, MINILM_TOKENS, 384), minilm_file),
}
