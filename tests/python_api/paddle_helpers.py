"""Calls of Paddle's private helpers. It passes on real Paddle and under `python -m dygrad run`."""

import numpy as np
import paddle
from paddle import framework
from paddle.amp.auto_cast import amp_state
from paddle.base import core
from paddle.base.framework import Variable, in_dynamic_or_pir_mode, in_pir_mode, use_pir_api
from paddle.base.libpaddle import DataType
from paddle.common_ops_import import check_type, convert_dtype, convert_np_dtype_to_dtype_, dygraph_only
from paddle.nn.layer.layers import in_declarative_mode

x = paddle.to_tensor([1.0], stop_gradient=False)
weight = paddle.create_parameter([1], "float32")

assert [use_pir_api(), in_dynamic_or_pir_mode(), in_pir_mode(), in_declarative_mode()] == [1, 1, 0, 0]
assert framework.core is core and paddle.static.Variable is Variable and core.eager.Tensor is paddle.Tensor
assert isinstance(x, Variable) and not isinstance(1, Variable) and type(x) is not Variable
assert isinstance(weight, framework.Parameter) and not isinstance(x, framework.Parameter)

assert x.dtype in (core.VarDesc.VarType.FP16, DataType.FLOAT32) and x.dtype != core.VarDesc.VarType.FP16
assert [paddle.bfloat16, paddle.int32, paddle.bool] == [DataType.BFLOAT16, DataType.INT32, DataType.BOOL]
assert isinstance(x.dtype, core.DataType) and core.size_of_dtype(core.VarDesc.VarType.INT16) == 2
assert convert_dtype(x.dtype) == "float32" and convert_np_dtype_to_dtype_(np.int64) == paddle.int64
check_type(x, "x", list, "op")

place = framework._current_expected_place()
assert place.is_cpu_place() and not place.is_cuda_pinned_place() and core.CPUPlace is paddle.CPUPlace
assert core.is_compiled_with_cuda() == paddle.is_compiled_with_cuda()
copy = x._copy_to(place, False)
assert copy._is_initialized() and copy.data_ptr() != x.data_ptr() and copy.item() == 1

tracer = framework._dygraph_tracer()
tracer._has_grad = False
assert (x * 2).stop_gradient and not tracer._has_grad
tracer._has_grad = True
assert not (x * 2).stop_gradient and not amp_state()

paddle.disable_signal_handler()
framework.random._manual_program_seed(1)
state, first = core.default_cpu_generator().get_state(), paddle.rand([2])
core.default_cpu_generator().set_state(state)
assert paddle.rand([2]).tolist() == first.tolist()


@dygraph_only
@paddle.jit.marker.unified(for_sot=False)
@paddle.jit.marker.unified
def doubled(value):
    with paddle.static.amp.fp16_guard(), paddle.base.dygraph.guard(), framework._no_check_dy2st_diff():
        return value * 2


assert doubled(x).item() == 2

nest = {"b": [1, (2, 3)], "a": {"d": "four", "c": None}}
assert paddle.utils.flatten(nest) == [None, "four", 1, 2, 3] and paddle.utils.flatten(x)[0] is x
packed = paddle.utils.pack_sequence_as(nest, range(5))
assert packed == {"b": [2, (3, 4)], "a": {"d": 1, "c": 0}} and list(packed) == ["b", "a"]
assert paddle.utils.map_structure(max, [1, {"k": 5}], (2, {"k": 3})) == [2, {"k": 5}]
assert not isinstance(paddle.optimizer.SGD(0.1, [weight]), paddle.distributed.fleet.Fleet)
assert not hasattr(paddle.distributed.fleet.fleet, "_hcg") and paddle.distributed.fleet.fleet.worker_num
assert paddle.io.BatchSampler(range(4))._acc_steps == 1

tracker = paddle.distributed.fleet.meta_parallel.get_rng_state_tracker()
tracker.add("stream", 7)
paddle.seed(1)
with tracker.rng_state("stream"):
    inside = paddle.rand([2]).tolist()
outside = paddle.rand([2]).tolist()
for seed, expected in (7, inside), (1, outside):
    paddle.seed(seed)
    assert paddle.rand([2]).tolist() == expected

assert not paddle.distributed.parallel.parallel_helper._is_parallel_ctx_initialized()
assert isinstance(paddle.amp.GradScaler(False), paddle.amp.AmpScaler)
assert paddle.nn.clip._squared_l2_norm(paddle.to_tensor([[3.0, 4.0]])).tolist() == [25]
assert len(paddle.dataset.common.md5file(__file__)) == 32
paddle.distributed.fleet.utils.log_util.logger.debug("unseen")

rows, ends = paddle.to_tensor([[1.0], [2.0]]), paddle.to_tensor([0, 0])
assert paddle.incubate.graph_send_recv(rows, paddle.arange(2), ends, "max").tolist() == [[2], [0]]
assert paddle.incubate.segment_sum(rows, ends).tolist() == [[3]]
assert paddle.nn.functional.diag_embed(rows[:, 0]).tolist() == [[1, 0], [0, 2]]
