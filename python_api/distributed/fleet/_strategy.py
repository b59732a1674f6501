"""DistributedStrategy."""

from typing import Any

from dygrad._binding.api import api
from dygrad.kernels.core.errors import UnimplementedError

# Each is off, and can only be set to that.
_FEATURES = """
a_sync adaptive_localsgd amp asp auto auto_search dgc elastic fp16_allreduce gradient_merge heter_ccl_mode
lamb lars localsgd pipeline qat recompute semi_auto sharding sync_batch_norm tensor_parallel
"""
# These tune Paddle's communication or its static graphs, and change no result.
_HINTS = """
build_strategy conv_workspace_size_limit cudnn_batchnorm_spatial_persistent cudnn_exhaustive_search
execution_strategy fuse_all_reduce_ops fuse_grad_merge fuse_grad_size_in_num
hierarchical_allreduce_inter_nranks nccl_comm_num sync_nccl_allreduce use_hierarchical_allreduce
without_graph_optimization
"""
_SETTINGS = ("find_unused_parameters", "fuse_grad_size_in_MB", "last_comm_group_size_MB")
_DEGREES = {"dp_degree": -1, "mp_degree": 1, "pp_degree": 1, "sharding_degree": 1, "sep_degree": 1}


@api
class DistributedStrategy:
    """The settings of `distributed_model`. Turning on anything but data parallelism is an error."""

    def __init__(self) -> None:
        vars(self).update(dict.fromkeys(_FEATURES.split(), False))
        self.find_unused_parameters = False
        self.fuse_grad_size_in_MB: float = 32
        self.last_comm_group_size_MB: float = 1
        self.hybrid_configs: dict[str, Any] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "hybrid_configs":
            value = {**_DEGREES, **vars(self).get(name, {}), **value}
            require_data_parallel(value)
        elif name not in (*_SETTINGS, *_HINTS.split()) and (value or name not in _FEATURES.split()):
            raise UnimplementedError(
                f"DistributedStrategy: {name} is not supported. dygrad has data parallelism, and with it "
                "amp.auto_cast, recompute, no_sync and SyncBatchNorm."
            )
        vars(self)[name] = value


def require_data_parallel(configs: dict[str, Any]) -> None:
    for name, degree in configs.items():
        if name.endswith("_degree") and name != "dp_degree" and degree not in (1, -1):
            raise UnimplementedError(
                f"DistributedStrategy: {name} is {degree}, but dygrad has data parallelism alone."
            )
