"""The loss functions as layers. Each holds the options of the function that its docstring names."""

from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.functional import loss as functional
from dygrad.nn.functional._alignment import ctc_loss, rnnt_loss
from dygrad.nn.functional._classification import multi_label_soft_margin_loss, soft_margin_loss
from dygrad.nn.functional._losses import REDUCTIONS, check_reduction
from dygrad.nn.functional._margins import multi_label_margin_loss, multi_margin_loss
from dygrad.nn.layer.layers import Layer

__all__ = [
    "MultiLabelMarginLoss",
    "MultiMarginLoss",
    "PoissonNLLLoss",
    "GaussianNLLLoss",
    "CTCLoss",
    "RNNTLoss",
    "BCELoss",
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "MarginRankingLoss",
    "MultiLabelSoftMarginLoss",
    "NLLLoss",
    "SmoothL1Loss",
    "SoftMarginLoss",
]


class _Loss(Layer):
    def __init__(self, reduction: str, name: str | None) -> None:
        super().__init__()
        self.reduction, self.name = check_reduction(type(self).__name__, reduction), name


class BCELoss(_Loss):
    """`nn.functional.binary_cross_entropy` as a layer."""

    def __init__(
        self, weight: Tensor | None = None, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(reduction, name)
        self.weight = weight

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return functional.binary_cross_entropy(input, label, self.weight, self.reduction)


class BCEWithLogitsLoss(_Loss):
    """`nn.functional.binary_cross_entropy_with_logits` as a layer."""

    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(reduction, name)
        self.weight, self.pos_weight = weight, pos_weight

    def forward(self, logit: Tensor, label: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            logit, label, self.weight, self.reduction, self.pos_weight
        )


class CrossEntropyLoss(_Loss):
    """The cross-entropy between labels and the softmax of logits. Call it with `(input, label)`.

    Unlike in PyTorch, the classes are on the last axis by default, and soft labels need `soft_label=True`.

    Args:
        weight: A weight for each class. The mean then divides by the total weight of the labels.
        ignore_index: A class number that adds no loss, gradient or weight.
        reduction: "mean", "sum" or "none".
        soft_label: Whether the labels are distributions, in the input's shape.
        axis: The axis of the classes.
        use_softmax: False if the input already holds probabilities.
        label_smoothing: The share of each label that is spread evenly over the classes.
        name: Unused.

    Shape:
        Logits `[..., classes]` and labels `[...]` or `[..., 1]` give a 0-d tensor. See
        `functional.cross_entropy` for "none".

    Examples:
        >>> round(nn.CrossEntropyLoss()(dygrad.zeros([4, 10]), dygrad.arange(4)).item(), 4)  # log(10)
        2.3026
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        soft_label: bool = False,
        axis: int = -1,
        use_softmax: bool = True,
        label_smoothing: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__(reduction, name)
        self.weight, self.ignore_index, self.soft_label = weight, ignore_index, soft_label
        self.axis, self.use_softmax, self.label_smoothing = axis, use_softmax, label_smoothing

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return functional.cross_entropy(
            input,
            label,
            self.weight,
            self.ignore_index,
            self.reduction,
            self.soft_label,
            self.axis,
            self.use_softmax,
            self.label_smoothing,
        )


class KLDivLoss(Layer):
    """`nn.functional.kl_div` as a layer."""

    def __init__(self, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__()
        self.reduction = check_reduction("KLDivLoss", reduction, (*REDUCTIONS, "batchmean"))
        self.log_target = log_target

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return functional.kl_div(input, label, self.reduction, self.log_target)


class L1Loss(_Loss):
    """`nn.functional.l1_loss` as a layer."""

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(reduction, name)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return functional.l1_loss(input, label, self.reduction)


class MSELoss(Layer):
    """The squared error, `(input - label) ** 2`. Call it with `(input, label)`.

    Args:
        reduction: "mean", "sum" or "none".

    Shape:
        The two broadcast together. The result is 0-d, or with "none" has the broadcast shape.

    Examples:
        >>> nn.MSELoss("sum")(dygrad.to_tensor([1.0, 3.0]), dygrad.zeros([2])).item()
        10.0
    """

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = check_reduction("MSELoss", reduction)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return functional.mse_loss(input, label, self.reduction)


class MarginRankingLoss(_Loss):
    """`nn.functional.margin_ranking_loss` as a layer."""

    def __init__(self, margin: float = 0.0, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(reduction, name)
        self.margin = margin

    def forward(self, input: Tensor, other: Tensor, label: Tensor) -> Tensor:
        return functional.margin_ranking_loss(input, other, label, self.margin, self.reduction)


class NLLLoss(_Loss):
    """`nn.functional.nll_loss` as a layer."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction, name)
        self.weight, self.ignore_index = weight, ignore_index

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return functional.nll_loss(input, label, self.weight, self.ignore_index, self.reduction)


class SmoothL1Loss(_Loss):
    """`nn.functional.smooth_l1_loss` as a layer."""

    def __init__(
        self, reduction: str = "mean", delta: float = 1.0, is_huber: bool = True, name: str | None = None
    ) -> None:
        super().__init__(reduction, name)
        self.delta, self.is_huber = delta, is_huber

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return functional.smooth_l1_loss(input, label, self.reduction, self.delta, self.is_huber)


class SoftMarginLoss(_Loss):
    """`nn.functional.soft_margin_loss` as a layer."""

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(reduction, name)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return soft_margin_loss(input, label, self.reduction)


class MultiLabelSoftMarginLoss(_Loss):
    """`nn.functional.multi_label_soft_margin_loss` as a layer."""

    def __init__(
        self, weight: Tensor | None = None, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(reduction, name)
        self.weight = weight

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return multi_label_soft_margin_loss(input, label, self.weight, self.reduction)


class CTCLoss(_Loss):
    """`nn.functional.ctc_loss` as a layer."""

    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        super().__init__(reduction, None)
        self.blank, self.zero_infinity = blank, zero_infinity

    def forward(
        self,
        log_probs: Tensor,
        labels: Tensor,
        input_lengths: Tensor,
        label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:
        options = self.blank, self.reduction, norm_by_times, self.zero_infinity
        return ctc_loss(log_probs, labels, input_lengths, label_lengths, *options)


class RNNTLoss(_Loss):
    """`nn.functional.rnnt_loss` as a layer."""

    def __init__(
        self, blank: int = 0, fastemit_lambda: float = 0.001, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(reduction, name)
        self.blank, self.fastemit_lambda = blank, fastemit_lambda

    def forward(self, input: Tensor, label: Tensor, input_lengths: Tensor, label_lengths: Tensor) -> Tensor:
        options = self.blank, self.fastemit_lambda, self.reduction
        return rnnt_loss(input, label, input_lengths, label_lengths, *options)


class GaussianNLLLoss(_Loss):
    """`nn.functional.gaussian_nll_loss` as a layer."""

    def __init__(
        self, full: bool = False, epsilon: float = 1e-6, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(reduction, name)
        self.full, self.epsilon = full, epsilon

    def forward(self, input: Tensor, label: Tensor, variance: Tensor) -> Tensor:
        return functional.gaussian_nll_loss(input, label, variance, self.full, self.epsilon, self.reduction)


class PoissonNLLLoss(_Loss):
    """`nn.functional.poisson_nll_loss` as a layer."""

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        epsilon: float = 1e-8,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction, name)
        self.log_input, self.full, self.epsilon = log_input, full, epsilon

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return functional.poisson_nll_loss(
            input, label, self.log_input, self.full, self.epsilon, self.reduction
        )


class MultiMarginLoss(_Loss):
    """`nn.functional.multi_margin_loss` as a layer."""

    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction, name)
        self.p, self.margin, self.weight = p, margin, weight

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return multi_margin_loss(input, label, self.p, self.margin, self.weight, self.reduction)


class MultiLabelMarginLoss(_Loss):
    """`nn.functional.multi_label_margin_loss` as a layer."""

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(reduction, name)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return multi_label_margin_loss(input, label, self.reduction)
