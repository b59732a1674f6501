import numpy as np

import dygrad.nn.functional as F
from dygrad.kernels.ops import loss as ops
from dygrad.kernels.ops._normalization import computed_in
from tests.ops.softmax import LAYOUTS, log_softmax, softmax
from tests.ops.table import binary_samples, cases, constant, error, integers, normal, sample, uniform

REDUCTIONS = ("none", "mean", "sum")


def reduced(losses, reduction):
    return losses if reduction == "none" else getattr(np, reduction)(losses)


def one_hot(label, shape, axis):
    """Ignored labels, which match no class, give zeros."""
    axis %= len(shape)
    classes = np.arange(shape[axis]).reshape((-1,) + (1,) * (len(shape) - 1 - axis))
    return (label.reshape((*shape[:axis], 1, *shape[axis + 1 :])) == classes).astype(np.float64)


def cross_entropy(
    x,
    label,
    weight=None,
    ignore_index=-100,
    reduction="mean",
    soft_label=False,
    axis=-1,
    use_softmax=True,
    label_smoothing=0.0,
):
    is_soft = label.shape == x.shape
    target = label if is_soft else one_hot(np.where(label == ignore_index, -1, label), x.shape, axis)
    counted = 1.0 if is_soft else target.sum(axis, keepdims=True)
    target = counted * (target * (1 - label_smoothing) + label_smoothing / x.shape[axis])
    logarithms = log_softmax(x, axis) if use_softmax else np.log(x)
    losses = -np.where(target == 0, 0, target * logarithms).sum(axis, keepdims=True)
    weights = counted * np.ones_like(losses)
    if weight is not None:
        weights = np.expand_dims(np.moveaxis(target, axis, -1) @ weight, axis)
    losses = losses * weights
    if reduction == "none":
        return losses if is_soft or label_smoothing else losses.reshape(label.shape)
    return losses.sum() / ((weights.sum() or min(weights.size, 1)) if reduction == "mean" else 1)


def label_samples():
    """Arguments of the fused op, as (x, label, axis, ignore_index, reduction)."""
    return [
        *[(normal(11, 4), integers(11, high=4), -1, 2, code) for code in range(3)],
        (normal(2, 67), integers(2, 1, high=67, dtype=np.int32), 1, -100, 0),
        (normal(3, 60), np.array([59, -100, 0]), -1, -100, 1),
        (normal(2, 3, 5), integers(2, 5, high=3), 1, 0, 0),
        (normal(4, 9), integers(1, 9, high=4), 0, -100, 1),
        (normal(5), np.array(3), 0, -100, 0),
        (normal(2, 3), np.array([7, 7]), 1, 7, 1),
        (normal(0, 3), integers(0), 1, -100, 2),
    ]


cases(
    ops.cross_entropy,
    reference=lambda x, label, axis, ignored, code: cross_entropy(
        x, label, None, ignored, REDUCTIONS[code], False, axis
    ),
    samples=[
        *[sample(*args) for args in label_samples()],
        sample(np.array([[0, -np.inf], [0, -np.inf], [np.nan, 1]]), np.array([0, 1, -100]), 1, -100, 0),
    ],
    errors=[
        error(IndexError, "out of range", normal(2, 3), np.array([0, 3]), 1, -100, 1),
        error(IndexError, "out of range", normal(2, 3), np.array([-1, 0]), 1, -100, 0),
        error(ValueError, r"label must be \[2\] or \[2, 1\]", normal(2, 3), np.array([0, 1, 2]), -1, -100, 1),
        error(ValueError, "0-d", normal(), np.array(0), -1, -100, 1),
        error(TypeError, "int32 or int64", normal(2, 3), np.array([0, 1], np.uint8), 1, -100, 1),
        error(ValueError, "reduction", normal(2, 3), np.array([0, 1]), 1, -100, 3),
    ],
)


def huber(x, y, delta):
    return np.where(abs(x - y) <= delta, (x - y) ** 2 / 2, delta * (abs(x - y) - delta / 2))


def binary_cross_entropy(x, y):
    return -y * np.maximum(np.log(x), -100) - (1 - y) * np.maximum(np.log1p(-x), -100)


def sigmoid_cross_entropy(x, y, pos_weight=1):
    return pos_weight * y * np.logaddexp(0, -x) + (1 - y) * np.logaddexp(0, x)


cases(ops.squared_error, reference=lambda x, y: (x - y) ** 2, samples=binary_samples())
cases(ops.huber, reference=huber, samples=[sample(normal(67), normal(67), delta) for delta in (0.5, 2.0)])
cases(
    ops.binary_cross_entropy,
    reference=binary_cross_entropy,
    samples=[
        *binary_samples(x=(0.05, 0.95), y=(0, 1)),
        sample(np.array([0.0, 1.0, 0.0, 1.0]), np.array([1.0, 0.0, 0.0, 1.0]), gradient=False),
    ],
)
cases(
    ops.sigmoid_cross_entropy,
    reference=sigmoid_cross_entropy,
    samples=[
        *binary_samples(y=(0, 1)),
        sample(np.array([0.0, 0.0, 2.0, -2.0, 90.0, -90.0]), np.array([0.0, 1.0, 1.0, 0.0, 0.0, 1.0])),
    ],
)


def probabilities(*shape, axis=-1):
    return softmax(normal(*shape) / 2, axis)


def weights(*shape):
    return uniform(*shape, low=0.5, high=2)


LABELS = np.array([0, 3, -100, 1, 3])
cases(
    F.cross_entropy,
    reference=cross_entropy,
    samples=[
        *[
            sample(normal(5, 4), LABELS, weight, reduction=reduction, label_smoothing=smoothing)
            for reduction in ("none", "mean")
            for weight in (None, weights(4))
            for smoothing in (0.0, 0.2)
        ],
        sample(normal(5, 4), LABELS[:, None].astype(np.int8), reduction="sum"),
        sample(normal(5, 4), LABELS[:, None].astype(np.float32), reduction="none"),
        sample(normal(2, 4, 3), integers(2, 3, high=4), weights(4), 1, axis=1),
        sample(normal(2, 4, 3), integers(2, 1, 3, high=4), axis=1, label_smoothing=0.1, reduction="none"),
        sample(normal(2, 4), np.array([1, 1]), weights(4), 1),
        sample(probabilities(5, 4), LABELS, use_softmax=False),
        sample(probabilities(5, 4), LABELS, use_softmax=False, label_smoothing=0.1),
        sample(normal(3, 4), probabilities(3, 4), soft_label=True),
        sample(normal(3, 4), probabilities(3, 4), label_smoothing=0.3, reduction="none"),
        sample(normal(2, 4, 3), probabilities(2, 4, 3, axis=1), weights(4), soft_label=True, axis=1),
        sample(probabilities(3, 4), probabilities(3, 4), soft_label=True, use_softmax=False, reduction="sum"),
        sample(np.array([[0.0, -np.inf, 1.0]]), constant([[0.5, 0.0, 0.5]]), soft_label=True),
    ],
    errors=[
        error(IndexError, "out of range", normal(2, 3), np.array([0, 3])),
        error(IndexError, r"cross_entropy.*\[0, 3\)", normal(2, 3), np.array([-1, 0]), weights(3)),
        error(IndexError, "out of range", normal(2, 3), np.array([0, 3]), label_smoothing=0.1),
        error(ValueError, "soft_label=True", normal(2, 3), probabilities(2, 3)),
        error(ValueError, "whole", normal(2, 3), np.array([0.5, 1], np.float32)),
        error(ValueError, "input's shape", normal(2, 3), np.array([0, 1]), soft_label=True),
        error(ValueError, "each class", normal(2, 3), np.array([0, 1]), weights(2)),
        error(ValueError, "reduction", normal(2, 3), np.array([0, 1]), reduction="average"),
        error(ValueError, "label_smoothing", normal(2, 3), np.array([0, 1]), label_smoothing=1.5),
    ],
)
cases(
    F.softmax_with_cross_entropy,
    reference=lambda x, label, soft_label, return_softmax=False: (
        cross_entropy(x, label, reduction="none"),
        softmax(x) if return_softmax else None,
    ),
    samples=[
        sample(normal(5, 4), LABELS[:, None], False, return_softmax=True),
        sample(normal(3, 4), probabilities(3, 4), True),
    ],
)
cases(
    F.nll_loss,
    reference=lambda x, label, weight=None, ignore_index=-100, reduction="mean": cross_entropy(
        np.exp(x), label.squeeze(), weight, ignore_index, reduction, axis=1, use_softmax=False
    ),
    samples=[
        sample(normal(5, 4), LABELS),
        sample(normal(5, 4), LABELS[:, None], reduction="none"),
        sample(normal(2, 4, 3), integers(2, 3, high=4), weights(4), 1),
    ],
    errors=[
        error(IndexError, "nll_loss", normal(2, 3), np.array([0, 3])),
        error(ValueError, r"\[N, C", normal(3), np.array(0)),
    ],
)

MISMATCH = [error(ValueError, "same shape", uniform(3, 1), uniform(3))]


def pair_samples(x=normal, y=normal):
    return [sample(x(3, 4), y(3, 4), reduction=reduction) for reduction in REDUCTIONS]


def inside(*shape):
    return uniform(*shape, low=0.1, high=0.9)


cases(
    F.mse_loss,
    reference=lambda x, y, reduction="mean": reduced((x - y) ** 2, reduction),
    samples=[*pair_samples(), sample(normal(3, 4), normal(3, 1)), sample(normal(3), integers(3))],
    errors=[
        error(ValueError, "mse_loss", normal(3), normal(4)),
        error(ValueError, "reduction", normal(3), normal(3), "batchmean"),
        error(TypeError, "label", normal(3), "label"),
    ],
)
cases(F.square_error_cost, reference=lambda x, y: (x - y) ** 2, samples=binary_samples())
cases(F.l1_loss, reference=lambda x, y, reduction: reduced(abs(x - y), reduction), samples=pair_samples())
cases(
    F.smooth_l1_loss,
    reference=lambda x, y, reduction="mean", delta=1.0, is_huber=True: reduced(
        huber(x, y, delta) / (1 if is_huber else delta) if delta else abs(x - y), reduction
    ),
    samples=[
        *pair_samples(),
        sample(normal(9), normal(9), delta=0.5),
        *[sample(normal(9), normal(9), delta=delta, is_huber=False) for delta in (0.0, 0.5)],
    ],
    errors=[*MISMATCH, error(ValueError, "delta", normal(3), normal(3), delta=-1)],
)
cases(
    F.binary_cross_entropy,
    reference=lambda x, y, weight=1, reduction="mean": reduced(
        weight * binary_cross_entropy(x, y), reduction
    ),
    samples=[*pair_samples(inside, uniform), sample(inside(3, 4), uniform(3, 4), weights(4))],
    errors=[
        *MISMATCH,
        error(ValueError, "probabilities", np.array([1.5]), uniform(1)),
        error(ValueError, "weight must broadcast", inside(3), uniform(3), weights(2, 3)),
    ],
)
cases(
    F.binary_cross_entropy_with_logits,
    reference=lambda x, y, weight=1, reduction="mean", pos_weight=1: reduced(
        weight * sigmoid_cross_entropy(x, y, pos_weight), reduction
    ),
    samples=[
        *pair_samples(y=uniform),
        sample(normal(3, 4), uniform(3, 4), weights(3, 1), "none", weights(4)),
    ],
    errors=MISMATCH,
)
cases(
    F.log_loss,
    reference=lambda x, y, epsilon=1e-4: -y * np.log(x + epsilon) - (1 - y) * np.log(1 - x + epsilon),
    samples=[sample(inside(5, 1), uniform(5, 1)), sample(inside(5, 1), uniform(5, 1), 0.1)],
    errors=MISMATCH,
)


def kl_div(x, y, reduction="mean", log_target=False):
    y = np.exp(y) if log_target else y
    losses = np.where(y <= 0, 0, y * (np.log(y) - x))
    return losses.sum() / len(x) if reduction == "batchmean" else reduced(losses, reduction)


cases(
    F.kl_div,
    reference=kl_div,
    samples=[
        *pair_samples(y=inside),
        sample(normal(3, 4), normal(3, 4), "batchmean", True),
        sample(normal(3), constant([0.0, 1.0, -1.0]), "none"),
        sample(np.array([-np.inf, 0.0]), np.array([0.0, 1.0])),
        sample(np.array([-np.inf, 0.0]), np.array([-np.inf, 0.0]), log_target=True),
    ],
)
cases(
    F.margin_ranking_loss,
    reference=lambda x, y, sign, margin=0.0, reduction="mean": reduced(
        np.maximum(0, margin - sign * (x - y)), reduction
    ),
    samples=[
        sample(normal(9), normal(9), constant(np.sign(normal(9)))),
        sample(normal(3, 4), normal(4), np.array([[1], [-1], [1]]), 0.5, "none"),
    ],
)
cases(
    ops.soft_cross_entropy,
    reference=lambda x, label, axis: (
        -np.sum(
            np.where(label == 0, 0, label * log_softmax(x, axis)), axis if x.ndim else None, keepdims=True
        )
    ),
    samples=[
        *[
            sample(normal(*shape), uniform(*shape), axis, only=("float32", "float64"))
            for shape, axis in LAYOUTS
        ],
        # The check needs a result of the inputs' dtype. tests/kernels/test_widening.py has these gradients.
        sample(normal(2, 67), uniform(2, 67), 1, gradient=False),
        sample(np.array([[0.0, -np.inf, 1.0]] * 2), np.array([[1.0, 0, 2], [0, 1, 0]]), 1, gradient=False),
    ],
    errors=[error(ValueError, "label must have shape", normal(2, 3), uniform(2, 4), 1)],
    result=computed_in,
)
