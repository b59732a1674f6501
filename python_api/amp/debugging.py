"""Looking for values that are not finite, or that a half type cannot hold."""

from collections.abc import Sequence
from enum import Enum

from dygrad._binding.api import api
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core import flags
from dygrad.kernels.core.dtype import float32
from dygrad.kernels.core.errors import NonFiniteError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import widen
from dygrad.tensor import isinf, isnan, stack

__all__ = [
    "DebugMode", "TensorCheckerConfig", "check_numerics", "disable_tensor_checker", "enable_tensor_checker",
]  # fmt: skip


class DebugMode(Enum):
    """What to do about a NaN or an infinity: raise, or print.

    The last two modes also print about values that would overflow float16, or about every tensor.
    """

    CHECK_NAN_INF_AND_ABORT = 0
    CHECK_NAN_INF = 1
    CHECK_ALL_FOR_OVERFLOW = 2
    CHECK_ALL = 3


@api(owns_errors=True)
def check_numerics(
    tensor: Tensor, op_type: str, var_name: str, debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT
) -> tuple[Tensor, Tensor]:
    """The counts of NaNs, infinities and zeros; and the largest value, the smallest and the mean, in float32.

    The largest and the smallest skip NaN. `op_type` and `var_name` label the report.
    """
    x, mode = widen(floating(tensor, "check_numerics", "tensor").detach()), DebugMode(debug_mode)
    counts, numbers = stack([found.sum() for found in (isnan(x), isinf(x), x == 0)]), x[x == x]
    ends = [numbers.max(), numbers.min()] if numbers._numel else [x.mean()] * 2
    values = stack([*ends, x.mean()])
    (nans, infinities, zeros), (largest, smallest, mean) = counts.tolist(), values.tolist()
    report = (
        f"check_numerics: {var_name} of {op_type} has {nans} NaN, {infinities} infinite and {zeros} zero "
        f"among {x._numel} values, from {smallest:g} to {largest:g}, with mean {mean:g}."
    )
    if (nans or infinities) and mode is DebugMode.CHECK_NAN_INF_AND_ABORT:
        raise NonFiniteError(report)
    overflows = mode is DebugMode.CHECK_ALL_FOR_OVERFLOW and max(largest, -smallest) > 65504
    if nans or infinities or overflows or mode is DebugMode.CHECK_ALL:
        print(report)
    return counts, in_dtype(values, float32)


@api
class TensorCheckerConfig:
    """Whether `enable_tensor_checker` switches on the check, which covers every op and raises."""

    def __init__(
        self,
        enable: bool,
        debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT,
        output_dir: str | None = None,
        checked_op_list: Sequence[str] | None = None,
        skipped_op_list: Sequence[str] | None = None,
        debug_step: Sequence[int] | None = None,
        stack_height_limit: int = 1,
    ) -> None:
        self.enable, self.debug_mode = bool(enable), DebugMode(debug_mode)
        self._is_plain = not (
            self.debug_mode.value or output_dir or checked_op_list or skipped_op_list or debug_step
        )


@api
def enable_tensor_checker(checker_config: TensorCheckerConfig) -> None:
    """Set FLAGS_check_nan_inf, which stops at the first op that makes a NaN or an infinity."""
    if checker_config.enable and not checker_config._is_plain:
        raise UnimplementedError(
            "enable_tensor_checker: the config may only set enable, as the check covers all ops and raises."
        )
    flags.set("FLAGS_check_nan_inf", checker_config.enable)


@api
def disable_tensor_checker() -> None:
    """Clear FLAGS_check_nan_inf."""
    flags.set("FLAGS_check_nan_inf", False)
