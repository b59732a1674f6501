"""What `Model.fit`, `evaluate` and `predict` call as they go."""

from dygrad._binding import lazy as _lazy
from dygrad.hapi.callbacks import (
    Callback as Callback,
    EarlyStopping as EarlyStopping,
    LRScheduler as LRScheduler,
    ModelCheckpoint as ModelCheckpoint,
    ProgBarLogger as ProgBarLogger,
    ReduceLROnPlateau as ReduceLROnPlateau,
)

_lazy.finish_module(__name__)
