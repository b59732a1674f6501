import numpy as np

import dygrad
from dygrad import inference, nn
from dygrad.kernels.dispatch.op import OPS
from tests.devices import numpy_device  # noqa: F401
from tests.python_api.passes.data import normal


def test_another_device_gets_folded_weights_and_only_ops_that_it_can_run(serve, tmp_path):
    head = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1D(8), nn.ReLU()).eval()
    rnn, block = nn.GRU(8, 8), nn.TransformerEncoderLayer(8, 2, 16).eval()

    def model(x):
        x = block(rnn(x)[0])
        x = dygrad.softmax(x @ x.mT) @ x
        return head((x * x.sigmoid()).mean(1))

    x = normal(2, 3, 8)
    served = serve(model, x)
    config = inference.Config(str(tmp_path / "model"))
    config.enable_custom_device("numpy", 0)
    (found,) = inference.create_predictor(config).run([x])
    assert all(OPS.get(step.op.name) is step.op for step in served.graphs[-1].steps)
    assert served.work[-4:] == ["silu", "mean", "matmul", "relu"]
    np.testing.assert_allclose(found.numpy(), served(x)[0], atol=1e-5)
