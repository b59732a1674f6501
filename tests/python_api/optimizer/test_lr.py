import math

import numpy as np
import pytest

import dygrad
from dygrad.optimizer import lr

HIGH, LOW = (1 + math.sqrt(0.5)) / 2, (1 - math.sqrt(0.5)) / 2
SCHEDULES = [
    (lambda: lr.StepDecay(1, 2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
    (lambda: lr.StepDecay(1, 2, 0.5, last_epoch=2), [0.5, 0.25, 0.25, 0.125]),
    (lambda: lr.MultiStepDecay(1, [1, 3], 0.5), [1, 0.5, 0.5, 0.25, 0.25]),
    (lambda: lr.PiecewiseDecay([2, 3], [3, 2, 1]), [3, 3, 2, 1, 1]),
    (lambda: lr.ExponentialDecay(2, 0.5), [2, 1, 0.5, 0.25]),
    (lambda: lr.NaturalExpDecay(2, math.log(2)), [2, 1, 0.5, 0.25]),
    (lambda: lr.InverseTimeDecay(6, 1), [6, 3, 2, 1.5]),
    (lambda: lr.PolynomialDecay(5, 2, 1, power=2), [5, 2, 1, 1]),
    (lambda: lr.PolynomialDecay(1, 2, 0, cycle=True), [1, 0.5, 0, 0.25, 0, 1 / 6]),
    (lambda: lr.LambdaDecay(2, lambda epoch: epoch + 1), [2, 4, 6, 8]),
    (lambda: lr.MultiplicativeDecay(1, lambda epoch: epoch + 1), [1, 2, 6, 24]),
    (lambda: lr.NoamDecay(4, 4), [0, 1 / 16, 2 / 16, 3 / 16, 1 / 4, 0.5 / math.sqrt(5)]),
    (lambda: lr.LinearLR(1, 2, 0.5), [0.5, 0.75, 1, 1]),
    (lambda: lr.LinearWarmup(3, 2, 0, 1), [0, 0.5, 3, 3]),
    (lambda: lr.LinearWarmup(lr.ExponentialDecay(1, 0.5), 2, 0, 1), [0, 0.5, 1, 0.5, 0.25]),
    (lambda: lr.CosineAnnealingDecay(1, 4), [1, HIGH, 0.5, LOW, 0, LOW]),
    (lambda: lr.CosineAnnealingDecay(2, 4, 1, last_epoch=1), [1.5, 1 + LOW, 1, 1 + LOW]),
    (lambda: lr.CosineAnnealingWarmRestarts(1, 2), [1, 0.5, 1, 0.5]),
    (lambda: lr.CosineAnnealingWarmRestarts(1, 2, 2), [1, 0.5, 1, HIGH, 0.5, LOW, 1]),
    (lambda: lr.OneCycleLR(4, 6, 2, 1, 0.5, "linear"), [2, 3, 4, 3, 2, 1]),
    (lambda: lr.OneCycleLR(1, 6, 2, 0, 1 / 3), [0.5, 1, HIGH, 0.5, LOW, 0]),
    (lambda: lr.OneCycleLR(4, 5, 2, 0, 0.4, "linear", True), [2, 4, 2, 1, 0]),
    (lambda: lr.CyclicLR(1, 3, 2), [1, 2, 3, 2, 1, 2]),
    (lambda: lr.CyclicLR(0, 1, 1, 2, "triangular2"), [0, 1, 0.5, 0, 0.5, 0.25]),
    (lambda: lr.CyclicLR(0, 1, 2, None, "exp_range", 0.5), [0, 0.25, 0.25, 0.0625]),
    (lambda: lr.CyclicLR(0, 1, 1, scale_fn=lambda cycle: cycle), [0, 1, 0, 2]),
    (lambda: lr.CyclicLR(0, 1, 1, scale_fn=lambda step: step, scale_mode="iterations"), [0, 1, 0, 3]),
]


def rates(scheduler, count):
    seen = []
    for _ in range(count):
        seen.append(scheduler())
        scheduler.step()
    return seen


@pytest.mark.parametrize(("make", "expected"), SCHEDULES)
def test_rates_and_resuming(make, expected):
    first, second = make(), make()
    seen = rates(first, 2)
    second.set_state_dict(first.state_dict())
    assert seen + rates(second, len(expected) - 2) == pytest.approx(expected)


@pytest.mark.parametrize(("make", "expected"), SCHEDULES)
def test_stepping_to_an_epoch(make, expected):
    scheduler = make()
    start = scheduler.last_epoch
    for offset in (3, 1):
        scheduler.step(start + offset)
        assert scheduler() == pytest.approx(expected[offset])


@pytest.mark.parametrize("wrap", [float, np.float32, lambda value: dygrad.to_tensor([float(value)])])
def test_reduce_on_plateau(wrap):
    scheduler = lr.ReduceOnPlateau(1.0, factor=0.5, patience=1, threshold=0.1, cooldown=1, min_lr=0.3)
    seen = []
    for metric in [math.nan, 10, 8, 7.5, 7.5, 9, 9, 9, 9, 9, 9]:
        scheduler.step(wrap(metric))
        seen.append(scheduler())
    assert seen == [1, 1, 1, 1, 0.5, 0.5, 0.5, 0.3, 0.3, 0.3, 0.3]
    other = lr.ReduceOnPlateau(1.0)
    other.set_dict(scheduler.state_dict())
    assert (other(), other.best, other.last_epoch) == (0.3, 8, 11)


def test_a_worse_negative_metric_is_no_improvement():
    scheduler = lr.ReduceOnPlateau(1.0, "max", patience=0, threshold=0.1)
    for metric in (-10, -10.5):
        scheduler.step(metric)
    assert scheduler() == 0.1


def test_a_subclass_with_state_of_its_own(capsys):
    class Counting(lr.LRScheduler):
        calls = 0

        def get_lr(self):
            self.calls += 1
            return self.base_lr / self.calls

        def state_keys(self):
            super().state_keys()
            self.keys.append("calls")

    scheduler = Counting(1.0, verbose=True)
    scheduler.step()
    assert scheduler.state_dict() == {"last_epoch": 1, "last_lr": 0.5, "calls": 2}
    assert "Epoch 1: Counting set learning rate to 0.5." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("kind", "match", "make"),
    [
        (ValueError, "step_size", lambda: lr.StepDecay(0.1, 0)),
        (TypeError, "learning_rate", lambda: lr.StepDecay("0.1", 1)),
        (ValueError, "learning_rate", lambda: lr.ExponentialDecay(-1, 0.5)),
        (ValueError, "ascend", lambda: lr.MultiStepDecay(0.1, [3, 1])),
        (ValueError, "3 values", lambda: lr.PiecewiseDecay([1, 2], [1, 2])),
        (TypeError, "lr_lambda", lambda: lr.LambdaDecay(0.1, 0.5)),
        (ValueError, "mode", lambda: lr.ReduceOnPlateau(0.1, "best")),
        (TypeError, "metrics", lambda: lr.ReduceOnPlateau(0.1).step([1.0, 2.0])),
        (ValueError, "past total_steps", lambda: lr.OneCycleLR(0.1, 5).step(6)),
        (NotImplementedError, "get_lr", lr.LRScheduler),
    ],
)
def test_bad_arguments(kind, match, make):
    with pytest.raises(kind, match=match):
        make()
