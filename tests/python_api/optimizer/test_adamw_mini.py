import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.optimizer import AdamWMini


def model():
    dygrad.seed(0)
    layers = {"tokens": nn.Embedding(9, 8), "q_proj": nn.Linear(8, 8), "k_proj": nn.Linear(8, 4)}
    return nn.LayerDict(layers | {"v_proj": nn.Linear(8, 4), "qkv": nn.Linear(8, 6), "norm": nn.RMSNorm(8)})


def step(net, optimizer, seed):
    rng = np.random.default_rng(seed)
    for param in net.parameters():
        param.grad = dygrad.to_tensor(rng.standard_normal(param.shape), param.dtype)
    optimizer.step()


def block_means(name, square):
    if name.endswith("bias"):
        return square
    if name[:2] in ("q_", "k_"):  # heads of two neurons
        return square.reshape(8, -1, 2).mean((0, 2)).repeat(2)
    return square.mean({"tokens.weight": 1, "norm.weight": None}.get(name, 0), keepdims=True)


def test_each_block_follows_the_formula():
    net = model()
    optimizer = AdamWMini(named_parameters=net.named_parameters(), learning_rate=0.1, n_heads=4)
    expected = {name: (param.numpy().astype(float), 0, 0) for name, param in net.named_parameters()}
    for t in (1, 2, 3):
        step(net, optimizer, t)
        for name, param in net.named_parameters():
            (p, m, v), g = expected[name], param.grad.numpy().astype(float)
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * block_means(name, g * g)
            p = p * (1 - 0.1 * 0.01) - 0.1 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
            np.testing.assert_allclose(param.numpy(), p, atol=2e-6, err_msg=name)
            expected[name] = p, m, v
    state = optimizer.state_dict()
    assert [state[f"{layer.weight.name}_moment2_0"].size for layer in net.values()] == [9, 4, 2, 4, 6, 1]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_resuming(dtype):
    nets = [model().astype(dtype) for _ in range(2)]
    settings = {"n_heads": 4, "n_kv_heads": 2, "dim": 8, "multi_precision": True, "amsgrad": True}
    first, second = (AdamWMini([{"params": net.named_parameters()}], 0.1, **settings) for net in nets)
    step(nets[0], first, 0)
    nets[1].set_state_dict(nets[0].state_dict())
    second.set_state_dict(first.state_dict())
    step(nets[0], first, 1)
    step(nets[1], second, 1)
    assert [p.tolist() for p in nets[0].parameters()] == [p.tolist() for p in nets[1].parameters()]


def test_lazy_mode_moves_only_the_rows_of_the_gradient():
    table = nn.Embedding(4, 3, sparse=True)
    before = table.weight.numpy()
    table(dygrad.to_tensor([2, 2])).sum().backward()
    AdamWMini(table.named_parameters(), 0.5, weight_decay=0.0, lazy_mode=True).step()
    np.testing.assert_allclose(before - table.weight.numpy(), np.outer([0, 0, 0.5, 0], [1] * 3), atol=1e-6)


def test_bad_arguments():
    net = model()
    with pytest.raises(TypeError, match="named_parameters=model"):
        AdamWMini(net.parameters())
    with pytest.raises(ValueError, match="named_parameters=model"):
        AdamWMini(parameters=net.parameters())
    for match, settings in [
        ("Pass n_heads", {}),
        ("3 heads", {"n_heads": 3}),
        ("dim", {"n_heads": 2, "dim": 4}),
    ]:
        with pytest.raises(ValueError, match=match):
            AdamWMini(net.named_parameters(), **settings)
