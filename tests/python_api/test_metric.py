import math

import pytest

from dygrad import metric
from tests.support import const


def by_class(scores, labels):
    accuracy = metric.Accuracy()
    return accuracy.update(accuracy.compute(scores, labels))


BOTH = pytest.mark.parametrize("accuracy", [by_class, metric.accuracy])


@BOTH
@pytest.mark.parametrize("scores", [[[0.9], [0.1]], [0.9, 0.1]])
def test_one_score_for_each_sample_is_refused(accuracy, scores):
    with pytest.raises(ValueError, match="a score for each class"):
        accuracy(const(scores), const(scores).round().astype("int64"))


@BOTH
def test_nan_scores_and_empty_labels_earn_nothing(accuracy):
    scores = const([[math.nan, math.nan], [math.nan, 0], [1, math.nan], [1, -math.inf]])
    assert float(accuracy(scores, const([0, 0, 0, 0], "int64"))) == 0.25
    assert float(accuracy(const([[1, 0], [1, 0]]), const([[0, 0], [1, 0]]))) == 0.5


def test_update_refuses_scores():
    with pytest.raises(ValueError, match="result of compute"):
        metric.Accuracy().update(const([[0.9], [0.1]]), const([[1], [0]]))


@pytest.mark.parametrize("kind", [metric.Precision, metric.Recall, metric.Auc])
def test_binary_metrics_refuse_nan(kind):
    with pytest.raises(ValueError, match="preds must lie in"):
        kind().update(const([[math.nan] * (1 + (kind is metric.Auc))]), const([[1]]))
