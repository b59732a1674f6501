"""Scripts import names from the module where Paddle defines them."""

import importlib

import pytest

import dygrad

PATHS = {
    "tensor.attribute": "rank shape",
    "tensor.creation": "to_tensor arange create_parameter",
    "tensor.linalg": "transpose t cross",
    "tensor.manipulation": "concat stack split gather unique",
    "tensor.math": "sum max cumsum frexp",
    "tensor.search": "where topk",
    "tensor.stat": "mean std",
    "nn.functional.activation": "softmax log_softmax",
    "nn.functional.common": "cosine_similarity label_smooth",
    "nn.functional.extension": "sequence_mask temporal_shift",
    "nn.functional.loss": "sigmoid_focal_loss triplet_margin_loss",
    "nn.layer.common": "CosineSimilarity",
    "nn.layer.loss": "TripletMarginLoss",
}


@pytest.mark.parametrize("path", PATHS)
def test_a_name_is_at_paddles_path(path):
    module = importlib.import_module(f"dygrad.{path}")
    package = importlib.import_module(module.__package__)
    for name in PATHS[path].split():
        assert getattr(module, name) is getattr(package, name)
    with pytest.raises(AttributeError, match=f"'dygrad.{path}' has no attribute 'absent'"):
        _ = module.absent


def test_a_module_does_not_answer_for_its_siblings():
    assert not hasattr(dygrad.tensor.math, "creation")
