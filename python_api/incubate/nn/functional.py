"""Functions that run as one kernel."""

from dygrad._binding.api import api
from dygrad._binding.numbers import choice
from dygrad.incubate.nn._transformer import (
    fused_layer_norm,
    fused_rms_norm,
    fused_rms_norm_ext,
    fused_rotary_position_embedding,
)
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import transpose
from dygrad.nn.functional._linear import affine
from dygrad.nn.functional._normalization import as_operand, normalize_channels, require_floating
from dygrad.nn.functional.activation import gelu, relu, swiglu
from dygrad.nn.functional.dropout import dropout
from dygrad.nn.functional.sdpa import attend, attention_dropout

__all__ = [
    "fused_layer_norm",
    "fused_rms_norm",
    "fused_rms_norm_ext",
    "fused_rotary_position_embedding",
    "fused_dropout_add",
    "fused_linear_activation",
    "fused_bn_add_act",
    "fused_dot_product_attention",
    "fused_linear",
    "fused_matmul_bias",
    "swiglu",
]


@api
def fused_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scaling_factor: float | None = None,
    training: bool = True,
    name: str | None = None,
) -> Tensor:
    """As nn.functional.scaled_dot_product_attention. An integer mask is 0 where attention is not wanted."""
    op = "fused_dot_product_attention"
    if attn_mask is not None and require_tensor(attn_mask, op, "attn_mask").dtype.is_integer:
        attn_mask = attn_mask != 0
    dropout = attention_dropout(dropout_p, training, op, "dropout_p")
    return attend(op, query, key, value, attn_mask, scaling_factor, is_causal, dropout)[0]


@api(owns_errors=True)
def fused_matmul_bias(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:
    """`x @ y + bias`, of matrices or batches of them."""
    return matmul(x, y, bias, transpose_x, transpose_y, 1.0, 1.0)


@api(owns_errors=True)
def fused_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    transpose_weight: bool = False,
    name: str | None = None,
) -> Tensor:
    """`x @ weight + bias`. The weight is [in, out], or with `transpose_weight` [out, in]."""
    if require_tensor(weight, "fused_linear", "weight").ndim != 2:
        raise InvalidArgumentError(f"fused_linear: weight must be a matrix, but it is {weight.shape}.")
    return affine(x, transpose(weight, (1, 0)) if transpose_weight else weight, bias)


@api
def fused_bn_add_act(
    x: Tensor,
    y: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = True,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    act: str | None = "relu",
    name: str | None = None,
) -> Tensor:
    """`act(batch_norm(x) + y)`, which ends a residual block, with no tensor in between.

    y has the shape of x, or is None. `act` is "relu" or None. The rest is as in nn.functional.batch_norm.
    """
    op = "fused_bn_add_act"
    rectify = act is not None and choice(act, op, "act", "relu", "identity") == "relu"
    y = as_operand(require_floating(x, op), y, op, "y")
    if y is not None and y._shape != x._shape:
        raise InvalidArgumentError(
            f"{op}: x and y must have one shape, but they are {x.shape} and {y.shape}."
        )
    return normalize_channels(
        op, x, running_mean, running_var, weight, bias, training, momentum, epsilon, data_format, y, rectify
    )


@api(owns_errors=True)
def fused_linear_activation(
    x: Tensor,
    y: Tensor,
    bias: Tensor,
    trans_x: bool = False,
    trans_y: bool = False,
    activation: str | None = None,
) -> Tensor:
    """`fused_matmul_bias`, then "relu", "gelu" in its tanh form, or nothing."""
    out = fused_matmul_bias(x, y, bias, trans_x, trans_y)
    if (
        activation is None
        or choice(activation, "fused_linear_activation", "activation", "gelu", "relu", "none") == "none"
    ):
        return out
    return relu(out) if activation == "relu" else gelu(out, True)


@api(owns_errors=True)
def fused_dropout_add(
    x: Tensor,
    y: Tensor,
    p: float = 0.5,
    training: bool = True,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """`nn.functional.dropout` of x, plus y."""
    return dropout(x, p, training=training, mode=mode) + require_tensor(y, "fused_dropout_add", "y")
