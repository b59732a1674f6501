"""Embedding and classification losses, and routing by id."""

import numpy as np

from tests.parity.table import case, fixed, integers, layer, normal, uniform

SIGNS = fixed([1.0, -1.0, -1.0, 1.0])
BITS = fixed(integers(4, 3, high=2).astype(float))


def functional(name, *inputs, **options):
    case(lambda p, *args: getattr(p.nn.functional, name)(*args, **options), *inputs, label=name)


functional("sigmoid_focal_loss", normal(4, 3), BITS)
functional("sigmoid_focal_loss", normal(4, 3), BITS, fixed([3.0]), alpha=0.6, gamma=0.5, reduction="none")
functional("soft_margin_loss", normal(4), SIGNS, reduction="none")
functional("multi_label_soft_margin_loss", normal(4, 3), BITS, fixed(uniform(3)), reduction="none")
functional("dice_loss", uniform(2, 4, 3), integers(2, 4, 1, high=3), epsilon=0.1)
functional("npair_loss", normal(4, 3), normal(4, 3), fixed([0.0, 1.0, 0.0, 2.0]), l2_reg=0.3)
functional("pairwise_distance", normal(4, 3), normal(4, 3))
functional("triplet_margin_loss", normal(4, 3), normal(4, 3), normal(4, 3))
functional("hinge_embedding_loss", normal(4), SIGNS)
functional("cosine_embedding_loss", normal(4, 3), normal(4, 3), SIGNS)

layer(lambda p: p.nn.PairwiseDistance(3.0, 0.1, True), normal(4, 3), normal(4, 3))
layer(lambda p: p.nn.TripletMarginLoss(2.0, 1.0, 0.1, True, "none"), normal(6, 3), normal(6, 3), normal(6, 3))
layer(lambda p: p.nn.HingeEmbeddingLoss(0.2, "none"), normal(4), SIGNS)
layer(lambda p: p.nn.CosineEmbeddingLoss(-0.5, "none"), normal(4, 3), normal(4, 3), SIGNS)
layer(lambda p: p.nn.SoftMarginLoss("sum"), normal(4), SIGNS)
layer(lambda p: p.nn.MultiLabelSoftMarginLoss(reduction="sum"), normal(4, 3), BITS)

case(lambda p, x, y, i: p.multiplex([x, y], i), normal(3, 2), normal(3, 2), np.int32([[1], [0], [1]]))
case(lambda p, ids: p.shard_index(ids, 10, 3, 1, ignore_value=-7), np.arange(10).reshape(10, 1))

CLASSES = np.array([2, 0, 1, 2])
functional("logsigmoid", normal(4))
functional("poisson_nll_loss", normal(4, 3), uniform(4, 3, high=4))
functional("multi_margin_loss", normal(4, 3), CLASSES)
functional("triplet_margin_with_distance_loss", normal(4, 3), normal(4, 3), normal(4, 3), swap=True)
functional("gaussian_nll_loss", normal(4, 3), normal(4, 3), fixed(uniform(4)))
functional("hsigmoid_loss", normal(4, 3), CLASSES, 4, normal(3, 3), normal(3, 1))
layer(lambda p: p.nn.PoissonNLLLoss(False, True, 0.1, "none"), uniform(4, 3), fixed(uniform(4, 3, high=4)))
layer(lambda p: p.nn.GaussianNLLLoss(True, 0.5, "none"), normal(4, 3), normal(4, 3), fixed(uniform(4, 3)))
layer(lambda p: p.nn.MultiMarginLoss(2, 0.5, p.to_tensor([1.0, 2.0, 3.0]), "none"), normal(4, 3), CLASSES)
layer(
    lambda p: p.nn.MultiLabelMarginLoss("none"),
    *(normal(3, 4), np.array([[3, 0, -1, 1], [-1, 2, 2, 2], [1, 1, 2, -1]])),
)
layer(lambda p: p.nn.TripletMarginWithDistanceLoss(None, 2.0), normal(4, 3), normal(4, 3), normal(4, 3))
layer(lambda p: p.nn.HSigmoidLoss(3, 8), normal(4, 3), CLASSES * 3)
layer(
    lambda p: p.nn.HSigmoidLoss(3, 5, is_custom=True),
    *(normal(4, 3), CLASSES, integers(4, 2, high=5), integers(4, 2, high=2)),
)
case(
    lambda p, x, label, head, *tails: p.nn.functional.adaptive_log_softmax_with_loss(
        x, label, head, [tails[:2], tails[2:]], [2, 4, 7]
    ),
    *(
        normal(4, 3),
        np.array([6, 1, 2, 4]),
        normal(3, 4),
        normal(3, 2),
        normal(2, 2),
        normal(3, 1),
        normal(1, 3),
    ),
)
case(
    lambda p, *args: p.nn.functional.gaussian_nll_loss(*args),
    *(normal(4), normal(4), uniform(4)),
    differs="`gaussian_nll_loss`",
)
case(
    lambda p, x, label, weight: p.nn.functional.hsigmoid_loss(x, label, 3, weight),
    *(normal(4, 3), CLASSES, normal(2, 3)),
    differs="`hsigmoid_loss`",
)
case(
    lambda p, *args: p.nn.TripletMarginWithDistanceLoss(lambda x, y: (x - y).abs().sum(1))(*args),
    *(normal(4, 3), normal(4, 3), normal(4, 3)),
    differs="`TripletMarginWithDistanceLoss`",
)
case(
    lambda p: len(p.nn.AdaptiveLogSoftmaxWithLoss(8, 5, [2]).parameters()),
    differs="`AdaptiveLogSoftmaxWithLoss`",
)
case(
    lambda p, *args: p.nn.functional.margin_cross_entropy(*args),
    *(uniform(4, 3), CLASSES),
    differs="Functions for GPUs only",
)

# The masks differ, but not the two values that an element can take.
ONES = fixed(np.ones((2, 200, 2)))
case(lambda p, x: p.unique(p.nn.functional.alpha_dropout(x, 0.3)), ONES)
case(lambda p, x: p.unique(p.nn.functional.feature_alpha_dropout(x, 0.6)), ONES)
case(lambda p, x: p.unique(p.nn.AlphaDropout()(x)), ONES)
case(lambda p, x: p.unique(p.nn.FeatureAlphaDropout()(x)), ONES)
case(lambda p, x: p.unique(p.nn.functional.dropout1d(x, 0.3)), ONES)
case(lambda p, x: p.nn.functional.dropout1d(x).var(0).max() > 0, ONES, differs="`dropout1d`")
case(
    lambda p, *args: p.nn.functional.multi_label_margin_loss(*args),
    normal(2, 3),
    np.array([[2, -1, 0], [0, 1, -1]]),
)
