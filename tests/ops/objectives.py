import numpy as np

import dygrad.nn.functional as F
from tests.ops.softmax import log_softmax
from tests.ops.table import cases, constant, error, normal, sample, uniform

SIGNS = np.array([1, -1, -1, 1])
BITS = constant(np.array([[1.0, 0, 0], [0, 1, 1]]))


def entropy(x, y):
    return y * np.logaddexp(0, -x) + (1 - y) * np.logaddexp(0, x)


def focal(x, y, normalizer=None, alpha=0.25, gamma=2.0):
    wrong = np.exp(-entropy(x, 1 - y))
    return np.sum(entropy(x, y) * np.where(y == 1, alpha, 1 - alpha) * wrong**gamma)


def distance(x, y):
    return np.linalg.norm(x - y + 1e-6, axis=-1)


def cosine_loss(x, y, sign):
    cosine = (x * y).sum(1) / np.sqrt(((x * x).sum(1) + 1e-11) * ((y * y).sum(1) + 1e-11))
    return np.where(sign == 1, 1 - cosine, np.maximum(cosine, 0)).mean()


def npair(x, y, labels):
    logs = log_softmax(x @ y.T, 1)
    picked = [row[labels == label].mean() for row, label in zip(logs, labels, strict=True)]
    return 0.0005 * (x * x + y * y).sum(1).mean() - np.mean(picked)


cases(
    F.sigmoid_focal_loss,
    reference=focal,
    samples=[sample(normal(2, 3), BITS), sample(np.array([900.0, -900]), np.array([1, 0]), None, 0.5, 0.5)],
    errors=[error(ValueError, "normalizer", normal(2), normal(2), normal(2))],
)
cases(
    F.soft_margin_loss,
    reference=lambda x, sign: np.logaddexp(0, -x * sign).mean(),
    samples=[sample(normal(4), SIGNS), sample(np.array([-200.0, 200]), np.array([1, 1]))],
)
cases(
    F.multi_label_soft_margin_loss,
    reference=lambda x, y: entropy(x, y).mean(),
    samples=[sample(normal(2, 3), BITS)],
)
cases(
    F.dice_loss,
    reference=lambda x, ids: np.mean(1 - 2 * np.take_along_axis(x, ids, 1)[:, 0] / (x.sum(1) + 1 + 1e-5)),
    samples=[sample(uniform(2, 3), np.array([[2], [0]]))],
    errors=[error(ValueError, "label", uniform(2, 3), np.array([2, 0]))],
)
cases(F.pairwise_distance, reference=distance, samples=[sample(normal(4, 3), normal(3))])
cases(
    F.triplet_margin_loss,
    reference=lambda x, near, far: np.maximum(0, 1 + distance(x, near) - distance(x, far)).mean(),
    samples=[sample(normal(4, 3), normal(4, 3), normal(4, 3))],
)
cases(
    F.hinge_embedding_loss,
    reference=lambda x, sign: np.where(sign == 1, x, np.maximum(0, 1 - x)).mean(),
    samples=[sample(normal(4), SIGNS)],
)
cases(
    F.cosine_embedding_loss,
    reference=cosine_loss,
    samples=[sample(normal(4, 3), normal(4, 3), SIGNS)],
    errors=[error(ValueError, "label a vector", normal(4, 3), normal(4, 3), SIGNS[:, None])],
)
cases(
    F.npair_loss,
    reference=npair,
    samples=[sample(normal(4, 3), normal(4, 3), np.array([0, 1, 0, 2]))],
    errors=[error(ValueError, "one label for each row", normal(4, 3), normal(4, 3), np.array([0, 1]))],
)


def arcface(x, label, margin1=1.0, margin2=0.5, margin3=0.0, scale=64.0):
    own = np.eye(x.shape[1], dtype=bool)[label]
    shifted = np.where(own, np.cos(margin1 * np.arccos(x) + margin2) - margin3, x)
    return -log_softmax(scale * shifted, 1)[own].mean()


def hsigmoid(x, label, classes, weight):
    def loss(row, node):
        return entropy(row @ weight[node // 2 - 1], node % 2) + loss(row, node // 2) if node > 1 else 0

    return np.array([loss(row, own + classes) for row, own in zip(x, label, strict=True)])[:, None]


cases(
    F.margin_cross_entropy,
    reference=arcface,
    samples=[
        sample(uniform(3, 4, low=-0.9, high=0.9), np.array([3, 0, 1]), 1.5, 0.2, 0.1, 4.0),
        sample(np.array([[1.0, 0.5], [0.5, -1.0]]), np.array([0, 1]), scale=2.0, gradient=False),
    ],
    errors=[error(ValueError, "label", uniform(1, 4), np.array([4]))],
)
cases(
    F.hsigmoid_loss,
    reference=hsigmoid,
    samples=[sample(normal(5, 3), np.arange(5), 5, normal(4, 3))],
    errors=[error(ValueError, "label", normal(1, 3), np.array([5]), 5, normal(4, 3))],
)
cases(
    F.gaussian_nll_loss,
    reference=lambda x, y, variance: np.mean(np.log(variance) + (x - y) ** 2 / variance) / 2,
    samples=[sample(normal(2, 3), normal(2, 3), uniform(2, 1, low=0.5))],
    errors=[error(ValueError, "negative", normal(2), normal(2), -uniform(2, low=0.5))],
)
cases(
    F.multi_margin_loss,
    reference=lambda x, label: np.maximum(0, 1 + x - x[range(len(x)), label, None]).mean() - 1 / x.shape[1],
    samples=[sample(normal(4, 3), np.array([2, 0, 1, 2]))],
)
