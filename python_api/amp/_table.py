"""The ops and functions that the names in auto_cast's custom lists stand for."""

from __future__ import annotations

from dygrad._binding import lazy as _lazy
from dygrad._binding.function import Function

# Paddle's names in custom lists, other than those that only add a prefix or a suffix to dygrad's.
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
_WRITERS = ("assign", "increment")  # they would write into the cast copy of their argument


def own_names(name: str) -> list[str]:
    """The ops or functions that a name in a custom list may stand for."""
    plain = name.removeprefix("elementwise_").removeprefix("reduce_").removesuffix("_v2")
    return _OWN_NAMES.get(name) or _OWN_NAMES.get(plain, [plain])


def functions_named(name: str) -> list[Function]:
    """The functions of this name whose arguments can be cast."""
    if name in _WRITERS or name.endswith(("_", "_like")):
        return []
    for modules in _MODULES:
        found = [getattr(_lazy.module(f"dygrad{module}"), name, None) for module in modules]
        if functions := [function for function in found if isinstance(function, Function)]:
            return functions
    return []
