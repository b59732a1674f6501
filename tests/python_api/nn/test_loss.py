"""Each loss layer passes all of its options to its function."""

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import nn

rng = np.random.default_rng(0)
X, Y = (dygrad.to_tensor(rng.uniform(0.1, 0.9, (4, 3))) for _ in range(2))
CLASSES, WEIGHT = dygrad.to_tensor([0, 2, 1, 2]), dygrad.to_tensor([1.0, 2.0, 3.0])
LAYERS = [
    (nn.BCELoss, F.binary_cross_entropy, (X, Y), {"weight": WEIGHT}),
    (nn.BCEWithLogitsLoss, F.binary_cross_entropy_with_logits, (X, Y), {"weight": Y, "pos_weight": WEIGHT}),
    (
        nn.CrossEntropyLoss,
        F.cross_entropy,
        (X, CLASSES),
        {"weight": WEIGHT, "ignore_index": 1, "use_softmax": False, "label_smoothing": 0.1},
    ),
    (nn.CrossEntropyLoss, F.cross_entropy, (X, Y), {"soft_label": True, "axis": 0}),
    (nn.KLDivLoss, F.kl_div, (X, Y), {"log_target": True}),
    (nn.L1Loss, F.l1_loss, (X, Y), {}),
    (nn.MSELoss, F.mse_loss, (X, Y), {}),
    (nn.MarginRankingLoss, F.margin_ranking_loss, (X, Y, WEIGHT), {"margin": 0.3}),
    (nn.NLLLoss, F.nll_loss, (X, CLASSES), {"weight": WEIGHT, "ignore_index": 1}),
    (nn.SmoothL1Loss, F.smooth_l1_loss, (X, Y), {"delta": 0.2, "is_huber": False}),
]


@pytest.mark.parametrize(("layer", "function", "inputs", "options"), LAYERS)
def test_layer_matches_function(layer, function, inputs, options):
    assert layer(**options)(*inputs).item() == function(*inputs, **options).item()
    unreduced = {**options, "reduction": "none"}
    assert layer(**unreduced)(*inputs).tolist() == function(*inputs, **unreduced).tolist()
    with pytest.raises(ValueError, match=f"{layer.__name__}: reduction"):
        layer(reduction="average")


def test_a_float16_mean_survives_one_loss_that_float16_cannot_hold():
    x = dygrad.to_tensor(np.float16([512] + [0] * 7))
    assert F.mse_loss(x, x * 0).item() == 32768


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_the_mean_of_an_empty_batch_is_nan(weight):
    assert np.isnan(F.cross_entropy(X[:0], CLASSES[:0], weight).item())
