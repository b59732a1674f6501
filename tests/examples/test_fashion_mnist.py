import numpy as np
import pytest

pytest.importorskip("matplotlib")
pytest.importorskip("tqdm")

from examples import fashion_mnist
from tests.python_api.vision.idx import write_mnist

pytestmark = pytest.mark.training


def test_the_network_learns_where_a_stripe_is(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    for prefix, count, compressed in [("train", 150, True), ("t10k", 40, False)]:
        images, labels = rng.integers(0, 100, (count, 28, 28)), rng.integers(0, 10, count)
        images[np.arange(count), 3 * labels] = 255
        write_mnist(tmp_path, prefix, images, labels, compressed)
    monkeypatch.setattr(fashion_mnist, "BATCH_SIZE", 16)
    assert fashion_mnist.main(["--data", str(tmp_path), "--plot", str(tmp_path / "loss.png")]) >= 0.9
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "arguments",
    [["--epochs", "0"], ["--plot", "absent/plot.png"], ["--device", "abacus"], ["--data", "absent"]],
)
def test_bad_options_stop_before_training(arguments, capsys):
    with pytest.raises(SystemExit):
        fashion_mnist.main(arguments)
    assert arguments[1] in capsys.readouterr().err
