"""Threads race to the first use of names that are imported lazily. The argument is the number of races."""

import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dygrad
from dygrad._binding import lazy as _lazy
from tests.stress.endurance import children


def gradient():
    x = dygrad.ones([2]).requires_grad_()
    x.tanh().cumsum(0).sum().backward()
    return x.grad


USES = [
    gradient,
    lambda: dygrad.nn.Linear(1, 1),
    lambda: dygrad.nn.functional.relu,
    lambda: dygrad.optimizer.lr.StepDecay,
    lambda: dygrad.create_parameter([1], "float32"),
    lambda: dygrad.ParamAttr(),
    lambda: dygrad.ones([1, 1]).cholesky(),
    lambda: dygrad.ones([1, 1]).inverse(),
    lambda: dygrad.ones([1]).topk(1),
    lambda: dygrad.vision.models.LeNet,
    lambda: dygrad.framework.ParamAttr,
    lambda: dygrad.jit.save,
    lambda: dygrad.device.cuda.device_count,
]
NAMES = [*_lazy.MODULES, *(groups[1].split()[0] for groups in _lazy.FAMILIES.values() if groups[1])]


def race(seed):
    chance = random.Random(seed)
    uses = chance.sample(USES, 5) + [
        lambda name=name: getattr(dygrad, name) for name in chance.sample(NAMES, 3)
    ]
    barrier = threading.Barrier(len(uses))

    def use(function):
        barrier.wait()
        return function()

    sys.setswitchinterval(chance.choice([1e-5, 1e-4, 1e-3]))
    with ThreadPoolExecutor(len(uses)) as pool:
        assert all(found is not None for found in pool.map(use, uses))


def main(races):
    failed = [seed for seed in range(races) if children.status_of(children.start(race, seed))]
    print(f"{races} races of eight threads, {len(failed)} failed")
    assert not failed


if __name__ == "__main__":
    main(int(sys.argv[1]))
