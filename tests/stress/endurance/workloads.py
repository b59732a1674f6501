"""Training steps that between them use every part of the engine. Each function returns its step."""

from contextlib import suppress

import dygrad
import dygrad.nn.functional as F
from dygrad import autograd, nn, optimizer


def _mlp():
    return nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 3))


def _trainer(model, loss_of, kind=optimizer.Adam, **settings):
    updater = kind(1e-3, parameters=model.parameters(), **settings)

    def step(number):
        loss_of(number).backward()
        updater.step()
        updater.clear_grad(number % 2 == 0)

    return step


def plain():
    model = _mlp()
    return _trainer(model, lambda _: F.cross_entropy(model(dygrad.randn([4, 8])), dygrad.randint(0, 3, [4])))


def hooks():
    model = _mlp()

    def loss_of(_):
        handles = [
            model[0].weight.register_hook(lambda g: g * 0.5),
            autograd.register_reduce_hook(model[0].bias, lambda: None),
        ]
        autograd.register_final_hook(lambda: [handle.remove() for handle in handles])
        with (
            model[1].register_forward_post_hook(lambda layer, inputs, output: output * 2),
            autograd.saved_tensors_hooks(lambda tensor: [tensor], lambda packed: packed[0]),
        ):
            out = model(dygrad.randn([4, 8]))
        out.register_hook(lambda g: g.clip(-1, 1))
        out.retain_grads()
        return out.square().mean()

    return _trainer(model, loss_of, grad_clip=nn.ClipGradByGlobalNorm(1.0))


class _Exp(autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, fails=False):
        y = x.exp()
        ctx.fails = fails
        ctx.save_for_backward(x, y)
        return y, {"input": x}

    @staticmethod
    def backward(ctx, gradient, others):
        if ctx.fails:
            raise ArithmeticError
        return gradient * ctx.saved_tensor()[1] + others[0]


def py_layer():
    model = _mlp()
    return _trainer(model, lambda _: _Exp.apply(model(dygrad.randn([4, 8])))[0].mean(), optimizer.SGD)


def double_backward():
    model = _mlp()

    def loss_of(_):
        x = dygrad.randn([4, 8]).requires_grad_()
        (slope,) = dygrad.grad(model(x).sin().sum(), x, create_graph=True)
        return slope.square().mean()

    return _trainer(model, loss_of, optimizer.Momentum)


def changing_shapes():
    model = nn.LayerList([nn.Embedding(50, 8, sparse=True), nn.Conv1D(8, 8, 3, padding=1), _mlp()])

    def loss_of(number):
        words = dygrad.randint(0, 50, [1 + number % 5, 1 + number * 7 % 41])
        hidden = model[1](model[0](words).transpose([0, 2, 1])).transpose([0, 2, 1]) * 1
        hidden[:, 0] = 0
        heads = hidden.unsqueeze(2)
        return model[2](F.scaled_dot_product_attention(heads, heads, heads)).mean()

    return _trainer(model, loss_of)


def recompute_and_autocast():
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1D(8), nn.Dropout(), nn.Linear(8, 3))

    def loss_of(_):
        x = dygrad.randn([4, 8])
        with dygrad.no_grad():
            target = model(x) * 0.5
        with dygrad.amp.auto_cast(dtype="bfloat16"):
            return F.mse_loss(autograd.recompute(model, x).float(), target)

    return _trainer(model, loss_of, optimizer.AdamW)


def caught_errors():
    model = _mlp()

    def twice(out):
        out.sum().backward()
        out.sum().backward()

    def failing_hook(out):
        out.register_hook(lambda g: 1 / 0)
        out.backward()

    def recomputed_otherwise(out):
        shift = dygrad.ones([1])
        loss = dygrad.autograd.recompute(lambda x: (x + shift).tanh(), out)
        shift.zero_()
        loss.backward()

    mistakes = [
        (RuntimeError, twice),
        (RuntimeError, recomputed_otherwise),
        (ZeroDivisionError, failing_hook),
        (ArithmeticError, lambda out: _Exp.apply(out, True)[0].backward()),
        (ValueError, lambda out: out @ out),
        (ValueError, lambda out: dygrad.grad(out, dygrad.ones([1]).requires_grad_())),
        (IndexError, lambda out: out[dygrad.to_tensor([9])]),
        (TypeError, lambda out: out.sum(axis="one")),
    ]

    def loss_of(number):
        error, mistake = mistakes[number % len(mistakes)]
        with suppress(error):
            mistake(model(dygrad.randn([4, 8])))
            raise AssertionError(f"mistake {number % len(mistakes)} raised nothing")
        return model(dygrad.randn([4, 8])).square().mean()

    return _trainer(model, loss_of)


ALL = [plain, hooks, py_layer, double_backward, changing_shapes, recompute_and_autocast, caught_errors]
