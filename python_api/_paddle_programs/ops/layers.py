"""Activations, norms, embeddings and recurrent layers."""

from typing import Literal

import dygrad
from dygrad._capture.table import Metadata, Number, Numbers, Unconverted
from dygrad._paddle_programs.ops.table import TABLE, maps, same, scalar
from dygrad.kernels.core.dtype import DType, float32
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import recurrent
from dygrad.nn import functional as F
from dygrad.nn.utils._reparametrize import as_matrix, power_iteration, spectrally_normalized

same(
    F,
    """celu elu gelu hardshrink hardsigmoid leaky_relu log_softmax logsigmoid maxout relu selu sigmoid silu
    softplus softshrink softsign swiglu tanh tanh_shrink:tanhshrink thresholded_relu bilinear gather_tree
    channel_shuffle pixel_shuffle pixel_unshuffle temporal_shift grid_sample unfold fold""",
)
_CELLS = {
    "LSTM": recurrent.LSTM,
    "GRU": recurrent.GRU,
    "RNN_TANH": recurrent.TANH,
    "RNN_RELU": recurrent.RELU,
}


def layout(data_format: str, x: Tensor) -> str:
    """Paddle's ops say only whether the channels are last, and often in the letters of another rank."""
    spatial = "DHW"[5 - x.ndim :] if x.ndim != 3 else "L"
    return f"N{spatial}C" if data_format.endswith("C") and x.ndim > 2 else f"NC{spatial}"


@maps("hardtanh")
def hardtanh(x: Tensor, *, t_min: float, t_max: float) -> Tensor:
    return F.hardtanh(x, t_min, t_max)


@maps("relu6")
def relu6(x: Tensor, *, threshold: float = 6) -> Tensor:
    return F.relu6(x) if threshold == 6 else F.hardtanh(x, 0, threshold)


@maps("hardswish")
def hardswish(
    x: Tensor, *, threshold: Literal[6] = 6, scale: Literal[6] = 6, offset: Literal[3] = 3
) -> Tensor:
    return F.hardswish(x)


@maps("swish")
def swish(x: Tensor, *, beta: float = 1) -> Tensor:
    return F.silu(x) if beta == 1 else x * F.sigmoid(x * beta)


@maps("mish")
def mish(x: Tensor, *, threshold: Literal[20] = 20, **_: Literal[20]) -> Tensor:
    return F.mish(x)


TABLE["mish"].named["lambda"] = TABLE["mish"].named["threshold"]  # its name in PIR, which Python reserves


@maps("softmax")
def softmax(x: Tensor, *, axis: int = -1, data_format: str = "") -> Tensor:
    return F.softmax(x, axis)


@maps("prelu")
def prelu(
    x: Tensor, alpha: Tensor, *, mode: Literal["all", "channel", "element"], data_format: str = "NCHW"
) -> Tensor:
    if mode == "element":
        return dygrad.where(x > 0, x, x * alpha)
    return F.prelu(x, alpha.flatten(), layout(data_format, x))


@maps("rrelu", is_random=True)
def rrelu(x: Tensor, *, lower: float, upper: float, is_test: bool) -> Tensor:
    return F.rrelu(x, lower, upper, not is_test)


@maps("dropout", is_random=True)
def dropout(
    x: Tensor,
    seed_tensor: Metadata = None,
    p: Number = 0.5,
    *,
    is_test: bool = False,
    mode: Literal["upscale_in_train", "downgrade_in_infer", "downscale_in_infer"] = "downgrade_in_infer",
    seed: int = 0,
    fix_seed: Literal[False] = False,
) -> Tensor:
    return F.dropout(x, p, training=not is_test, mode=mode.replace("downgrade", "downscale"))


@maps("batch_norm", "sync_batch_norm")
def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float,
    data_format: str = "NCHW",
    momentum: float = 0.9,
    is_test: bool = False,
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
) -> Tensor:
    if not use_global_stats and (trainable_statistics or not is_test):
        axes = [0, *(range(1, x.ndim - 1) if data_format.endswith("C") else range(2, x.ndim))]
        mean, variance = x.mean(axes), x.var(axes, unbiased=False)
    return F.batch_norm(x, mean, variance, scale, bias, False, momentum, epsilon, layout(data_format, x))


@maps("layer_norm")
def layer_norm(
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float,
    begin_norm_axis: int,
) -> Tensor:
    shape = x.shape[begin_norm_axis:]
    scale, bias = (each if each is None or len(shape) == 1 else each.reshape(shape) for each in (scale, bias))
    return F.layer_norm(x, shape, scale, bias, epsilon)


@maps("group_norm")
def group_norm(
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float,
    groups: int,
    data_format: str = "NCHW",
) -> Tensor:
    return F.group_norm(x, groups, epsilon, scale, bias, layout(data_format, x))


@maps("instance_norm")
def instance_norm(
    x: Tensor, scale: Tensor | None = None, bias: Tensor | None = None, *, epsilon: float
) -> Tensor:
    return F.instance_norm(x, weight=scale, bias=bias, eps=epsilon, data_format=layout("NCHW", x))


@maps("spectral_norm")
def spectral_norm(weight: Tensor, u: Tensor, v: Tensor, *, dim: int, power_iters: int, eps: float) -> Tensor:
    if power_iters > 1000:
        raise ValueError(f"{power_iters} iterations are too many")
    matrix = as_matrix(weight, dim)
    return spectrally_normalized(weight, matrix, *power_iteration(matrix, u, v, power_iters, eps))


@maps("embedding")
def embedding(
    x: Tensor, weight: Tensor, *, padding_idx: int = -1, sparse: bool = False, is_sparse: bool = False
) -> Tensor:
    return F.embedding(x, weight, None if padding_idx == -1 else padding_idx)


@maps("one_hot")
def one_hot(x: Tensor, num_classes: Number, *, dtype: DType = float32) -> Tensor:
    return F.one_hot(x, num_classes).astype(dtype)


@maps("sequence_mask")
def sequence_mask(x: Tensor, max_len: Number, *, out_dtype: DType) -> Tensor:
    return F.sequence_mask(x, None if type(max_len) is int and max_len < 0 else max_len, out_dtype)


@maps("affine_grid")
def affine_grid(theta: Tensor, output_shape: Numbers, *, align_corners: bool) -> Tensor:
    return F.affine_grid(theta, output_shape, align_corners)


@maps("pad")
def pad(x: Tensor, pad_value: Unconverted, *, paddings: list[int]) -> Tensor:
    return F.pad(x, paddings, value=scalar(pad_value))


@maps("pad3d")
def pad3d(x: Tensor, paddings: Numbers, *, mode: str, pad_value: float, data_format: str) -> Tensor:
    return F.pad(x, paddings, mode, pad_value, data_format)


@maps("rnn")
def rnn(
    x: Tensor,
    first: list[Tensor],
    weights: list[Tensor],
    lengths: Tensor | None = None,
    dropout_state: Metadata = None,
    *,
    mode: Literal["LSTM", "GRU", "RNN_TANH", "RNN_RELU"],
    is_bidirec: bool,
    is_test: Literal[True],
    num_layers: int,
    input_size: int,
    hidden_size: int,
    dropout_prob: float = 0,
    seed: int = 0,
) -> tuple[Tensor, None, list[Tensor]]:
    """`weights` holds each cell's two matrices, and after all of those each cell's two biases."""
    directions, finals = 2 if is_bidirec else 1, []
    valid = None if lengths is None else dygrad.arange(x.shape[0])[:, None] < lengths
    matrices, biases = weights[: 2 * num_layers * directions], weights[2 * num_layers * directions :]
    for layer in range(num_layers):
        outputs = []
        for reverse in (False, True)[:directions]:
            i = layer * directions + reverse
            projected = dygrad.matmul(x, matrices[2 * i], transpose_y=True) + biases[2 * i]
            start = [*[state[i] for state in first], None][:2]
            operands = projected, *start, matrices[2 * i + 1], biases[2 * i + 1], valid
            states = recurrent.recurrence(*operands, _CELLS[mode], reverse)
            outputs.append(states[0])
            finals.append([state[0 if reverse else -1] for state in states[: len(first)]])
        x = dygrad.concat(outputs, 2) if is_bidirec else outputs[0]
    x = x if valid is None else dygrad.where(valid[..., None], x, dygrad.zeros([], x.dtype))
    return x, None, [dygrad.stack(each) for each in zip(*finals)]
