"""Real Paddle exports layers and functions, and stores what it computes for them at several sizes.

    python tests/paddle_models/zoo.py FOLDER NAME ...

Paddle 3 writes `.json`, and Paddle 2 `.pdmodel`. A case is an expression for a layer or a function, and one
for each input: its shape, after `i:` for indices below 4 or `p:` for numbers in (0, 1). The letters in a
shape are dynamic sizes.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

SIZES = [{"n": 2, "h": 12, "w": 16, "H": 64, "W": 64}, {"n": 1, "h": 18, "w": 10, "H": 96, "W": 70}]
LINE, IMAGE, VOLUME, ROWS = "n,4,w", "n,4,h,w", "n,4,6,h,w", "n,h,8"
MODES, LAYOUTS = {1: "linear", 2: "bilinear", 3: "trilinear"}, {1: "NCW", 2: "NCHW", 3: "NCDHW"}
NOT_IN_PADDLE_2 = (
    "LPPool",
    "Fractional",
    "FeatureAlpha",
    "MultiMargin",
    "PSRoI",
    "dot_product",
    "proj_size",
    "put_along_axis",
)
SPATIAL = {1: LINE, 2: IMAGE, 3: VOLUME}


def each(text, *inputs):
    return [(code.strip(), *inputs) for line in text.strip().splitlines() for code in line.split(";")]


# Those of a group share a program, since starting an export takes longer than a layer does.
GROUPS = {
    "activations": each(
        """nn.CELU(1.5); nn.ELU(0.5); nn.GELU(); nn.GELU(True); nn.GLU(1); nn.Hardshrink(0.3)
        nn.Hardsigmoid()
        nn.Hardswish(); nn.Hardtanh(-0.5, 0.7); nn.LeakyReLU(0.2); nn.LogSigmoid(); nn.LogSoftmax(1)
        nn.Maxout(2); nn.Mish(); nn.PReLU(); nn.PReLU(4); nn.RReLU(); nn.ReLU(); nn.ReLU6(); nn.SELU()
        nn.Sigmoid(); nn.Silu(); nn.Softmax(1); nn.Softmax2D(); nn.Softplus(2, 3); nn.Softshrink(0.2)
        nn.Softsign(); nn.Swish(); nn.Tanh(); nn.Tanhshrink(); nn.ThresholdedReLU(0.3); nn.Identity()
        nn.Dropout(0.3); nn.Dropout(0.3, mode="downscale_in_infer"); nn.Dropout2D(); nn.AlphaDropout()""",
        IMAGE,
    ),
    **{
        f"windows{rank}": each(
            """nn.Conv#D(4, 6, 3, 2, 1, groups=2); nn.Conv#D(4, 4, 3, padding=2, dilation=2, groups=4)
            nn.Conv#D(4, 2, 4, 2, "SAME", bias_attr=False)
            nn.Conv#D(4, 2, 3, padding=1, padding_mode="reflect")
            nn.Conv#DTranspose(4, 6, 3, 2, 1, 1, groups=2); nn.Conv#DTranspose(4, 4, 2, 2, groups=4)
            nn.MaxPool#D(3, 2, 1); nn.MaxPool#D(2, return_mask=True); nn.MaxPool#D(3, 2, ceil_mode=True)
            nn.AvgPool#D(3, 2, 1); nn.AvgPool#D(3, 2, 1, exclusive=False); nn.AvgPool#D(3, 2, "SAME")
            nn.AdaptiveAvgPool#D(1); nn.AdaptiveAvgPool#D(3); nn.AdaptiveMaxPool#D(3)
            lambda x: nn.MaxUnPool#D(2)(*nn.MaxPool#D(2, return_mask=True)(x))
            nn.BatchNorm#D(4); nn.InstanceNorm#D(4); nn.GroupNorm(2, 4)
            nn.Pad#D([1, 2] * #, value=0.5); nn.Pad#D([2, 1] * #, "replicate")
            nn.Pad#D([2, 1] * #, "circular")
            nn.Upsample(scale_factor=2, mode=MODES[#], data_format=LAYOUTS[#])
            nn.Upsample([7] * #, None, MODES[#], True, data_format=LAYOUTS[#])
            """.replace("#", str(rank)),
            shape,
        )
        for rank, shape in SPATIAL.items()
    },
    "images": each(
        """nn.Conv2D(4, 3, 3, padding=[0, 1, 2, 1]); nn.BatchNorm(4, act="relu"); nn.ChannelShuffle(2)
        nn.PixelShuffle(2); nn.Unfold(3, paddings=1); nn.Flatten()
        nn.Upsample(scale_factor=1.5); nn.Upsample([9, 5], mode="bicubic"); nn.ZeroPad2D([1, 0, 2, 3])
        nn.Upsample(scale_factor=2, mode="bilinear", align_mode=1); nn.LPPool2D(2, 2)
        nn.AdaptiveAvgPool2D([None, 2])
        lambda x: F.interpolate(x[:, :, ::2], paddle.shape(x)[2:], mode="bilinear")
        lambda x: F.interpolate(x, [paddle.shape(x)[3], 5]); lambda x: F.pad(x, [0, 0, 1, 0, 0, 2, 1, 1])
        lambda x: F.grid_sample(x, x[:, :2].transpose([0, 2, 3, 1])); lambda x: F.normalize(x)""",
        IMAGE,
    ),
    "fixed": each(
        """nn.LocalResponseNorm(3); nn.PixelUnshuffle(2); nn.AdaptiveAvgPool2D(4); nn.Unflatten(1, [2, 2])
        lambda x: F.affine_grid(x[:, :2, 0, :3], paddle.shape(x))
        lambda x: nn.Fold([6, 6], 2)(F.unfold(x, 2))
        nn.FractionalMaxPool2D(4, random_u=0.3); nn.FeatureAlphaDropout()""",
        "2,4,6,6",
    ),
    "channels_last": each(
        """nn.Conv2D(4, 3, 3, data_format="NHWC"); nn.Conv2DTranspose(4, 3, 3, data_format="NHWC")
        nn.BatchNorm2D(4, data_format="NHWC"); nn.MaxPool2D(2, data_format="NHWC")
        nn.AdaptiveAvgPool2D(2, "NHWC"); nn.Upsample(scale_factor=2, data_format="NHWC")
        nn.Pad2D([1, 2, 0, 1], data_format="NHWC"); nn.GroupNorm(2, 4, data_format="NHWC")""",
        "n,h,w,4",
    ),
    "rows": [
        *each("nn.Linear(8, 3); nn.LayerNorm(8); nn.LayerNorm(8, weight_attr=False, bias_attr=False)", ROWS),
        *each("nn.Bilinear(8, 8, 3); nn.CosineSimilarity(); nn.PairwiseDistance()", "n,8", "n,8"),
        *each("nn.Embedding(4, 5); nn.Embedding(4, 5, 1); lambda i: F.one_hot(i, 5)", "i:n,h"),
        *each("nn.utils.weight_norm(nn.Linear(8, 3))", ROWS),
        ("nn.SpectralNorm([4, 8], power_iters=2)", "4,8"),
    ],
    "losses": [
        *each(
            """nn.MSELoss(); nn.L1Loss(); nn.SmoothL1Loss(); nn.BCELoss(); nn.BCEWithLogitsLoss()
            nn.KLDivLoss()
            nn.CrossEntropyLoss(soft_label=True); nn.SoftMarginLoss(); nn.PoissonNLLLoss()
            nn.MultiLabelSoftMarginLoss(); nn.HingeEmbeddingLoss()""",
            "p:n,4",
            "p:n,4",
        ),
        *each("nn.CrossEntropyLoss(); nn.NLLLoss(); nn.NLLLoss(reduction='none')", "p:n,4", "i:n"),
        *each("nn.MarginRankingLoss(); nn.TripletMarginLoss()", *["p:n,4"] * 3),
    ],
    "rare_losses": [
        *each("nn.MultiMarginLoss(); nn.HSigmoidLoss(4, 4)", "p:3,4", "i:3"),
        *each("nn.GaussianNLLLoss(); nn.TripletMarginWithDistanceLoss()", *["p:3,4"] * 3),
        ("lambda x, y: nn.CosineEmbeddingLoss()(x, x * x, y % 2 * 2 - 1)", "p:3,4", "i:3"),
        (
            "lambda x, y: nn.CTCLoss(4)(x, y.astype('int32'), paddle.full([3], 8, 'int64'), y[:, 0] % 2 + 1)",
            "8,3,5",
            "i:3,2",
        ),
    ],
    "rare_layers": [
        *each(
            """With(ops.DeformConv2D(4, 3, 1), lambda f, x: f(x, x[:, :2], x[:, 2:3]))
            lambda x: [f(x, *boxes(x)) for f in (ops.RoIAlign(2), ops.RoIPool(2))]
            lambda x: ops.PSRoIPool(1)(x, *boxes(x))
            nn.LayerNorm([6, 6]); lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True)""",
            "2,4,6,6",
        ),
        ("paddle.audio.features.LogMelSpectrogram(8000, 16, 8, n_mels=4)", "2,64"),
    ],
    "detection": [
        *each(
            """lambda x: ops.yolo_box(x[:, :7], frames(x), [9, 7], 2, 0.4, 8, scale_x_y=1.1)
            lambda x: ops.yolo_box(x, frames(x), [9, 7], 2, 0.1, 4, False, iou_aware=True)
            lambda x: ops.prior_box(x[..., ::2], x, [2.0], [4.0], [2.0], flip=True, clip=True)""",
            "n,8,h,w",
        ),
        *each(
            """lambda x: ops.box_coder(x[0].cumsum(1), [0.1, 0.1, 0.2, 0.2], x, "decode_center_size")
            lambda x: ops.box_coder(x[0].cumsum(1), x[0], x[-1].cumsum(1), box_normalized=False)
            lambda x: ops.nms(x[0].cumsum(1), 0.4)
            lambda x: suppressed("multiclass_nms3", x, 0.3, normalized=False, nms_threshold=0.7, nms_eta=0.9)
            lambda x: suppressed("multiclass_nms3", x, 0.99, normalized=True, nms_threshold=0.3, nms_eta=1.0)
            lambda x: suppressed("matrix_nms", x, 0.3, post_threshold=0.2, use_gaussian=False)""",
            "p:n,h,4",
        ),
    ],
    "matrices": each(
        """lambda x, i: [paddle.addmm(x, x, x, 0.0, 2.0), x.cross(x * x, 0), x.cross(x * x, 1)]
        lambda x, i: [paddle.mv(x, x[0]), paddle.kron(x, x), paddle.inverse(x + 3 * paddle.eye(3))]
        lambda x, i: [x.trace(1), x.diagonal(-1, 1, 0), paddle.diag_embed(x), F.log_loss(x[:, :1], x[:, 2:])]
        lambda x, i: [paddle.index_add(x, i % 3, 1, x), paddle.index_put(x, [i % 3], x, True)]
        lambda x, i: [paddle.complex(x, -x).imag(), paddle.linalg.norm(x, "fro", [0, 1], True)]""",
        "p:3,3",
        "i:3",
    ),
    "maths": each(
        """lambda x, y: [getattr(paddle, f)(x) for f in UNARY]
        lambda x, y: [getattr(paddle, f)(x, y) for f in BINARY]
        lambda x, y: [getattr(paddle, f)(x, 1, keepdim=k) for f in REDUCTIONS for k in (False, True)]
        lambda x, y: [x.sum(), x.mean([0, 2]), x.max(), x.argmax()]
        lambda x, y: [(x > y).any(1), (x > y).all(), (x > y).sum(1)]
        lambda x, y: [2 * x + 1, 1 - x, x / 3, x**2, 2**x, -x, x.clip(0.2, 0.6), x.clip(max=y.mean())]
        lambda x, y: [(x > 0.5) & (y > 0.5), (x > 0.5) | ~(y > 0.5), paddle.logical_xor(x > y, y > 0.5)]
        lambda x, y: [paddle.where(x > y, x, y), x.cumsum(1), x.cumprod(2), paddle.add_n([x, y]), x.std(1)]
        lambda x, y: [paddle.matmul(x, y, False, True), paddle.bmm(x, y.transpose([0, 2, 1])), x.norm(2, -1)]
        lambda x, y: [paddle.einsum("nhc,nkc->nhk", x, y), x.tril(), x.triu(1), paddle.lerp(x, y, 0.3)]
        lambda x, y: [*x.topk(3), x.argsort(), x.sort(1, True), (x * 9).astype("int64") * 3 // 2]""",
        "p:" + ROWS,
        "p:" + ROWS,
    ),
    "shapes": each(
        """lambda x, i: [x.reshape([0, -1, 2]), x.reshape([size(x, 0), -1])]
        lambda x, i: [x.flatten(1), x.transpose([2, 0, 1])]
        lambda x, i: [x.unsqueeze([0, 2]).squeeze(0), x[:, :1].squeeze(1), x[0], x[:, -1], x[:, 1:-1, ::2]]
        lambda x, i: [x[:, : size(x, 1) // 2], x[..., None, 1], x[:, ::-1], x.flip([1]), x.roll(2, 1)]
        lambda x, i: [paddle.concat([x, x * 2], 1), paddle.stack([x, -x], -1)]
        lambda x, i: [*x.split([3, -1], 2), *x.chunk(2, 2)]
        lambda x, i: [*x.unbind(2), *paddle.unstack(x, 2), x.tile([1, 2, 1]), x[:, :1].expand([-1, 3, -1])]
        lambda x, i: [x[:1].expand_as(x), paddle.zeros_like(x)]
        lambda x, i: [paddle.full([size(x, 1), 2], 3.0), paddle.shape(x)]
        lambda x, i: [paddle.arange(size(x, 1)), paddle.linspace(0, 1, 5) + x.sum(), paddle.eye(8) + x[0, 0]]
        lambda x, i: [paddle.gather(x, i, 1), paddle.index_select(x, i, 2)]
        lambda x, i: [paddle.gather_nd(x[0], i[:, None])]
        lambda x, i: [x.take_along_axis(x.argsort(), 2), x.put_along_axis(x.argsort()[..., :2], 1.0, 2)]
        lambda x, i: [x[:, i], *paddle.broadcast_tensors([x[:1], x[:, :1]])]
        lambda x, i: [x.repeat_interleave(2, 1), x.masked_fill(x > 0, 2.0), x + paddle.to_tensor([1.0] * 8)]
        lambda x, i: [*paddle.meshgrid(x[0, 0], x[0, :, 0]), x.numel()]
        lambda x, i: [x.mean() * size(x, 1).astype('float32')]
        lambda x, i: paddle.static.setitem(x * 1, (slice(None), slice(1, 3)), 5.0)
        lambda x, i: paddle.static.setitem(x * 1, (slice(None), 2), x[:, 0])""",
        ROWS,
        "i:5",
    ),
    "recurrent": [
        *each(
            """nn.LSTM(8, 5); nn.LSTM(8, 5, 2, "bidirect"); nn.GRU(8, 5, 2); nn.GRU(8, 5, 1, "bidirect", True)
            nn.SimpleRNN(8, 5); nn.SimpleRNN(8, 5, activation="relu")""",
            ROWS,
        ),
        *each("nn.LSTMCell(8, 5); nn.GRUCell(8, 5); nn.SimpleRNNCell(8, 5)", "n,8"),
        ("With(nn.LSTM(8, 5, 1, 'bidirect'), lambda f, x, i: f(x, None, i + 2))", ROWS, "i:n"),
    ],
    "cells": each(
        """nn.RNN(nn.GRUCell(8, 5)); nn.BiRNN(nn.LSTMCell(8, 5), nn.LSTMCell(8, 5))
        nn.LSTM(8, 6, proj_size=3)""",
        ROWS,
    ),
    "transformer": [
        ("nn.MultiHeadAttention(8, 2)", ROWS),
        ("nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, activation='gelu'), 2)", ROWS),
        ("nn.TransformerDecoderLayer(8, 2, 16, normalize_before=True)", ROWS, "n,w,8", "n,1,h,h"),
        ("nn.Transformer(8, 2, 1, 1, 16)", ROWS, "n,w,8"),
    ],
    "control": each(  # It is kept in tests/stored.
        """lambda x: paddle.static.nn.cond(x.sum() > 0, lambda: x * 2, lambda: x - 1)
        lambda x: paddle.static.nn.while_loop(lambda y: y.abs().sum() < 1e4, lambda y: [y * 3], [x * 1])
        nn.RNN(nn.SimpleRNNCell(8, 2))""",
        ROWS,
    ),
    "small": [  # It is kept in tests/stored.
        (
            "nn.Sequential(nn.Conv2D(4, 2, 3, 2, 1), nn.BatchNorm2D(2), nn.Hardswish(), nn.Upsample(None, 2),"
            " nn.MaxPool2D(2), nn.Conv2DTranspose(2, 1, 2, 2), nn.Flatten(), nn.Linear(16, 3), nn.Softmax())",
            "n,4,4,4",
        ),
        (
            "With(nn.GRU(4, 2), lambda f, x: f(x.reshape([size(x, 0), -1, 4])[:, 1:7:2])[0].tile([1, 2, 1]))",
            "n,4,4,4",
        ),
        (
            "lambda x: paddle.concat(x.split(2, 1), 2).sum([1, 3]) * paddle.arange(8).astype('float32')",
            "n,4,4,4",
        ),
    ],
    "LeNet": [("models.LeNet()", "n,1,28,28")],
    **{
        name: [(f"models.{name}(num_classes=10)", "n,3,H,W")]
        for name in [
            "resnet18",
            "resnext50_32x4d",
            "mobilenet_v1",
            "mobilenet_v2",
            "mobilenet_v3_small",
            "squeezenet1_1",
            "densenet121",
            "vgg11",
        ]
    },
    **{name: [(f"models.{name}(num_classes=10)", "n,3,224,224")] for name in ("alexnet", "googlenet")},
    "shufflenet_v2_swish": [("models.shufflenet_v2_swish(num_classes=10)", "n,3,64,64")],
    "inception_v3": [("models.inception_v3(num_classes=10)", "n,3,139,139")],
}
LARGE = """resnet18 resnext50_32x4d mobilenet_v1 mobilenet_v2 densenet121 vgg11 alexnet googlenet
inception_v3""".split()  # noqa: SIM905
UNARY = [
    "abs",
    "acos",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "ceil",
    "cos",
    "cosh",
    "erf",
    "erfinv",
    "exp",
    "expm1",
    "floor",
    "isfinite",
    "isinf",
    "isnan",
    "lgamma",
    "log",
    "log10",
    "log1p",
    "log2",
    "logit",
    "reciprocal",
    "round",
    "rsqrt",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "stanh",
    "tan",
    "trunc",
]
BINARY = [
    "add",
    "atan2",
    "divide",
    "equal",
    "floor_divide",
    "fmax",
    "fmin",
    "greater_equal",
    "greater_than",
    "less_equal",
    "less_than",
    "maximum",
    "minimum",
    "multiply",
    "not_equal",
    "pow",
    "remainder",
    "subtract",
]
REDUCTIONS = ["amax", "amin", "argmax", "argmin", "logsumexp", "max", "mean", "min", "prod", "sum"]


def sample(text, sizes, random):
    kind, _, axes = text.rpartition(":")
    shape = [sizes.get(axis) or int(axis) for axis in axes.split(",")]
    if kind == "i":
        return random.integers(0, 4, shape)
    return (random.uniform(0.05, 0.95, shape) if kind else random.standard_normal(shape)).astype("float32")


def suppressed(op, x, threshold, **settings):
    """Paddle has no function that exports these two, so detectors call the ops."""
    import paddle

    boxes, scores = x.cumsum(2), x.transpose([0, 2, 1])
    given = {"score_threshold": threshold, "nms_top_k": 6, "keep_top_k": 9, "background_label": 1} | settings
    if op == "matrix_nms":
        order = "score_threshold nms_top_k keep_top_k post_threshold use_gaussian gaussian_sigma"
        order, inputs = f"{order} background_label normalized", [boxes, scores]
        given |= {"gaussian_sigma": 2.0, "normalized": True}
    else:
        order = "score_threshold nms_top_k keep_top_k nms_threshold normalized nms_eta background_label"
        inputs = [boxes, scores, None]
    if paddle.__version__ >= "3" or paddle.in_dynamic_mode():
        return getattr(paddle._C_ops, op)(*inputs, *[given[name] for name in order.split()])
    helper, slots = paddle.base.layer_helper.LayerHelper(op), ["Out", "Index", "NmsRoisNum"]
    results = [helper.create_variable_for_type_inference(dtype) for dtype in ("float32", "int32", "int32")]
    outputs = dict(zip(slots if len(inputs) == 3 else [*slots[:2], "RoisNum"], results))
    helper.append_op(type=op, inputs={"BBoxes": boxes, "Scores": scores}, outputs=outputs, attrs=given)
    return results


def export(name, folder):
    import paddle
    from paddle import nn

    class With(nn.Layer):
        def __init__(self, layer, call):
            super().__init__()
            self.layer, self.call = layer, call

        def forward(self, *inputs):
            return self.call(self.layer, *inputs)

    class Group(nn.Layer):
        def __init__(self, parts, places):
            super().__init__()
            self.layers = nn.LayerList([part for part in parts if isinstance(part, nn.Layer)])
            self.run = lambda inputs: [
                paddle.utils.flatten(part(*[inputs[i] for i in at])) for part, at in zip(parts, places)
            ]

        def forward(self, inputs):
            return [paddle.assign(y) for y in paddle.utils.flatten(self.run(inputs))]

    paddle.seed(0)
    lacking, random = NOT_IN_PADDLE_2 if paddle.__version__ < "3" else (), np.random.default_rng(0)
    cases = [case for case in GROUPS[name] if not any(word in case[0] for word in lacking)]
    scope = globals() | {"paddle": paddle, "nn": nn, "F": nn.functional, "With": With}
    scope |= {"models": paddle.vision.models, "size": lambda x, axis: paddle.shape(x)[axis]}
    scope |= {
        "ops": paddle.vision.ops,
        "frames": lambda x: (x[:, :2].mean([2, 3]).abs() * 400 + 50).astype("int32"),
        "boxes": lambda x: (x[0, 0, :2, :4].abs().cumsum(1), paddle.ones([2], "int32")),
    }
    inputs = list(dict.fromkeys(pair for _, *texts in cases for pair in enumerate(texts)))
    places = [[inputs.index(pair) for pair in enumerate(texts)] for _, *texts in cases]
    model = Group([eval(code, scope) for code, *_ in cases], places)
    samples = [[sample(text, sizes, random) for _, text in inputs] for sizes in SIZES]
    for weight in model.parameters():  # so that a bias or a norm that is left out shows
        if weight.ndim == 1:
            weight.set_value(weight.numpy() + random.uniform(0, 0.2, weight.shape).astype("float32"))
    model.eval()
    runs = []
    with paddle.no_grad():
        for arrays in samples:
            results = model.run([*map(paddle.to_tensor, arrays)])
            runs.append((arrays, [(case[0], y.numpy()) for case, ys in zip(cases, results) for y in ys]))
    specs = [
        paddle.static.InputSpec(
            [int(n) if n.isdigit() else None for n in text.split(":")[-1].split(",")], x.dtype
        )
        for (_, text), x in zip(inputs, samples[0])
    ]
    # Paddle reads a function's source to rewrite it, and these have none.
    paddle.jit.not_to_static(Group.forward)
    paddle.jit.save(model, str(folder / name), [specs])
    (folder / f"{name}.pickle").write_bytes(pickle.dumps(runs))


if __name__ == "__main__":
    for name in sys.argv[2:]:
        export(name, Path(sys.argv[1]))
