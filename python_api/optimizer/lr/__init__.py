"""Learning-rate schedulers. Pass one as an optimizer's `learning_rate`, and call its `step()`."""

from dygrad._binding import lazy as _lazy
from dygrad.optimizer.lr._base import LRScheduler as LRScheduler
from dygrad.optimizer.lr._cycles import (
    CosineAnnealingDecay as CosineAnnealingDecay,
    CosineAnnealingWarmRestarts as CosineAnnealingWarmRestarts,
    CyclicLR as CyclicLR,
    OneCycleLR as OneCycleLR,
)
from dygrad.optimizer.lr._decays import (
    ExponentialDecay as ExponentialDecay,
    InverseTimeDecay as InverseTimeDecay,
    LambdaDecay as LambdaDecay,
    MultiplicativeDecay as MultiplicativeDecay,
    MultiStepDecay as MultiStepDecay,
    NaturalExpDecay as NaturalExpDecay,
    PiecewiseDecay as PiecewiseDecay,
    PolynomialDecay as PolynomialDecay,
    StepDecay as StepDecay,
)
from dygrad.optimizer.lr._plateau import ReduceOnPlateau as ReduceOnPlateau
from dygrad.optimizer.lr._warmups import (
    LinearLR as LinearLR,
    LinearWarmup as LinearWarmup,
    NoamDecay as NoamDecay,
)

_lazy.finish_module(__name__)
