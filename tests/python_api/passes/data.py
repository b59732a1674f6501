import numpy as np

import dygrad

_rng = np.random.default_rng(0)


def normal(*shape, dtype="float32"):
    return np.asarray(_rng.standard_normal(shape), dtype)


def weight(*shape, dtype="float32"):
    return dygrad.to_tensor(normal(*shape, dtype=dtype) / (shape[0] ** 0.5 if len(shape) > 1 else 1))
