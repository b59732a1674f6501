"""Model's loops, callbacks, and the tools that take a whole model."""

import numpy as np

from tests.parity.table import case, fixed, integers, normal

DATA = fixed(normal(10, 3)), integers(10, 1, high=4), fixed(normal(3, 4))


def prepared(p, x, y, weight, rate):
    net = p.nn.Linear(3, 4, bias_attr=False)
    net.set_state_dict({"weight": weight})
    model = p.Model(net)
    optimizer = p.optimizer.Momentum(rate, parameters=model.parameters())
    model.prepare(optimizer, p.nn.CrossEntropyLoss(), p.metric.Accuracy((1, 2)))
    return model, p.io.TensorDataset([x, y])


def fitted(p, x, y, weight, **options):
    seen = []

    class Recorder(p.callbacks.Callback):
        def on_train_batch_end(self, step, logs=None):
            seen.append([step, logs["batch_size"], *logs["loss"], logs["acc_top1"], logs["acc_top2"]])

        def on_eval_end(self, logs=None):
            seen.append([logs["step"], logs["batch_size"], *logs["loss"], logs["acc_top1"], 0])

    model, data = prepared(p, x, y, weight, p.optimizer.lr.ExponentialDecay(0.3, 0.9))
    model.fit(data, data, [4, 3], 3, 2, verbose=0, shuffle=False, callbacks=Recorder(), **options)
    scores = {key: np.array(value) for key, value in model.evaluate(data, 4, verbose=0).items()}
    return np.array(seen), scores, model.predict(data, 4, verbose=0), model.predict(data, 4, 0, True, 0)


case(fitted, *DATA)
case(lambda p, *data: fitted(p, *data, accumulate_grad_batches=2, drop_last=True), *DATA)


def batches(p, x, y, weight):
    model, _ = prepared(p, x, y, weight, 0.1)
    results = [model.train_batch([x], [y]), model.eval_batch(x.numpy(), [y.numpy()])]
    return [(losses, np.array(metrics)) for losses, metrics in results], model.predict_batch(x)


case(batches, *DATA)


def monitored(p, make, x, y, weight):
    model, _ = prepared(p, x, y, weight, 1.0)
    callback, seen = make(p.callbacks), []
    callback.set_model(model)
    callback.on_train_begin()
    for loss in [3, 2, 2, 1.95, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1]:
        callback.on_eval_end({"loss": [loss]})
        seen.append([model._optimizer.get_lr(), model.stop_training])
    return np.array(seen)


for make in [
    lambda callbacks: callbacks.ReduceLROnPlateau("loss", 0.5, 2, 0, min_delta=0.1, cooldown=2, min_lr=0.2),
    lambda callbacks: callbacks.EarlyStopping(patience=4, verbose=0, min_delta=0.1),
    lambda callbacks: callbacks.EarlyStopping(mode="max", patience=2, verbose=0, baseline=4),
]:
    case(lambda p, *data, make=make: monitored(p, make, *data), *DATA, label="callbacks")
case(
    lambda p, *data: monitored(p, lambda callbacks: callbacks.EarlyStopping(verbose=0), *data),
    *DATA,
    differs="`callbacks.EarlyStopping`",
)


def counted(p, name, *args):
    """Paddle's `flops` itself needs an older NumPy."""
    layer, x = getattr(p.nn, name)(*args), p.zeros([2, 4, 9, 9])
    layer.eval()
    layer.total_ops = 0
    p.hapi.dynamic_flops.register_hooks[type(layer)](layer, (x,), layer(x))
    return int(layer.total_ops)


for call in [
    ("Conv2D", 4, 6, 3, 1, 0, 1, 2),
    ("Conv2DTranspose", 4, 2, 2, 2),
    ("Linear", 9, 3),
    ("BatchNorm2D", 4),
    ("LeakyReLU",),
    ("ReLU",),
    ("AvgPool2D", 2),
    ("AdaptiveAvgPool2D", 2),
]:
    case(lambda p, call=call: counted(p, *call), label="flops")


def lazily(p):
    with p.LazyGuard():
        net = p.nn.Linear(2, 3, p.nn.initializer.Constant(2.0))
    before = net.weight._is_initialized()
    net.weight.initialize()
    return before, net.weight._is_initialized(), net.weight.numpy()


case(lazily)
