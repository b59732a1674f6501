from tests.parity.table import booleans, case, each, fixed, functional, integers, layer, normal, uniform

for axis in (None, 1, [0, -1]):
    each("sum mean max min amax amin prod logsumexp var std", normal(2, 3, 4), axis)
    each("all any count_nonzero", booleans(2, 3, 2), axis)
each("argmax argmin cumsum", normal(3, 4))
each("argmax argmin cumsum cumprod softmax", normal(3, 4), 1)
case(lambda p, x: [p.sum(x, 1, "float64", True), p.mean(x, [0], True), p.max(x, -1, True)], normal(3, 4))
case(lambda p, x: [p.var(x, 1, False, True), p.std(x, unbiased=False), x.sum(dim=0)], normal(3, 4))
case(lambda p, x: [p.argmax(x, 0, True, "int32"), p.prod(x, 0, True)], normal(3, 4))
case(lambda p, x: [p.sum(x), p.sum(x > 2), p.sum(x.astype("int32")), p.cumsum(x, 0)], integers(3, 4))
case(lambda p, x: p.amax(x * 0), normal(4))

each("matmul mm", normal(3, 4), normal(4, 5))
each("matmul bmm", normal(2, 3, 4), normal(2, 4, 5))
each("matmul mv", normal(3, 4), normal(4))
each("matmul dot outer", normal(4), normal(4))
case(lambda p, x, y: p.matmul(x, y, True, True), normal(2, 4, 3), normal(2, 5, 4))
case(lambda p, c, x, y: p.addmm(c, x, y, 0.5, 2.0), normal(1, 5), normal(3, 4), normal(4, 5))
case(lambda p, c, x, y: p.baddbmm(c, x, y, 0.5, 2.0), normal(2, 3, 5), normal(2, 3, 4), normal(2, 4, 5))
case(lambda p, x: [p.norm(x), p.norm(x, 1, 1), p.norm(x, "fro", [0, 1], True), p.norm(x, 3, 0)], normal(3, 4))
case(lambda p, x: [p.linalg.vector_norm(x, float("inf"), 1), p.linalg.matrix_norm(x, 1)], normal(3, 4))

LOGITS, CLASSES = normal(6, 4), integers(6, high=4)
CHANCES, TARGETS = uniform(6, 4, low=0.1, high=0.9), fixed(uniform(6, 4))
SOFT = fixed(CHANCES / CHANCES.sum(1, keepdims=True))
WEIGHTS = fixed(uniform(4))

for reduction in ("mean", "sum", "none"):
    for name, inputs in {
        "cross_entropy": (LOGITS, CLASSES),
        "nll_loss": (LOGITS, CLASSES),
        "mse_loss": (LOGITS, CHANCES),
        "l1_loss": (LOGITS, CHANCES),
        "smooth_l1_loss": (LOGITS, CHANCES),
        "kl_div": (LOGITS, TARGETS),
        "binary_cross_entropy": (CHANCES, TARGETS),
        "binary_cross_entropy_with_logits": (LOGITS, TARGETS),
        "margin_ranking_loss": (LOGITS, CHANCES, TARGETS),
    }.items():
        case(
            lambda p, *args, n=name, r=reduction: getattr(functional(p), n)(*args, reduction=r),
            *inputs,
            label=name,
        )
each("square_error_cost log_loss", CHANCES[:, :1], fixed(TARGETS.array[:, :1]), within=functional)
case(lambda p, x, y, w: functional(p).cross_entropy(x, y, w, ignore_index=1), LOGITS, CLASSES, WEIGHTS)
case(lambda p, x, y: functional(p).cross_entropy(x, y, reduction="none"), LOGITS, CLASSES[:, None])
case(lambda p, x, y: functional(p).cross_entropy(x, y, soft_label=True), LOGITS, SOFT)
case(lambda p, x, y: functional(p).cross_entropy(x, y, label_smoothing=0.1), LOGITS, CLASSES)
case(lambda p, x, y: functional(p).cross_entropy(x, y, use_softmax=False), SOFT.array, CLASSES)
case(lambda p, x, y: functional(p).cross_entropy(x, y, axis=1), normal(2, 4, 3), integers(2, 3, high=4))
case(lambda p, x, y: functional(p).softmax_with_cross_entropy(x, y), LOGITS, CLASSES[:, None])
case(
    lambda p, x, y: functional(p).cross_entropy(x, p.where(y == y[0], -100, y)),
    LOGITS,
    CLASSES,
    differs="`cross_entropy` mean",
)
case(
    lambda p, x, y, w: functional(p).binary_cross_entropy_with_logits(x, y, w, pos_weight=w * 3),
    LOGITS,
    TARGETS,
    WEIGHTS,
)
layer(lambda p: p.nn.CrossEntropyLoss(ignore_index=2, reduction="sum"), LOGITS, CLASSES)
layer(lambda p: p.nn.NLLLoss(ignore_index=2), LOGITS, CLASSES)
layer(lambda p: p.nn.MSELoss("sum"), LOGITS, CHANCES)
layer(lambda p: p.nn.L1Loss(), LOGITS, CHANCES)
layer(lambda p: p.nn.SmoothL1Loss(delta=0.5), LOGITS, CHANCES)
layer(lambda p: p.nn.KLDivLoss("batchmean"), LOGITS, TARGETS)
layer(lambda p: p.nn.BCELoss(), CHANCES, TARGETS)
layer(lambda p: p.nn.BCEWithLogitsLoss(), LOGITS, TARGETS)
layer(lambda p: p.nn.MarginRankingLoss(0.3), LOGITS, CHANCES, TARGETS)
