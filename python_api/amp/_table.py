"""The dtype that each op runs in under autocast."""

from __future__ import annotations

from enum import Enum

from dygrad.kernels.core.op import Op
from dygrad.kernels.core.views import View


class Precision(Enum):
    HALF = "half"  # products: faster in a half type, and summed in float32 anyway
    FLOAT32 = "float32"
    FLOAT32_AT_O1 = "float32 at O1"  # results of a wide range; at O2, as WIDEST
    WIDEST = "widest"  # float32 if the inputs differ
    UNTOUCHED = "untouched"  # moves, makes or picks values, or has no floating-point input


_NAMES = {
    Precision.HALF: "matmul conv conv_transpose attention",
    Precision.FLOAT32: """
        binary_cross_entropy inverse solve pinv det slogdet cholesky qr svd svdvals eigh eigvalsh eig rfft
        as_complex
    """,
    Precision.FLOAT32_AT_O1: """
        exp expm1 log log1p log2 log10 logaddexp pow square reciprocal rsqrt tan asin acos sinh cosh atanh
        softplus tanhshrink sum mean prod cumsum cumprod euclidean_norm softmax log_softmax logsumexp
        cross_entropy sigmoid_cross_entropy squared_error huber layer_norm rms_norm group_norm
        lgamma digamma polygamma erfinv
    """,
    Precision.WIDEST: """
        add subtract multiply divide floor_divide remainder negative abs sign copysign sqrt multiply_add lerp
        hypot maximum minimum clip floor ceil trunc round sin cos atan atan2 asinh acosh erf erfc normal_cdf
        tanh sigmoid log_sigmoid softsign relu leaky_relu elu hardtanh hardsigmoid hardswish silu gelu
        gelu_tanh mish swiglu where equal not_equal less_than less_equal greater_than greater_equal isclose
        max min concat index_add index_put dropout max_pool avg_pool recurrence projected_recurrence
        batch_norm batch_norm_relu fixed_batch_norm fixed_batch_norm_relu
    """,
    Precision.UNTOUCHED: """
        cast clone transfer embed split take embedding ravel_index true_positions argmax argmin argsort
        isnan isinf isfinite signbit bitwise_and bitwise_or bitwise_xor bitwise_not left_shift right_shift
        top_positions insertion_points as_real conjugate complex_multiply complex_divide complex_pow
        complex_function fft irfft resample vet
        moving_average descend
    """,
}
PRECISIONS = {name: precision for precision, names in _NAMES.items() for name in names.split()}

# Ops that take float32 parameters, statistics or masks beside half data. Only these inputs are cast.
DATA_INPUTS = {
    "attention": ("query", "key", "value"),
    "cross_entropy": ("x",),
    **dict.fromkeys(["layer_norm", "rms_norm", "group_norm"], ("x",)),
    **dict.fromkeys(
        ["batch_norm", "batch_norm_relu", "fixed_batch_norm", "fixed_batch_norm_relu"], ("x", "residual")
    ),
}

# Paddle's names in custom lists, where they are not dygrad's with a prefix or a suffix.
_PADDLE_NAMES = {
    "conv": "conv1d conv2d conv3d depthwise_conv2d",
    "conv_transpose": "conv1d_transpose conv2d_transpose conv3d_transpose depthwise_conv2d_transpose",
    "matmul": "linear bmm einsum addmm baddbmm fused_gemm_epilogue",
    "attention": "flash_attn flash_attention scaled_dot_product_attention fused_dot_product_attention",
    "subtract": "sub",
    "divide": "div",
    "remainder": "mod",
    "multiply_add": "scale",
    "silu": "swish",
    "hardswish": "hard_swish",
    "hardsigmoid": "hard_sigmoid",
    "tanhshrink": "tanh_shrink",
    "cross_entropy": "softmax_with_cross_entropy cross_entropy_with_softmax c_softmax_with_cross_entropy",
    "sigmoid_cross_entropy": "sigmoid_cross_entropy_with_logits",
    "huber": "huber_loss",
    "euclidean_norm": "p_norm pnorm frobenius_norm",
    "group_norm": "instance_norm",
    "embedding": "lookup_table c_embedding",
    "reshape": "reshape2 flatten flatten_contiguous_range squeeze squeeze2 unsqueeze unsqueeze2",
    "transpose": "transpose2",
    "subscript": "slice strided_slice",
    "take": "gather gather_nd index_select",
    "max_pool": "max_pool2d_with_index",
    "max_pool avg_pool": "pool2d pool3d",
    "batch_norm batch_norm_relu fixed_batch_norm fixed_batch_norm_relu": "batch_norm sync_batch_norm",
    "recurrence": "rnn",
}
_OWN_NAMES = {name: ops.split() for ops, names in _PADDLE_NAMES.items() for name in names.split()} | {
    "mul": ["matmul"],
    "elementwise_mul": ["multiply"],
    "elementwise_max": ["maximum"],
    "elementwise_min": ["minimum"],
}


def own_names(name: str) -> list[str]:
    """The ops that a name in a custom list may stand for."""
    plain = name.removeprefix("elementwise_").removeprefix("reduce_").removesuffix("_v2")
    return _OWN_NAMES.get(name) or _OWN_NAMES.get(plain, [plain])


def precision_of(op: Op) -> Precision | None:
    """None for an op that the table lacks."""
    writes = not op.outputs or op.name.endswith("_")
    if writes or not op.inputs or isinstance(op, View) or op.name.endswith("_grad"):
        return Precision.UNTOUCHED
    return PRECISIONS.get(op.name)
