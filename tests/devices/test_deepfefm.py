"""The DeepFEFM example on plug-ins, with the host fallback off."""

import numpy as np
import pytest

import dygrad

pytest.importorskip("tqdm")

from examples import deepfefm

pytestmark = pytest.mark.training


def losses(device, monkeypatch):
    """The loss of every step, and then the held-out loss."""
    found, loss_function = [], dygrad.nn.functional.binary_cross_entropy_with_logits

    def recording(*args):
        found.append(loss_function(*args))
        return found[-1]

    with monkeypatch.context() as patch:
        patch.setattr(deepfefm.F, "binary_cross_entropy_with_logits", recording)
        held_out, _ = deepfefm.main(
            ["--rows", "200", "--batch-size", "30", "--epochs", "2", "--device", device]
        )
    assert {loss.device for loss in found} == {device}
    return [*map(float, found), held_out]


@pytest.mark.parametrize("kind", ["numpy", "opencl"])
def test_its_losses_match_the_cpus(kind, request, monkeypatch):
    device = request.getfixturevalue("opencl") if kind == "opencl" else "numpy:0"
    assert dygrad.get_flags("FLAGS_host_fallback") == {"FLAGS_host_fallback": False}
    expected = losses("cpu", monkeypatch)
    assert len(expected) == 13 and sum(expected[6:12]) < sum(expected[:6])
    np.testing.assert_allclose(losses(device, monkeypatch), expected, rtol=0, atol=1e-4)
