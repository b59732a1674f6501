"""Optimizers that are written with Paddle's private methods, and those that wrap or follow another."""

import copy

import numpy as np
import pytest

import dygrad
from dygrad import nn, optimizer
from dygrad.incubate import LookAhead, ModelAverage


class Trend(optimizer.Optimizer):
    def _create_accumulators(self, block, parameters):
        for param in parameters:
            self._add_accumulator("trend", param)

    def _append_optimize_op(self, block, param_and_grad):
        param, grad = param_and_grad
        param.subtract_(
            self._create_param_lr(param_and_grad) * self._get_accumulator("trend", param).add_(grad)
        )


class Passing(optimizer.Adam):
    def _append_optimize_op(self, block, param_and_grad):
        self._get_accumulator(self._beta1_pow_acc_str, self._update_param_group(param_and_grad)[0])
        super()._append_optimize_op(block, param_and_grad)


class OneSquare(optimizer.AdamW):
    """Replaces one of Adam's moments, and advances the step count by itself."""

    def _add_moments_pows(self, p):
        self._add_accumulator(self._moment2_acc_str, p, "float32", shape=[1])

    def _append_optimize_op(self, block, param_and_grad):
        param, grad = param_and_grad
        mean, square, power = (
            self._get_accumulator_master(s, param) for s in ("moment1", "moment2", "beta2_pow_acc")
        )
        mean.add_(grad)
        square.add_(grad.square().mean())
        weight = self._master_weights.get(param.name, param)
        param.set_value(weight.subtract_(self.get_lr() * mean * power / square.sqrt()))
        power.scale_(self._beta2)


class OwnStep(optimizer.Momentum):
    def step(self):
        pairs = [(param, param._grad_ivar().sign()) for param in self._parameter_list]
        self._apply_optimize(None, None, pairs)


def start(make, level="O1", sparse=False):
    dygrad.seed(0)
    net = nn.Sequential(nn.Embedding(5, 3, sparse=sparse), nn.Linear(3, 2))
    return dygrad.amp.decorate(net, make(net.parameters()), level)


def train(net, stepper, steps=3):
    for _ in range(steps):
        dygrad.sin(net(dygrad.to_tensor([1, 3]))).sum().backward()
        stepper.step()
        stepper.clear_grad()
    return np.concatenate([param.numpy().ravel() for param in net.parameters()])


@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize(
    "make",
    [
        lambda params: Trend(0.1, params),
        lambda params: Passing(0.1, parameters=params),
        lambda params: OneSquare(0.1, beta2=0.9, parameters=params),
        lambda params: LookAhead(optimizer.Adam(0.1, parameters=params), k=2),
    ],
)
def test_resumed_and_copied_runs_end_where_an_unbroken_one_does(make, level, tmp_path):
    first, second = start(make, level), start(make, level)
    train(*first)
    for old, new in zip(first, second):
        dygrad.save(old.state_dict(), tmp_path / "state")
        new.set_state_dict(dygrad.load(tmp_path / "state"))
    third = copy.deepcopy(first)
    assert train(*second).tolist() == train(*third).tolist() == train(*first).tolist()


@pytest.mark.parametrize("sparse", [False, True])
def test_passing_each_parameter_on_gives_the_fused_step(sparse):
    def made(kind):
        def make(params):
            groups = [{"params": params[:1], "beta1": 0.5, "learning_rate": 2.0}, {"params": params[1:]}]
            return kind(0.1, parameters=groups, weight_decay=0.1, grad_clip=nn.ClipGradByGlobalNorm(0.5))

        return train(*start(make, sparse=sparse))

    np.testing.assert_allclose(made(Passing), made(optimizer.Adam), atol=1e-6)


def test_a_step_of_ones_own_hands_its_gradients_on():
    net, stepper = start(lambda params: OwnStep(0.25, parameters=params))
    before = train(net, stepper, 0)
    assert set(abs(train(net, stepper, 1) - before).round(4)) == {0, 0.25}


def test_state_that_does_not_fit_changes_nothing():
    first, second = start(lambda params: Trend(0.1, params)), start(lambda params: Trend(0.1, params))
    train(*first), train(*second)
    with pytest.raises(ValueError, match="Nothing was loaded"):
        first[1].set_state_dict({"w_other_0": dygrad.zeros([1])})
    assert train(*first).tolist() == train(*second).tolist()


def test_a_built_in_optimizer_shows_its_moments():
    net, adam = start(lambda params: optimizer.Adam(0.1, parameters=params))
    weight = net[1].weight
    adam._create_accumulators(None, [weight])
    assert len(adam.state_dict()) == 4
    train(net, adam, 1)
    saved = adam.state_dict()[f"{weight.name}_moment1_0"].tolist()
    assert adam._accumulators["moment1"][weight.name].tolist() == saved
    assert adam._get_accumulator("moment1", weight).tolist() == saved


def test_apply_gradients_refuses_what_it_would_pass_over():
    net, sgd = start(lambda params: optimizer.SGD(0.1, params[1:]))
    with pytest.raises(ValueError, match="was not given"):
        sgd.apply_gradients([(net[0].weight, dygrad.zeros([5, 3]))])
    with pytest.raises(TypeError, match="pairs"):
        sgd.apply_gradients([net[1].weight])


def test_lookahead_works_under_a_grad_scaler():
    def make(params):
        return LookAhead(optimizer.SGD(0.1, params), k=2)

    (net, stepper), scaler = start(make), dygrad.amp.GradScaler(incr_every_n_steps=1)
    for _ in range(3):
        loss = scaler.scale(dygrad.sin(net(dygrad.to_tensor([1, 3]))).sum())
        loss.backward()
        scaler.minimize(stepper, loss)
        stepper.clear_grad()
    np.testing.assert_allclose(train(net, stepper, 0), train(*start(make)), atol=1e-6)


def test_a_parameter_that_no_step_has_noted_keeps_its_value():
    net, average = start(lambda params: ModelAverage(0.5, params))
    before = train(net, average, 0)
    with average.apply():
        assert train(net, average, 0).tolist() == before.tolist()
