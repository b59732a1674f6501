"""Attention, norms and their matrix products, forward and backward, at the shapes of real networks."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.dialects import Dialect, Step, Tensor, Torch
from benchmarks.workloads import WORKLOADS, Build, Workload

Shape = tuple[int, ...]


def leaf(d: Dialect, shape: Shape, dtype: str = "float32") -> Tensor:
    d.leaves.append(d.tensor(d.normal(*shape).astype(dtype), grad=True))
    return d.leaves[-1]


def attend(d: Dialect, causal: bool, mask: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    call = partial(d.F.scaled_dot_product_attention, attn_mask=mask, is_causal=causal)
    if isinstance(d, Torch):
        return call(*(x.transpose(1, 2) for x in (q, k, v)), enable_gqa=q.shape != k.shape).transpose(1, 2)
    return call(q, k, v)


def attention(
    d: Dialect,
    shape: Shape,
    groups: int = 0,
    causal: bool = False,
    padded: bool = False,
    dtype: str = "float32",
) -> Step:
    batch, length, heads, width = shape
    keys = (batch, length, groups or heads, width)
    lengths = np.linspace(length // 2, length, batch).reshape(-1, 1, 1, 1)
    mask = d.tensor(np.arange(length) < lengths) if padded else None
    return d.forward_backward(
        partial(attend, d, causal, mask), *(leaf(d, s, dtype) for s in (shape, keys, keys))
    )


def decoding(d: Dialect, length: int, heads: int, groups: int, width: int) -> Step:
    """One new token attends to a cache."""
    q, k, v = (
        d.randn(1, 1, heads, width),
        d.randn(1, length, groups, width),
        d.randn(1, length, groups, width),
    )
    return lambda: attend(d, False, None, q, k, v)


def layer_norm(d: Dialect, shape: Shape, dtype: str = "float32") -> Step:
    inputs = (leaf(d, sizes, dtype) for sizes in (shape, shape[-1:], shape[-1:]))
    return d.forward_backward(lambda x, w, b: d.F.layer_norm(x, [shape[-1]], w, b), *inputs)


def rms_norm(d: Dialect, shape: Shape) -> Step:
    def normalize(x: Tensor, weight: Tensor) -> Tensor:
        result = d.F.rms_norm(x, [shape[-1]], weight, 1e-5)
        return result if isinstance(d, Torch) else result[0]

    return d.forward_backward(normalize, leaf(d, shape), leaf(d, shape[-1:]))


def batch_norm(d: Dialect, shape: Shape, ends_block: bool = False) -> Step:
    """A residual block ends with an addition and a ReLU."""
    running = [d.tensor(np.ones(shape[1], "float32")) for _ in range(2)]

    def normalize(x: Tensor, weight: Tensor, bias: Tensor, skip: Tensor = None) -> Tensor:
        if ends_block and d.fw.__name__ == "dygrad":
            return d.fw.incubate.nn.functional.fused_bn_add_act(x, skip, *running, weight, bias)
        out = d.F.batch_norm(x, *running, weight, bias, training=True)
        return d.F.relu(out + skip) if ends_block else out

    shapes = [shape, shape[1:2], shape[1:2]] + [shape] * ends_block
    return d.forward_backward(normalize, *(leaf(d, sizes) for sizes in shapes))


def group_norm(d: Dialect, shape: Shape, groups: int) -> Step:
    inputs = (leaf(d, sizes) for sizes in (shape, shape[1:2], shape[1:2]))
    return d.forward_backward(lambda x, w, b: d.F.group_norm(x, groups, weight=w, bias=b), *inputs)


def swiglu(d: Dialect, shape: Shape) -> Step:
    gate = (lambda x, y: d.F.silu(x) * y) if isinstance(d, Torch) else d.F.swiglu
    return d.forward_backward(gate, leaf(d, shape), leaf(d, shape))


def projection(d: Dialect, rows: int, n_in: int, n_out: int, dtype: str = "float32") -> Step:
    return d.forward_backward(d.fw.matmul, leaf(d, (rows, n_in), dtype), leaf(d, (n_in, n_out), dtype))


def shaped(build: Callable[..., Step], *args: object, **options: object) -> Build:
    return lambda d: build(d, *args, **options)


SHAPES = {
    "vit_attention": shaped(attention, (4, 197, 12, 64)),
    "swin_attention": shaped(attention, (64, 49, 3, 32)),
    "bert_padded_attention": shaped(attention, (4, 128, 12, 64), padded=True),
    "llama_grouped_attention": shaped(attention, (1, 512, 9, 64), groups=3, causal=True),
    "llama_wide_attention": shaped(attention, (1, 333, 8, 128), causal=True),
    "attention_float64": shaped(attention, (2, 200, 4, 40), causal=True, dtype="float64"),
    "llama_decoding": shaped(decoding, 700, 9, 3, 64),
    "vit_layer_norm": shaped(layer_norm, (8, 197, 768)),
    "swin_layer_norm": shaped(layer_norm, (4, 3136, 96)),
    "layer_norm_float64": shaped(layer_norm, (500, 333), "float64"),
    "llama_rms_norm": shaped(rms_norm, (512, 2048)),
    "resnet_early_batch_norm": shaped(batch_norm, (16, 64, 56, 56)),
    "resnet_late_batch_norm": shaped(batch_norm, (32, 512, 7, 7)),
    "resnet_block_end": shaped(batch_norm, (16, 128, 28, 28), ends_block=True),
    "mlp_batch_norm": shaped(batch_norm, (512, 400)),
    "unet_group_norm": shaped(group_norm, (2, 320, 32, 32), 32),
    "llama_swiglu": shaped(swiglu, (512, 1536)),
    "vit_projection": shaped(projection, 197, 768, 2304),
    "llama_projection": shaped(projection, 512, 576, 1536),
    "projection_float64": shaped(projection, 197, 384, 1001, "float64"),
}
WORKLOADS.update({name: Workload("sweep", build) for name, build in SHAPES.items()})
