import numpy as np
import pytest

import dygrad

pytest.importorskip("matplotlib")
pytest.importorskip("tqdm")

from examples import pinn

pytestmark = pytest.mark.training


def test_the_network_finds_the_exact_solution(tmp_path):
    assert pinn.main(["--plot", str(tmp_path / "plot.png")]) < 0.01
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_exact_solution_has_no_residual():
    def exact(t):
        ringing = (pinn.FREQUENCY**2 - pinn.DAMPING**2) ** 0.5
        return (-pinn.DAMPING * t).exp() * (
            (ringing * t).cos() + pinn.DAMPING / ringing * (ringing * t).sin()
        )

    t = dygrad.to_tensor(np.linspace(0, 1, 9), stop_gradient=False)
    np.testing.assert_allclose(exact(t).numpy(), pinn.exact_solution(t.numpy()), atol=1e-14)
    np.testing.assert_allclose(pinn.residual(exact, t).numpy(), 0, atol=1e-13)


@pytest.mark.parametrize(
    "arguments", [["--steps", "0"], ["--plot", "absent/plot.png"], ["--device", "abacus"]]
)
def test_bad_options_stop_before_training(arguments, capsys):
    with pytest.raises(SystemExit):
        pinn.main(arguments)
    assert arguments[1] in capsys.readouterr().err
