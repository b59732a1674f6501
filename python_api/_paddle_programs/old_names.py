"""How the ops of a .pdmodel file are spelled in PIR.

An entry is `ops = operands [> results] [, renamed attributes]`, and each op is `old` or `old:new`. An operand
lists the slots that may hold it. The first that is filled counts, and if none is, the attribute of the
operand's name does. A star marks a slot that holds a list. The results are by default `Out`, and an op with
no entry takes `X`.
"""

from typing import NamedTuple


class Spelling(NamedTuple):
    op: str
    operands: list[list[str]]
    results: list[str]
    attributes: dict[str, str]


_ENTRIES = """
    elementwise_add:add elementwise_sub:subtract elementwise_mul:multiply elementwise_div elementwise_pow
    elementwise_max:maximum elementwise_min:minimum elementwise_fmax:fmax elementwise_fmin:fmin
    elementwise_floordiv:floor_divide elementwise_mod:remainder equal not_equal less_than less_equal
    greater_than greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor
    bmm dot kron complex mul huber_loss expand_as_v2:expand_as = X Y;
    reduce_sum:sum reduce_mean:mean reduce_max:max reduce_min:min reduce_prod:prod reduce_amax:amax
    reduce_amin:amin reduce_all:all reduce_any:any
        = X AxisTensor|*AxisTensorList, dim:axis keep_dim:keepdim out_dtype:dtype;
    frobenius_norm = X AxisTensor|*AxisTensorList, dim:axis;
    arg_max:argmax arg_min:argmin isfinite_v2:isfinite isinf_v2:isinf isnan_v2:isnan mean:mean_all
    brelu:hardtanh hard_shrink:hardshrink hard_sigmoid:hardsigmoid hard_swish:hardswish
    fill_any_like:full_like flatten_contiguous_range:flatten lod_array_length:array_length
    tensor_array_to_tensor:array_to_tensor = X;
    argsort = X > Out Indices; top_k_v2:topk = X K > Out Indices; atan2 = X1 X2; lerp = X Y Weight;
    leaky_relu = X, alpha:negative_slope; softshrink = X, lambda:threshold; prelu = X Alpha;
    pow = X FactorTensor, factor:y; scale = X ScaleTensor; clip = X Min Max; increment = X, step:value;
    cast = X, out_dtype:dtype; sum:add_n = *X; where = Condition X Y; einsum = *Operands;
    addmm = Input X Y, Alpha:alpha Beta:beta; cross = X Y, dim:axis; mv = X Vec; inverse = Input > Output;
    trace diagonal diag_embed = Input; log_loss = Predicted Labels > Loss; full_int_array = > out;
    matmul_v2:matmul = X Y, trans_x:transpose_x trans_y:transpose_y;
    matmul = X Y, transpose_X:transpose_x transpose_Y:transpose_y;

    conv2d conv3d depthwise_conv2d conv2d_transpose conv3d_transpose depthwise_conv2d_transpose
        = Input Filter > Output;
    pool2d pool3d max_pool2d_with_index max_pool3d_with_index = X > Out Mask, ksize:kernel_size;
    unpool unpool3d = X Indices; unfold fold = X > Y; pad3d = X Paddings, value:pad_value;
    nearest_interp_v2:nearest_interp linear_interp_v2:linear_interp bilinear_interp_v2:bilinear_interp
    trilinear_interp_v2:trilinear_interp bicubic_interp_v2:bicubic_interp = X OutSize *SizeTensor Scale;
    batch_norm sync_batch_norm = X Mean Variance Scale Bias > Y;
    layer_norm group_norm instance_norm = X Scale Bias > Y; spectral_norm = Weight U V;
    dropout = X, dropout_prob:p dropout_implementation:mode; lookup_table_v2:embedding = Ids W;
    one_hot_v2:one_hot = X depth_tensor, depth:num_classes;
    sequence_mask = X MaxLenTensor > Y, maxlen:max_len;
    bilinear_tensor_product:bilinear = X Y Weight Bias; shuffle_channel:channel_shuffle = X, group:groups;
    rnn = Input *PreState *WeightList SequenceLength > Out DropoutState *State; gather_tree = Ids Parents;
    grid_sampler:grid_sample = X Grid > Output; affine_grid = Theta OutputShape > Output;
    deformable_conv deformable_conv_v1:deformable_conv = Input Offset Filter Mask > Output;
    roi_align roi_pool psroi_pool = X ROIs RoisNum; yolo_box = X ImgSize > Boxes Scores;
    prior_box = Input Image > Boxes Variances; box_coder = PriorBox PriorBoxVar TargetBox > OutputBox;
    nms = Boxes > KeepBoxesIdxs, iou_threshold:threshold; matrix_nms = BBoxes Scores > Out Index RoisNum;
    multiclass_nms3 = BBoxes Scores RoisNum > Out Index NmsRoisNum;

    quantize_linear dequantize_linear = X Scale ZeroPoint InAccum InState > Y;
    fake_quantize_dequantize_moving_average_abs_max = X InScale InAccum InState;

    bce_loss = X Label; kldiv_loss = X Target > Loss; nll_loss = X Label Weight;
    sigmoid_cross_entropy_with_logits = X Label pos_weight; label_smooth = X PriorDist;
    softmax_with_cross_entropy:cross_entropy_with_softmax = Logits Label > Softmax Loss;
    hierarchical_sigmoid:hsigmoid_loss = X Label W Bias PathTable PathCode;
    warpctc = Logits Label LogitsLength LabelLength > Loss;
    warprnnt = input label input_lengths label_lengths > loss;

    fill_constant:full_with_tensor = ValueTensor ShapeTensor|*ShapeTensorList; assign_value eye =;
    gaussian_random:gaussian uniform_random:uniform = ShapeTensor|*ShapeTensorList;
    fill_constant_batch_size_like:full_batch_size_like shape size:numel = Input;
    range:arange = Start End Step; linspace = Start Stop Num;

    reshape2:reshape reshape = X Shape|*ShapeTensor; transpose2:transpose transpose = X, axis:perm;
    squeeze2:squeeze unsqueeze2:unsqueeze = X AxesTensor|*AxesTensorList, axes:axis;
    concat = *X AxisTensor; stack = *X > Y; meshgrid broadcast_tensors = *X > *Out; unbind = X > *Out;
    unstack = X > *Y; split = X *SectionsTensorList AxisTensor > *Out;
    slice strided_slice
        = Input StartsTensor|*StartsTensorList EndsTensor|*EndsTensorList StridesTensor|*StridesTensorList;
    set_value:set_value_with_tensor = Input ValueTensor *StartsTensorList *EndsTensorList *StepsTensorList;
    expand_v2:expand = X Shape|*expand_shapes_tensor; tile = X RepeatTimes|*repeat_times_tensor;
    roll = X ShiftsTensor; repeat_interleave = X RepeatsTensor, dim:axis Repeats:repeats;
    gather = X Index Axis; gather_nd index_sample index_select = X Index, dim:axis;
    take_along_axis put_along_axis
        = Input Index Value > Result, Axis:axis Reduce:reduce Include_self:include_self;
    index_add = X Index AddValue; index_put = x *indices value > out;
    scatter = X Ids Updates; scatter_nd_add = X Index Updates;
    where_index:nonzero = Condition; masked_select = X Mask > Y;
    read_from_array:array_read = X I; write_to_array:array_write = Out X I
"""


def _parsed(entry: str) -> dict[str, Spelling]:
    ops, rest = entry.split("=")
    slots, _, renamed = rest.partition(",")
    inputs, _, results = slots.partition(">")
    attributes = {"data_layout": "data_format"} | dict(pair.split(":") for pair in renamed.split())
    parts = [operand.split("|") for operand in inputs.split()], results.split() or ["Out"], attributes
    return {op.split(":")[0]: Spelling(op.split(":")[-1], *parts) for op in ops.split()}


_SPELLINGS = {op: spelling for entry in _ENTRIES.split(";") for op, spelling in _parsed(entry).items()}


def spelling_of(op: str) -> Spelling:
    return _SPELLINGS.get(op) or _parsed("op = X")["op"]._replace(op=op)
