import numpy as np

from dygrad.kernels.ops import optimizer as ops, optimizer_adaptive as adaptive
from tests.ops.table import cases, error, normal, sample, uniform

SHAPES = [(67,), (3, 5), (), (0, 2), (2, 300)]
SCALES, L1, L2 = (1.0, 0.5, 2.0, 1.0, 1.0), (0.0, 0.25, 0.0, 0.0, 0.125), (0.5, 0.0, 0.0, 0.0, 0.25)
WIDE = ["float32", "float64"]
WITH_MOMENTS = ["bfloat16", *WIDE]  # a float16 parameter's moments have another dtype


def tensors():
    return [normal(*shape) for shape in SHAPES]


def positives():
    return [uniform(*shape, low=0.5, high=2.0) for shape in SHAPES]


def each(params, grads, rate, scales, l1, l2, rescale=1.0):
    for i, (p, g) in enumerate(zip(params, grads, strict=True)):
        g = g * rescale + (l1[i] * np.sign(p) if l1 else 0) + (l2[i] * p if l2 else 0)
        yield i, p, g, rate * (scales[i] if scales else 1)


def sgd(params, grads, masters, rate, scales, l1, l2):
    for _, p, g, own_rate in each(params, grads, rate, scales, l1, l2):
        p -= own_rate * g


def momentum(params, grads, masters, rate, scales, l1, l2, velocities, mu, nesterov, rescale):
    for i, p, g, own_rate in each(params, grads, rate, scales, l1, l2, rescale):
        velocities[i][...] = mu * velocities[i] + g
        p -= own_rate * (g + mu * velocities[i] if nesterov else velocities[i])


def adam(params, grads, masters, rate, scales, l1, l2, m, v, peaks, steps, decays, beta1, beta2, epsilon):
    for i, p, g, own_rate in each(params, grads, rate, scales, l1, l2):
        m[i][...] = beta1 * m[i] + (1 - beta1) * g
        v[i][...] = beta2 * v[i] + (1 - beta2) * g * g
        square = np.maximum(peaks[i], v[i], out=peaks[i]) if peaks else v[i]
        p *= 1 - own_rate * (decays[i] if decays else 0)
        p -= own_rate * m[i] / (1 - beta1 ** steps[i]) / (np.sqrt(square / (1 - beta2 ** steps[i])) + epsilon)


def add_rows(table, rows, values, scale):
    np.add.at(table, rows, scale * values)


def put_rows(table, rows, values):
    table[rows] = values


def l2_norm(items, out):
    out[...] = np.sqrt(sum(np.sum(item * item) for item in items))


PLAIN = ((), 0.1, (), (), ())
cases(
    ops.sgd,
    reference=sgd,
    samples=[sample(tensors(), tensors(), *PLAIN), sample(tensors(), tensors(), (), 0.1, SCALES, L1, L2)],
    errors=[
        error(ValueError, "one item for each", tensors(), tensors()[1:], *PLAIN),
        error(ValueError, "one item for each", tensors(), tensors(), (), 0.1, (1.0,), (), ()),
        error(ValueError, "each gradient", [normal(3), normal(4)], [normal(3), normal(1)], *PLAIN),
        error(ValueError, "each gradient", [normal(3)], [None], *PLAIN),
        error(ValueError, "each gradient", [normal(3)], [np.arange(3)], *PLAIN),
        error(ValueError, "one dtype", [normal(3), np.arange(3)], [normal(3), np.arange(3)], *PLAIN),
        error(ValueError, "master weight", [normal(3)], [normal(3)], [normal(2)], 0.1, (), (), ()),
    ],
)
cases(
    ops.momentum,
    reference=momentum,
    dtypes=WITH_MOMENTS,
    samples=[
        sample(tensors(), tensors(), *PLAIN, tensors(), 0.9, False, 1.0),
        sample(tensors(), tensors(), (), 0.1, SCALES, L1, L2, tensors(), 0.5, True, 0.25),
    ],
    errors=[
        error(ValueError, "each moment", [normal(3)], [normal(3)], *PLAIN, [normal(2)], 0.9, False, 1.0),
        error(ValueError, "each moment", [normal(3)], [normal(3)], *PLAIN, [np.arange(3)], 0.9, False, 1.0),
    ],
)


def adam_sample(common=PLAIN, peaks=(), steps=(1, 1, 2, 3, 50), decays=(), beta1=0.9):
    return (tensors(), tensors(), *common, tensors(), positives(), peaks, steps, decays, beta1, 0.99, 1e-3)


cases(
    ops.adam,
    reference=adam,
    dtypes=WITH_MOMENTS,
    samples=[
        sample(*adam_sample()),
        sample(*adam_sample(((), 0.1, SCALES, L1, L2), positives(), decays=(0.1, 0.0, 0.2, 0.0, 0.3))),
    ],
    errors=[
        error(ValueError, "one item for each", *adam_sample(steps=(1,))),
        error(ValueError, "one item for each", *adam_sample(peaks=[normal(67)])),
        error(ValueError, "count from 1", *adam_sample(steps=(1, 1, 0, 1, 1))),
        error(ValueError, "beta1", *adam_sample(beta1=1.0)),
    ],
)

NO_ROWS = np.zeros(0, np.int64)
cases(
    ops.add_rows,
    reference=add_rows,
    samples=[
        sample(normal(6, 3), np.array([4, 0, 4, 4, 5]), normal(5, 3), -0.5),
        sample(normal(3, 2, 150), np.array([1, 2, 1]), normal(3, 2, 150), 0.25),
        sample(normal(50), np.arange(200) * 7 % 50, normal(200), 1.0),
        sample(normal(3, 2), NO_ROWS, normal(0, 2), 1.0),
    ],
    errors=[
        error(IndexError, "out of range", normal(3, 2), np.array([0, 3]), normal(2, 2), 1.0),
        error(ValueError, "values must", normal(3, 2), np.array([0, 1]), normal(2, 3), 1.0),
        error(ValueError, "int64", normal(3, 2), np.array([0], np.int32), normal(1, 2), 1.0),
    ],
)
cases(
    ops.put_rows,
    reference=put_rows,
    samples=[
        sample(normal(6, 3), np.array([4, 0]), normal(2, 3)),
        sample(normal(3, 2), NO_ROWS, normal(0, 2)),
    ],
    errors=[error(IndexError, "out of range", normal(3, 2), np.array([0, 3]), normal(2, 2))],
)
cases(
    ops.l2_norm,
    reference=l2_norm,
    dtypes=WIDE,
    samples=[
        sample(tensors(), normal()),
        sample([normal(9000), normal(3)], normal()),
        sample([np.zeros(3)], normal()),
        sample([normal(0)], normal()),
    ],
    errors=[
        error(ValueError, "one dtype", [normal(3), np.arange(3)], normal()),
        error(ValueError, "0-d", [normal(3)], normal(2)),
    ],
)


def adagrad(params, grads, masters, rate, scales, l1, l2, sums, epsilon):
    for i, p, g, own_rate in each(params, grads, rate, scales, l1, l2):
        sums[i] += g * g
        p -= own_rate * g / (np.sqrt(sums[i]) + epsilon)


def adadelta(params, grads, masters, rate, scales, l1, l2, squares, changes, rho, epsilon):
    for i, p, g, own_rate in each(params, grads, rate, scales, l1, l2):
        squares[i][...] = rho * squares[i] + (1 - rho) * g * g
        change = np.sqrt(changes[i] + epsilon) / np.sqrt(squares[i] + epsilon) * g
        changes[i][...] = rho * changes[i] + (1 - rho) * change**2
        p -= own_rate * change


def rmsprop(params, grads, masters, rate, scales, l1, l2, velocities, squares, means, rho, epsilon, mu):
    for i, p, g, own_rate in each(params, grads, rate, scales, l1, l2):
        squares[i][...] = rho * squares[i] + (1 - rho) * g * g
        if means:
            means[i][...] = rho * means[i] + (1 - rho) * g
        variance = squares[i] - (means[i] ** 2 if means else 0)
        velocities[i][...] = mu * velocities[i] + own_rate * g / np.sqrt(variance + epsilon)
        p -= velocities[i]


def adamax(params, grads, masters, rate, scales, l1, l2, m, peaks, steps, beta1, beta2, epsilon):
    for i, p, g, own_rate in each(params, grads, rate, scales, l1, l2):
        m[i][...] = beta1 * m[i] + (1 - beta1) * g
        peaks[i][...] = np.maximum(abs(g), beta2 * peaks[i] + epsilon)
        p -= own_rate / (1 - beta1 ** steps[i]) * m[i] / peaks[i]


def lamb(params, grads, masters, rate, scales, l1, l2, m, v, steps, decays, beta1, beta2, epsilon, always):
    for i, p, g, own_rate in each(params, grads, rate, scales, l1, l2):
        m[i][...] = beta1 * m[i] + (1 - beta1) * g
        v[i][...] = beta2 * v[i] + (1 - beta2) * g * g
        update = m[i] / (1 - beta1 ** steps[i]) / (np.sqrt(v[i] / (1 - beta2 ** steps[i])) + epsilon)
        update += decays[i] * p
        if (decays[i] or always) and p.any():
            update *= np.linalg.norm(p) / np.linalg.norm(update)
        p -= own_rate * update


def adam_mini(
    params, grads, masters, rate, scales, l1, l2, m, v, peaks, steps, decays, beta1, beta2, epsilon
):
    for i, p, g, own_rate in each(params, grads, rate, scales, l1, l2):
        m[i][...] = beta1 * m[i] + (1 - beta1) * g
        p *= 1 - own_rate * (decays[i] if decays else 0)
        for block in np.ndindex(v[i].shape if p.size else 0):
            sizes = [size // count for size, count in zip(p.shape, v[i].shape)]
            part = tuple(slice(b * size, (b + 1) * size) for b, size in zip(block, sizes))
            square = v[i][block] = beta2 * v[i][block] + (1 - beta2) * np.mean(g[part] ** 2)
            if peaks:
                square = peaks[i][block] = max(peaks[i][block], square)
            root = np.sqrt(square / (1 - beta2 ** steps[i]))
            p[part] -= own_rate * m[i][part] / (1 - beta1 ** steps[i]) / (root + epsilon)


def plain_and_regularized(own):
    return [sample(tensors(), tensors(), *common, *own()) for common in (PLAIN, ((), 0.1, SCALES, L1, L2))]


def blocks(*shapes):
    return [uniform(*shape, low=0.5, high=2.0) for shape in shapes]


STEPS, ONE = (1, 1, 2, 3, 50), ([normal(3)], [normal(3)], *PLAIN)
BY_HEAD, BY_LINE = [(1,), (3, 1), (), (1, 2), (1, 4)], [(67,), (1, 5), (), (0, 1), (1, 1)]
cases(
    adaptive.adagrad,
    reference=adagrad,
    dtypes=WITH_MOMENTS,
    samples=plain_and_regularized(lambda: (positives(), 1e-2)),
    errors=[error(ValueError, "each moment", *ONE, [normal(2)], 1e-2)],
)
cases(
    adaptive.adadelta,
    reference=adadelta,
    dtypes=WITH_MOMENTS,
    samples=plain_and_regularized(lambda: (positives(), positives(), 0.8, 1e-2)),
    errors=[error(ValueError, "one item for each", *ONE, [normal(3)], [], 0.8, 1e-2)],
)
cases(
    adaptive.rmsprop,
    reference=rmsprop,
    dtypes=WITH_MOMENTS,
    samples=plain_and_regularized(lambda: (tensors(), positives(), (), 0.8, 1e-2, 0.0))
    + plain_and_regularized(
        lambda: (tensors(), positives(), [uniform(*s, high=0.5) for s in SHAPES], 0.8, 1e-2, 0.5)
    ),
)
cases(
    adaptive.adamax,
    reference=adamax,
    dtypes=WITH_MOMENTS,
    samples=plain_and_regularized(lambda: (tensors(), positives(), STEPS, 0.8, 0.9, 1e-2)),
    errors=[
        error(ValueError, "steps count", *ONE, [normal(3)], [normal(3)], (0,), 0.8, 0.9, 1e-2),
        error(ValueError, "one item for each", *ONE, [normal(3)], [normal(3)], (), 0.8, 0.9, 1e-2),
        error(ValueError, "beta1", *ONE, [normal(3)], [normal(3)], (1,), 1.0, 0.9, 1e-2),
    ],
)
cases(
    adaptive.lamb,
    reference=lamb,
    dtypes=WITH_MOMENTS,
    samples=plain_and_regularized(lambda: (tensors(), positives(), STEPS, L2, 0.8, 0.9, 1e-2, False))
    + plain_and_regularized(lambda: (tensors(), positives(), STEPS, L2, 0.8, 0.9, 1e-2, True)),
)
cases(
    adaptive.adam_mini,
    reference=adam_mini,
    dtypes=WITH_MOMENTS,
    samples=plain_and_regularized(lambda: (tensors(), blocks(*BY_HEAD), (), STEPS, L2, 0.8, 0.9, 1e-2))
    + plain_and_regularized(
        lambda: (tensors(), blocks(*BY_LINE), blocks(*BY_LINE), STEPS, (), 0.8, 0.9, 1e-2)
    ),
    errors=[error(ValueError, "each block", *ONE, [normal(3)], [normal(2)], (), (1,), (), 0.8, 0.9, 1e-2)],
)
cases(
    adaptive.moving_average,
    reference=lambda mean, x, beta, fresh, least: np.where(
        abs(mean * beta + x * fresh) < least, 0, mean * beta + x * fresh
    ),
    samples=[
        sample(normal(3, 9), normal(3, 9), 0.75, 0.25, 1e-30),
        sample(uniform(5), uniform(5), 0.5, 0.5, 2.0),
    ],
)
cases(
    adaptive.descend,
    reference=lambda weight, mean, scale, decay: weight * (1 - decay) - mean * scale,
    samples=[sample(normal(3, 9), normal(3, 9), normal(3, 1), 0.25)],
)


def blended_adam(params, grads, masters, rate, scales, l1, l2, m, v, blends, beta1, beta2):
    for i, p, g, own_rate in each(params, grads, rate, scales, l1, l2):
        a, b, c, d = blends[4 * i : 4 * i + 4]
        m[i][...] = beta1 * m[i] + (1 - beta1) * g
        v[i][...] = beta2 * v[i] + (1 - beta2) * g * g
        p -= own_rate * (a * m[i] + b * g) / (c * np.sqrt(v[i]) + d)


def asgd(params, grads, masters, rate, scales, l1, l2, sums, oldest):
    for i, p, g, own_rate in each(params, grads, rate, scales, l1, l2):
        sums[i] += g - oldest[i]
        oldest[i][...] = g
        p -= own_rate * sums[i]


def rprop(params, grads, masters, rate, scales, l1, l2, earlier, sizes, least, most, shrink, grow):
    for i, p, g, _ in each(params, grads, rate, scales, l1, l2):
        turned = g * earlier[i] < 0
        sizes[i][...] = np.clip(sizes[i] * np.where(turned, shrink, grow), least, most)
        earlier[i][...] = np.where(turned, 0, g)
        p -= np.sign(earlier[i]) * sizes[i]


BLENDS = (1.5, 0.5, 2.0, 0.01) * 3 + (2.0, 0.0, 0.0, 1.0) * 2
cases(
    adaptive.blended_adam,
    reference=blended_adam,
    dtypes=WITH_MOMENTS,
    samples=plain_and_regularized(lambda: (tensors(), positives(), BLENDS, 0.8, 0.9)),
    errors=[error(ValueError, "four blends", *ONE, [normal(3)], [normal(3)], (1.0,), 0.8, 0.9)],
)
cases(
    adaptive.asgd,
    reference=asgd,
    dtypes=WITH_MOMENTS,
    samples=plain_and_regularized(lambda: (tensors(), tensors())),
)
cases(
    adaptive.rprop,
    reference=rprop,
    dtypes=WITH_MOMENTS,
    samples=[sample(tensors(), tensors(), *PLAIN, tensors(), positives(), 0.375, 2.0, 0.5, 1.25)],
)
