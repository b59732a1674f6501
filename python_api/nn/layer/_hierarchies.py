"""Output layers for many classes, which hold their weights and give a loss."""

from collections.abc import Sequence
from itertools import pairwise

from dygrad._binding.numbers import integer, positive
from dygrad.kernels.core.dtype import default_dtype
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_ints
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.softmax import log_softmax
from dygrad.nn.functional._hierarchies import adaptive_log_softmax_with_loss, cluster_logits, hsigmoid_loss
from dygrad.nn.functional._linear import linear
from dygrad.nn.layer.container import LayerList, ParameterList
from dygrad.nn.layer.layers import Layer
from dygrad.nn.param_attr import ParamAttrLike, require_weight
from dygrad.nn.parameter import Parameter

__all__ = ["AdaptiveLogSoftmaxWithLoss", "HSigmoidLoss"]


class HSigmoidLoss(Layer):
    """`nn.functional.hsigmoid_loss` as a layer. With `is_custom`, `num_classes` counts the inner nodes."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=default_dtype().name)
        op = "HSigmoidLoss"
        nodes = integer(num_classes, op, "num_classes", 1 if is_custom else 2) - (not is_custom)
        require_weight(weight_attr, op)
        shape = [nodes, integer(feature_size, op, "feature_size", 0)]
        self.weight: Parameter = self.create_parameter(shape, weight_attr, self._dtype)
        self.bias: Parameter | None = self.create_parameter([nodes, 1], bias_attr, self._dtype, is_bias=True)
        self._num_classes, self._is_sparse = max(num_classes, 2), is_sparse and is_custom

    def forward(
        self, input: Tensor, label: Tensor, path_table: Tensor | None = None, path_code: Tensor | None = None
    ) -> Tensor:
        return hsigmoid_loss(
            input, label, self._num_classes, self.weight, self.bias, path_table, path_code, self._is_sparse
        )


class AdaptiveLogSoftmaxWithLoss(Layer):
    """`nn.functional.adaptive_log_softmax_with_loss` as a layer. Frequent classes should come first.

    A cluster starts at each cutoff, and projects to `div_value` times fewer features than the one before.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        div_value: float = 4.0,
        head_bias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=default_dtype().name)
        op = "AdaptiveLogSoftmaxWithLoss"
        self.in_features = integer(in_features, op, "in_features", 1)
        self.n_classes = integer(n_classes, op, "n_classes", 2)
        self.cutoffs = [*parse_ints(cutoffs, op, "cutoffs"), self.n_classes]
        if len(self.cutoffs) < 2 or any(low >= high for low, high in pairwise([0, *self.cutoffs])):
            raise InvalidArgumentError(f"{op}: cutoffs must rise within (0, {n_classes}), not be {cutoffs}.")
        self.div_value = positive(div_value, op, "div_value")
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        require_weight(weight_attr, op)

        def matrix(rows: int, columns: int) -> Parameter:
            return self.create_parameter([rows, columns], weight_attr, self._dtype)

        self.head_weight = matrix(self.in_features, self.head_size)
        self.head_bias: Parameter | None = (
            self.create_parameter([self.head_size], bias_attr, self._dtype, is_bias=True)
            if head_bias
            else None
        )
        self.tail_weights = LayerList()
        for depth, (low, high) in enumerate(pairwise(self.cutoffs), 1):
            width = int(self.in_features // self.div_value**depth)
            self.tail_weights.append(
                ParameterList([matrix(self.in_features, width), matrix(width, high - low)])
            )

    def _tails(self) -> list[list[Tensor]]:
        return [list(pair.parameters()) for pair in self.tail_weights]

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        return adaptive_log_softmax_with_loss(
            input, label, self.head_weight, self._tails(), self.cutoffs, self.head_bias
        )

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all classes."""
        head, first = log_softmax(linear(input, self.head_weight, self.head_bias), -1), self.shortlist_size
        clusters = [
            log_softmax(cluster_logits(input, pair), -1) + head[..., place, None]
            for place, pair in enumerate(self._tails(), first)
        ]
        return concat(head[..., :first], *clusters, head.ndim - 1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class. The clusters are scored only where one of them leads in the head."""
        best = linear(input, self.head_weight, self.head_bias).argmax(-1)
        unsure = best >= self.shortlist_size
        best[unsure] = self.log_prob(input[unsure]).argmax(-1)
        return best
