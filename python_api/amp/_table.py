"""The dtype that each op runs in under autocast."""

from __future__ import annotations

from enum import Enum
from typing import Any

from dygrad import _lazy
from dygrad._function import Function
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
        complex_function fft irfft resample reroute vet
        moving_average descend
    """,
}
PRECISIONS = {name: precision for precision, names in _NAMES.items() for name in names.split()}

# Functions that count as one op, as those that they consist of would give them too narrow a result.
FUNCTIONS = dict.fromkeys(["dot", "mv", "bilinear"], Precision.WIDEST) | dict.fromkeys(
    [
        "dist",
        "vecdot",
        "kl_div",
        "nll_loss",
        "l1_loss",
        "log_loss",
        "triplet_margin_loss",
        "margin_ranking_loss",
        "soft_margin_loss",
        "multi_label_soft_margin_loss",
        "hinge_embedding_loss",
        "cosine_embedding_loss",
        "sigmoid_focal_loss",
    ],
    Precision.FLOAT32_AT_O1,
)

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
    "matmul": "linear fc fused_gemm_epilogue matmul_with_flatten",
    "attention": """
        flash_attn flash_attention scaled_dot_product_attention fused_dot_product_attention
        memory_efficient_attention
    """,
    "cross_entropy": """
        softmax_with_cross_entropy cross_entropy_with_softmax c_softmax_with_cross_entropy cross_entropy2
    """,
    "euclidean_norm norm vector_norm": "p_norm pnorm frobenius_norm l1_norm squared_l2_norm",
    "embedding": "lookup_table c_embedding",
    "reshape": "reshape2 flatten flatten2 flatten_contiguous_range squeeze squeeze2 unsqueeze unsqueeze2",
    "subscript": "slice strided_slice",
    "take": "gather gather_nd index_select",
    "max_pool": "max_pool2d_with_index max_pool3d_with_index",
    "max_pool avg_pool": "pool2d pool3d",
    "batch_norm batch_norm_relu fixed_batch_norm fixed_batch_norm_relu": "batch_norm sync_batch_norm",
    "recurrence projected_recurrence project_inputs": "rnn lstm gru cudnn_lstm",
    "interpolate": "linear_interp bilinear_interp trilinear_interp bicubic_interp nearest_interp",
    "max_unpool1d max_unpool2d max_unpool3d": "unpool unpool3d",
    "tril triu": "tril_triu",
}
_RENAMED = """
    mul=matmul elementwise_mul=multiply elementwise_max=maximum elementwise_min=minimum sub=subtract
    div=divide mod=remainder floordiv=floor_divide scale=multiply_add rint=round swish=silu
    hard_swish=hardswish hard_sigmoid=hardsigmoid hard_shrink=hardshrink tanh_shrink=tanhshrink brelu=hardtanh
    logsigmoid=log_sigmoid sigmoid_cross_entropy_with_logits=sigmoid_cross_entropy huber_loss=huber
    bce_loss=binary_cross_entropy kldiv_loss=kl_div instance_norm=group_norm lrn=local_response_norm
    cos_sim=cosine_similarity bilinear_tensor_product=bilinear grid_sampler=grid_sample pad3d=pad
    dropout_nd=dropout transpose2=transpose split_with_num=split arg_max=argmax arg_min=argmin
    max_with_index=max min_with_index=min top_k=topk mean_all=mean variance=var determinant=det
    slogdeterminant=slogdet fft_c2c=fft fft_r2c=rfft fft_c2r=irfft
"""
_OWN_NAMES = {name: ops.split() for ops, names in _PADDLE_NAMES.items() for name in names.split()} | {
    name: [own] for name, own in (pair.split("=") for pair in _RENAMED.split())
}
_MODULES = ("", ".nn.functional"), (".linalg", ".fft", ".incubate.nn.functional", ".nn.layer._cells")
_WRITERS = ("assign", "increment")  # a cast of the argument would take the write


def own_names(name: str) -> list[str]:
    """The ops or functions that a name in a custom list may stand for."""
    plain = name.removeprefix("elementwise_").removeprefix("reduce_").removesuffix("_v2")
    return _OWN_NAMES.get(name) or _OWN_NAMES.get(plain, [plain])


def functions_named(name: str) -> list[Any]:
    """The functions of this name whose arguments can be cast."""
    if name in _WRITERS or name.endswith(("_", "_like")):
        return []
    for modules in _MODULES:
        found = [getattr(_lazy.module(f"dygrad{module}"), name, None) for module in modules]
        if functions := [function for function in found if isinstance(function, Function)]:
            return functions
    return []


def precision_of(op: Op) -> Precision | None:
    """None for an op that the table lacks."""
    writes = not op.outputs or op.name.endswith("_")
    if writes or not op.inputs or isinstance(op, View) or op.name.endswith("_grad"):
        return Precision.UNTOUCHED
    return PRECISIONS.get(op.name)
