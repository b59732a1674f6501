"""Distances and embedding losses as layers. Each holds the options of the function that it names."""

from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.functional import distance as functional
from dygrad.nn.functional._losses import check_reduction
from dygrad.nn.layer.layers import Layer

__all__ = ["CosineEmbeddingLoss", "HingeEmbeddingLoss", "PairwiseDistance", "TripletMarginLoss"]


class PairwiseDistance(Layer):
    """`nn.functional.pairwise_distance` as a layer."""

    def __init__(
        self, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False, name: str | None = None
    ) -> None:
        super().__init__()
        self.p, self.epsilon, self.keepdim, self.name = p, epsilon, keepdim, name

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return functional.pairwise_distance(x, y, self.p, self.epsilon, self.keepdim)


class TripletMarginLoss(Layer):
    """`nn.functional.triplet_margin_loss` as a layer."""

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        epsilon: float = 1e-6,
        swap: bool = False,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.margin, self.p, self.epsilon, self.swap, self.name = margin, p, epsilon, swap, name
        self.reduction = check_reduction("TripletMarginLoss", reduction)

    def forward(self, input: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return functional.triplet_margin_loss(
            input, positive, negative, self.margin, self.p, self.epsilon, self.swap, self.reduction
        )


class HingeEmbeddingLoss(Layer):
    """`nn.functional.hinge_embedding_loss` as a layer."""

    def __init__(self, margin: float = 1.0, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__()
        self.margin, self.name = margin, name
        self.reduction = check_reduction("HingeEmbeddingLoss", reduction)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return functional.hinge_embedding_loss(input, label, self.margin, self.reduction)


class CosineEmbeddingLoss(Layer):
    """`nn.functional.cosine_embedding_loss` as a layer."""

    def __init__(self, margin: float = 0, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__()
        self.margin, self.name = margin, name
        self.reduction = check_reduction("CosineEmbeddingLoss", reduction)

    def forward(self, input1: Tensor, input2: Tensor, label: Tensor) -> Tensor:
        return functional.cosine_embedding_loss(input1, input2, label, self.margin, self.reduction)
