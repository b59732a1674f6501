"""Optimizers and learning-rate schedulers, each over several steps."""

import numpy as np

from tests.parity.table import case, fixed, normal

DATA = fixed(normal(5, 3)), fixed(normal(3, 4)), fixed(normal(4))


def train(p, make, x, weight, bias, steps=4):
    with p.utils.unique_name.guard():
        net = p.nn.Linear(3, 4)
        net.set_state_dict({"weight": weight, "bias": bias})
        optimizer = make(p, net.parameters())

        def closure():
            optimizer.clear_grad()
            loss = (p.sin(net(x)) - 0.5).square().sum()
            loss.backward()
            return loss

        for _ in range(steps):
            if isinstance(optimizer, p.optimizer.LBFGS):
                optimizer.step(closure)
            else:
                closure()
                optimizer.step()
        saved = optimizer.state_dict()
    saved = {key: value for key, value in saved.items() if not key.endswith("_step_0")}  # dygrad's own
    counts = [saved["state"][key] for key in ("n_iter", "func_evals")] if "state" in saved else None
    return net.weight.numpy(), net.bias.numpy(), counts or saved


def optimizer_cases(name, **own):
    def check(parameters=lambda params: params, settings=lambda p: {}):
        def make(p, params):
            return getattr(p.optimizer, name)(0.05, parameters=parameters(params), **settings(p))

        case(lambda p, *data: train(p, make, *data), *DATA, label=name, tolerance=1e-4)

    check()
    check(settings=lambda p: own | {"weight_decay": 0.1, "grad_clip": p.nn.ClipGradByGlobalNorm(0.5)})
    check(
        lambda params: [
            {"params": params[:1], "learning_rate": 0.5, "weight_decay": 0.3},
            {"params": params[1:]},
        ]
    )
    if name != "AdamW":
        check(
            settings=lambda p: {
                "weight_decay": p.regularizer.L1Decay(0.2),
                "grad_clip": p.nn.ClipGradByValue(1),
            }
        )


optimizer_cases("SGD")
optimizer_cases("Momentum", momentum=0.7, use_nesterov=True)
optimizer_cases("Momentum", use_multi_tensor=True)
optimizer_cases("Adam", beta1=0.7, beta2=0.8, epsilon=0.01, amsgrad=True)
optimizer_cases("Adam", use_multi_tensor=True, lazy_mode=True, multi_precision=True)
optimizer_cases("AdamW", beta2=0.8, amsgrad=True, apply_decay_param_fun=lambda name: ".w_" in name)
optimizer_cases("Adagrad", epsilon=0.01, initial_accumulator_value=0.5)
optimizer_cases("Adadelta", epsilon=0.01, rho=0.7)
optimizer_cases("RMSProp", rho=0.7, epsilon=0.01, momentum=0.5, centered=True)
optimizer_cases("Adamax", beta1=0.7, beta2=0.8, epsilon=0.01)
optimizer_cases("NAdam", beta1=0.7, beta2=0.8, epsilon=0.01, momentum_decay=2.0)
optimizer_cases("RAdam", beta1=0.7, beta2=0.8, epsilon=0.01)
optimizer_cases("ASGD", batch_num=3)
case(
    lambda p, *data: train(
        p, lambda p, params: p.optimizer.SGD(0.1, params, grad_clip=p.nn.ClipGradByNorm(0.5)), *data
    ),
    *DATA,
)


def longer(make, label, with_state=True):
    count = 3 if with_state else 2
    case(lambda p, *data: train(p, make, *data, steps=12)[:count], *DATA, label=label, tolerance=1e-4)


def looking_ahead(p, params):
    return p.incubate.LookAhead(p.optimizer.Momentum(0.05, parameters=params), 0.3, 5)


def with_hooks(p, params):
    class Slowed(p.optimizer.AdamW):
        def _append_optimize_op(self, block, param_and_grad):
            param = param_and_grad[0]
            param.optimize_attr["learning_rate"] = 0.5**param.ndim
            super()._append_optimize_op(block, param_and_grad)
            param.optimize_attr["learning_rate"] = 1.0

    return Slowed(0.05, parameters=params, weight_decay=0.1)


def hand_written(p, params):
    class Trend(p.optimizer.Optimizer):
        def _create_accumulators(self, block, parameters):
            for param in self._update_param_group(parameters):
                self._add_accumulator("trend", param, fill_value=0.5)

        def _update_param_group(self, parameters):
            return parameters["params"]

        def _append_optimize_op(self, block, param_and_grad):
            param, grad = pair = self._update_param_group(param_and_grad)
            trend = self._get_accumulator("trend", param).add_(grad)
            param.subtract_(self._create_param_lr(pair) * trend)

    groups = [{"params": params[:1], "learning_rate": 0.5, "weight_decay": 0.3}, {"params": params[1:]}]
    return Trend(0.01, groups, 0.1, p.nn.ClipGradByGlobalNorm(0.5))


longer(lambda p, params: p.optimizer.RAdam(0.05, beta2=0.9, parameters=params), "RAdam")
longer(lambda p, params: p.optimizer.Rprop(0.05, (0.02, 0.1), params, (0.6, 1.3)), "Rprop")
longer(looking_ahead, "LookAhead", with_state=False)
longer(with_hooks, "hooks")
longer(hand_written, "hooks")


def averaged(p):
    weight = p.create_parameter([2], "float32", default_initializer=p.nn.initializer.Constant(1))
    optimizer, seen = p.optimizer.SGD(0.1, [weight]), []
    average = p.incubate.ModelAverage(0.4, [weight], 2, 4)
    for _ in range(14):
        loss = p.sin(weight).sum()
        loss.backward()
        optimizer.apply_gradients(optimizer.backward(loss))
        average.step()
        optimizer.clear_grad()
        with average.apply():
            seen.append(weight.numpy())
    return np.stack(seen), weight.numpy()


case(averaged)


def lamb(group, **settings):
    def make(p, params):
        groups = [{"params": params[:1], **group}, {"params": params[1:]}] if group else params
        return p.optimizer.Lamb(0.05, parameters=groups, **settings)

    case(lambda p, *data: train(p, make, *data), *DATA, label="Lamb", tolerance=1e-4)


lamb({})
lamb({"lamb_weight_decay": 0.3, "learning_rate": 0.5}, beta1=0.7, beta2=0.8, epsilon=0.01)
lamb({}, exclude_from_weight_decay_fn=lambda parameter: parameter.ndim == 1)
lamb({}, lamb_weight_decay=0.0, always_adapt=True)


def lbfgs(settings, **options):
    def make(p, params):
        return p.optimizer.LBFGS(parameters=params, **settings)

    case(lambda p, *data: train(p, make, *data), *DATA, label="LBFGS", tolerance=1e-3, **options)


lbfgs({"learning_rate": 0.1, "max_iter": 2})
lbfgs({"max_iter": 3, "max_eval": 10, "history_size": 3, "line_search_fn": "strong_wolfe"})
lbfgs({"learning_rate": 0.1, "max_iter": 2, "weight_decay": 0.5}, differs="`LBFGS`")


def rates(p, name, *args):
    scheduler, seen = getattr(p.optimizer.lr, name)(*args), []
    for epoch in range(20):
        seen.append(float(scheduler()))
        scheduler.step(*([abs(epoch - 4.0)] if name == "ReduceOnPlateau" else []))
    return np.array(seen), sorted(scheduler.state_dict())


for call in [
    ("CosineAnnealingDecay", 0.5, 7, 0.1),
    ("CosineAnnealingWarmRestarts", 0.5, 3, 2, 0.1),
    ("CyclicLR", 0.1, 0.5, 2, 3, "triangular2"),
    ("CyclicLR", 0.1, 0.5, 3, None, "exp_range", 0.9),
    ("ExponentialDecay", 0.5, 0.9),
    ("InverseTimeDecay", 0.5, 0.3),
    ("LambdaDecay", 0.5, lambda epoch: 1 / (1 + epoch)),
    ("LinearLR", 0.5, 8, 0.2, 0.9),
    ("LinearWarmup", 0.5, 5, 0.1, 0.4),
    ("MultiStepDecay", 0.5, [3, 8], 0.5),
    ("MultiplicativeDecay", 0.5, lambda epoch: 0.9),
    ("NaturalExpDecay", 0.5, 0.2),
    ("NoamDecay", 16, 5, 2.0),
    ("OneCycleLR", 0.5, 20),
    ("OneCycleLR", 0.5, 20, 10, 0.01, 0.25, "linear", True),
    ("PiecewiseDecay", [3, 8], [0.5, 0.3, 0.1]),
    ("PolynomialDecay", 0.5, 6, 0.1, 2.0, True),
    ("ReduceOnPlateau", 0.5, "min", 0.5, 2, 0.1, "abs", 1, 0.1),
    ("StepDecay", 0.5, 3, 0.5),
]:
    case(lambda p, call=call: rates(p, *call), label=call[0])


def subclassed(p):
    class Halving(p.optimizer.lr.LRScheduler):
        def get_lr(self):
            return self.base_lr / 2**self.last_epoch

    warmup = p.optimizer.lr.LinearWarmup(Halving(0.5), 2, 0.0, 0.5)
    optimizer = p.optimizer.SGD(warmup, p.nn.Linear(1, 1).parameters())
    return np.array([warmup.step() or optimizer.get_lr() for _ in range(5)]), isinstance(
        optimizer, p.optimizer.Optimizer
    )


case(subclassed)


def autocast_states(p):
    with p.autocast("cpu", "bfloat16", enabled=False):
        return p.is_autocast_enabled(), p.get_autocast_dtype()


case(autocast_states)
