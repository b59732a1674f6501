"""Ways to use an unpickled object. The release that wrote it ran the same ones, and stored what they gave."""

import random

import numpy as np

import dygrad


def plain(value):
    """The value with NumPy arrays for its tensors and images, and lists for its tuples."""
    if isinstance(value, dygrad.Tensor):
        return (value.astype("float32") if value.dtype is dygrad.bfloat16 else value).numpy()
    if isinstance(value, dict):
        value = list(value.items())
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def call(function, *args):
    return function(*args)


def layer(model, *args):
    results = [model.eval()(*args), model.train()(*args), model.state_dict()]
    model.set_state_dict(model.state_dict())
    return [*results, bool(repr(model)), model.to("cpu")(*args)]


def initialize(initializer):
    return dygrad.nn.Conv2D(2, 2, 2, weight_attr=initializer).weight


def train(model, optimizer, scaler=None):
    def loss():
        optimizer.clear_grad()
        value = model(dygrad.ones([1, 2], model.weight.dtype)).astype("float32").square().sum()
        (scaler.scale(value) if scaler else value).backward()
        return value

    for _ in range(2):
        if isinstance(optimizer, dygrad.optimizer.LBFGS):
            optimizer.step(loss)
        else:
            value = loss()
            scaler.minimize(optimizer, value) if scaler else optimizer.step()
        optimizer.set_state_dict(optimizer.state_dict())
    return model.state_dict(), optimizer.get_lr(), scaler and scaler.state_dict()


def schedule(scheduler):
    rates = []
    for _ in range(6):
        scheduler.step(1.0) if isinstance(
            scheduler, dygrad.optimizer.lr.ReduceOnPlateau
        ) else scheduler.step()
        scheduler.set_state_dict(scheduler.state_dict())
        rates.append(scheduler())
    return rates


def measure(metric, *args):
    metric.update(*args)
    return metric.accumulate(), metric.name()


def distribution(found, value):
    return found.log_prob(value), found.entropy(), found.sample([2]), found.batch_shape


def iterate(items):
    return [item for item, _ in zip(items, range(20))]


def read(found, *names):
    values = [getattr(found, name) for name in names]
    values = [value() if callable(value) else value for value in values]
    return [value if isinstance(value, dygrad.Tensor | list | tuple) else str(value) for value in values]


def enter(context):
    x = dygrad.ones([1, 1]).requires_grad_()
    with context:
        return str((x @ x).dtype), (x @ x).stop_gradient


def use(how, *args):
    dygrad.seed(3)
    np.random.seed(3)
    random.seed(3)
    return plain(globals()[how](*args))
