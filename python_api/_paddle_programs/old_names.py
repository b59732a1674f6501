"""How the ops of a .pdmodel file are spelled in PIR.

An entry is `old[:new] operands [> results] [, renamed attributes]`. Each operand lists the slots that may hold
it: the first that is filled counts, and if none is, the attribute of the operand's name does. A star marks
a slot that holds a list. The results are by default `Out`, and an op with no entry takes `X`.
"""

from typing import NamedTuple


class Spelling(NamedTuple):
    op: str
    operands: list[list[str]]
    results: list[str]
    attributes: dict[str, str]


def _family(names: str, rest: str) -> str:
    return "".join(f"{name} {rest};" for name in names.split())


_BOUNDS = "StartsTensor|*StartsTensorList EndsTensor|*EndsTensorList"
_SHAPE = "ShapeTensor|*ShapeTensorList"
_REDUCTION = "X AxisTensor|*AxisTensorList, dim=axis keep_dim=keepdim out_dtype=dtype"
_ENTRIES = f"""
    {_family("elementwise_add:add elementwise_sub:subtract elementwise_mul:multiply elementwise_div", "X Y")}
    {
    _family(
        "elementwise_max:maximum elementwise_min:minimum elementwise_fmax:fmax elementwise_fmin:fmin", "X Y"
    )
}
    {_family("elementwise_floordiv:floor_divide elementwise_mod:remainder elementwise_pow bmm dot", "X Y")}
    {_family("equal not_equal less_than less_equal greater_than greater_equal", "X Y")}
    {_family("logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor", "X Y")}
    {
    "".join(
        f"reduce_{op}:{op} {_REDUCTION};"
        for op in ["sum", "mean", "max", "min", "prod", "amax", "amin", "all", "any"]
    )
}
    {_family("conv2d conv3d depthwise_conv2d", "Input Filter > Output")}
    {_family("conv2d_transpose conv3d_transpose depthwise_conv2d_transpose", "Input Filter > Output")}
    {_family("pool2d pool3d", "X, ksize=kernel_size")}
    {_family("max_pool2d_with_index max_pool3d_with_index", "X > Out Mask, ksize=kernel_size")}
    {
    "".join(
        f"{mode}_interp{end}:{mode}_interp X OutSize *SizeTensor Scale;"
        for mode in ["nearest", "linear", "bilinear", "trilinear", "bicubic"]
        for end in ("", "_v2")
    )
}
    {_family("batch_norm sync_batch_norm", "X Mean Variance Scale Bias > Y")}
    {_family("layer_norm group_norm instance_norm", "X Scale Bias > Y")}
    {_family("unpool unpool3d", "X Indices")}
    {_family("reshape2:reshape reshape", "X Shape|*ShapeTensor")}
    {_family("squeeze2:squeeze unsqueeze2:unsqueeze", "X AxesTensor|*AxesTensorList, axes=axis")}
    {_family("transpose2:transpose transpose", "X, axis=perm")}
    arg_max:argmax X; arg_min:argmin X; argsort X > Out Indices; top_k_v2:topk X K > Out Indices;
    isfinite_v2:isfinite X; isinf_v2:isinf X; isnan_v2:isnan X; atan2 X1 X2; lerp X Y Weight;
    brelu:hardtanh X; hard_shrink:hardshrink X; hard_sigmoid:hardsigmoid X; hard_swish:hardswish X;
    leaky_relu X, alpha=negative_slope; softshrink X, lambda=threshold; prelu X Alpha;
    pow X FactorTensor, factor=y; scale X ScaleTensor; clip X Min Max; increment X, step=value;
    cast X, out_dtype=dtype; sum:add_n *X; mean:mean_all X; where Condition X Y; einsum *Operands;
    matmul_v2:matmul X Y, trans_x=transpose_x trans_y=transpose_y;
    matmul X Y, transpose_X=transpose_x transpose_Y=transpose_y; mul X Y; addmm Input X Y;
    dropout X, dropout_prob=p dropout_implementation=mode; lookup_table_v2:embedding Ids W;
    one_hot_v2:one_hot X depth_tensor, depth=num_classes; bilinear_tensor_product:bilinear X Y Weight Bias;
    spectral_norm Weight U V; rnn Input *PreState *WeightList SequenceLength > Out DropoutState *State;
    grid_sampler:grid_sample X Grid > Output; affine_grid Theta OutputShape > Output; unfold X > Y; fold X > Y;
    pad3d X Paddings, value=pad_value; shuffle_channel:channel_shuffle X, group=groups; 
    sequence_mask X MaxLenTensor > Y, maxlen=max_len;
    bce_loss X Label; huber_loss X Y; kldiv_loss X Target > Loss; nll_loss X Label Weight;
    sigmoid_cross_entropy_with_logits X Label pos_weight;
    softmax_with_cross_entropy:cross_entropy_with_softmax Logits Label > Softmax Loss;
    fill_constant:full_with_tensor ValueTensor {_SHAPE}; fill_any_like:full_like X;
    fill_constant_batch_size_like:full_batch_size_like Input; assign_value; eye;
    range:arange Start End Step; linspace Start Stop Num; shape Input; size:numel Input;
    gaussian_random:gaussian {_SHAPE}; uniform_random:uniform {_SHAPE};
    flatten_contiguous_range:flatten X; concat *X AxisTensor; stack *X > Y; meshgrid *X > *Out;
    split X *SectionsTensorList AxisTensor > *Out; unbind X > *Out; unstack X > *Y;
    slice Input {_BOUNDS}; strided_slice Input {_BOUNDS} StridesTensor|*StridesTensorList;
    set_value:set_value_with_tensor Input ValueTensor *StartsTensorList *EndsTensorList *StepsTensorList;
    expand_v2:expand X Shape|*expand_shapes_tensor; expand_as_v2:expand_as X Y;
    tile X RepeatTimes|*repeat_times_tensor; roll X ShiftsTensor; repeat_interleave X RepeatsTensor, dim=axis Repeats=repeats;
    gather X Index Axis; gather_nd X Index; index_select X Index, dim=axis; index_sample X Index;
    take_along_axis Input Index > Result, Axis=axis; put_along_axis Input Index Value > Result, Axis=axis Reduce=reduce Include_self=include_self;
    scatter X Ids Updates; scatter_nd_add X Index Updates; where_index:nonzero Condition; masked_select X Mask > Y;
    read_from_array:array_read X I; write_to_array:array_write Out X I; lod_array_length:array_length X;
    tensor_array_to_tensor:array_to_tensor X
"""


def _parsed(entry: str) -> tuple[str, Spelling]:
    slots, _, renamed = entry.partition(",")
    inputs, _, results = slots.partition(">")
    names, *operands = inputs.split()
    attributes = {"data_layout": "data_format"} | dict(pair.split("=") for pair in renamed.split())
    choices = [operand.split("|") for operand in operands]
    return names.split(":")[0], Spelling(
        names.split(":")[-1], choices, results.split() or ["Out"], attributes
    )


_SPELLINGS = dict(map(_parsed, _ENTRIES.split(";")))


def spelling_of(op: str) -> Spelling:
    return _SPELLINGS.get(op) or _parsed("op X")[1]._replace(op=op)
