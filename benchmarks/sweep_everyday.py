"""Common calls at the shapes that models use. `p` is each framework, and `torch=` is PyTorch's spelling."""

import importlib
import math
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from benchmarks.calls import Bind, Entry, Framework, Input, is_torch, layer, plain
from benchmarks.dialects import Tensor

Draw = Callable[[np.random.Generator], Any]  # makes one input
Call = Callable[..., Any] | str  # a function of `p` and the inputs, or the path of one that takes the inputs

ENTRIES: dict[str, Entry] = {}


def built(name: str, bind: Bind, *draws: Draw, torch: Bind | None = None) -> None:
    def inputs() -> list[Any]:
        rng = np.random.default_rng(0)
        return [draw(rng) for draw in draws]

    choose = lambda p, *tensors: (torch if torch and is_torch(p) else bind)(p, *tensors)  # noqa: E731
    ENTRIES[f"everyday.{name}"] = Entry(choose, inputs)


def _bind(call: Call) -> Bind:
    if callable(call):
        return plain(call)
    path = call.replace("F.", "nn.functional.")
    return lambda p, *tensors: partial(attrgetter(path)(p), *tensors)


def add(name: str, call: Call, *draws: Draw, torch: Call | None = None) -> None:
    built(name, _bind(call), *draws, torch=_bind(torch or call))


def each(paths: str, *draws: Draw, named: str = "{}") -> None:
    for path in paths.split():
        add(named.format(path.rpartition(".")[2]), path, *draws)


def net(name: str, *args: Any, x: Draw, torch: str = "", **torch_options: Any) -> None:
    def first(module: Any, x: Tensor) -> Tensor:
        return out[0] if isinstance(out := module(x), tuple) else out

    ours = layer(lambda p: getattr(p.nn, name)(*args), first)
    built(name, ours, x, torch=layer(lambda p: getattr(p.nn, torch or name)(*args, **torch_options), first))


def real(*shape: int, dtype: str = "float32", grad: bool = True) -> Draw:
    return lambda rng: Input(rng.standard_normal(shape, np.float32), dtype, grad)


def between(low: float, high: float, *shape: int, grad: bool = True) -> Draw:
    return lambda rng: Input(rng.uniform(low, high, shape), "float32", grad)


def distinct(*shape: int) -> Draw:
    return lambda rng: Input(
        rng.permutation(math.prod(shape)).reshape(shape) / math.prod(shape), "float32", True
    )


def ints(high: int, *shape: int, dtype: str = "int64") -> Draw:
    return lambda rng: Input(rng.integers(0, high, shape), dtype, False)


def definite(batch: int, n: int) -> Draw:
    def draw(rng: np.random.Generator) -> Input:
        a = rng.standard_normal((batch, n, n))
        return Input(a @ a.transpose(0, 2, 1) / n + np.diag(np.linspace(0.5, 1.5, n)), "float32", True)

    return draw


def array(draw: Draw) -> Draw:
    return lambda rng: (made := draw(rng)).array.astype(made.dtype)


def given(value: Any) -> Draw:
    return lambda rng: value


def F(p: Framework) -> Any:
    return p.nn.functional


def assign(p: Framework, x: Tensor, key: Tensor, value: Any) -> Tensor:
    x = x.clone()
    x[key] = value
    return x


def autocast_matmul(p: Framework, x: Tensor, y: Tensor) -> Tensor:
    with p.autocast("cpu") if is_torch(p) else p.amp.auto_cast(dtype="bfloat16"):
        return p.matmul(x, y).bfloat16()


def torch_attention(p: Framework, *inputs: Tensor) -> Tensor:
    return F(p).scaled_dot_product_attention(*(x.transpose(1, 2) for x in inputs)).transpose(1, 2)


def on_parameters(make_step: Callable[[Framework, list[Tensor]], Callable[[], Any]]) -> Bind:
    """The first half of the inputs become parameters, and the second their gradients."""

    def bind(p: Framework, *inputs: Tensor) -> Callable[[], Any]:
        parameters = []
        for value, gradient in zip(inputs, inputs[len(inputs) // 2 :]):
            parameters.append(p.nn.Parameter(value))
            parameters[-1].grad = gradient
        step = make_step(p, parameters)
        return lambda: (step(), parameters[0], parameters[0].grad)[1:]

    return bind


def optimizer(name: str, torch: str = "", options: Any = None, **torch_options: Any) -> None:
    ours = on_parameters(lambda p, ps: getattr(p.optimizer, name)(1e-2, parameters=ps, **options or {}).step)
    theirs = on_parameters(lambda p, ps: getattr(p.optim, torch or name)(ps, 1e-2, **torch_options).step)
    built(name, ours, *WEIGHTS, torch=theirs)


def epoch(p: Framework, images: np.ndarray, labels: np.ndarray) -> Callable[[], Any]:
    io = p.utils.data if is_torch(p) else p.io
    methods = {"__len__": lambda _: len(images), "__getitem__": lambda _, i: (images[i], labels[i])}
    loader = io.DataLoader(type("Arrays", (io.Dataset,), methods)(), batch_size=64)
    return lambda: list(loader)[-1]


def sparse(call: Callable[..., Any]) -> Bind:
    """The first two inputs are the rows and columns of a matrix of NODES by NODES, which is built once."""

    def bind(p: Framework, places: Tensor, values: Tensor, *rest: Tensor) -> Callable[[], Any]:
        create = p.sparse_coo_tensor if is_torch(p) else p.sparse.sparse_coo_tensor
        return partial(call, p, create(places, values, [5000, 5000]).coalesce(), *rest)

    return bind


def distribution(kind: str, *parameters: Draw, value: Draw, draw: str = "rsample") -> None:
    def make(p: Framework, *tensors: Tensor) -> Any:
        if is_torch(p):
            return getattr(p.distributions, kind)(*tensors, validate_args=False)
        return getattr(importlib.import_module(f"{p.__name__}.distribution"), kind)(*tensors)

    add(f"{kind} {draw}", lambda p, *xs: getattr(make(p, *xs), draw)(), *parameters)
    add(f"{kind} log_prob", lambda p, x, *xs: make(p, *xs).log_prob(x), value, *parameters)


const, mask = partial(real, grad=False), partial(ints, 2, dtype="bool")
X, ROW, SMALL, FIXED = real(512, 1024), real(1024), real(32, 64), const(512, 1024)
POSITIVE, UNIT, DISTINCT = between(0.1, 3, 512, 1024), between(0.02, 0.98, 512, 1024), distinct(256, 1024)
IMAGE, TOKENS, LOGITS, LABELS = real(8, 64, 32, 32), real(8, 128, 512), real(512, 1000), ints(1000, 512)
BF16, MASK = real(512, 1024, dtype="bfloat16"), mask(512, 1024)
NODES, EDGES, MESSAGES = real(5000, 64), ints(5000, 20000), real(20000, 64)
SOME_ROWS = given(Input(np.random.default_rng(0).permutation(5000)[:2000], "int64", False)), real(2000, 64)
GRAPH = ints(5000, 2, 20000), const(20000)
SPD, RIGHT, SIGNALS = definite(256, 8), real(256, 8, 4), real(128, 1024)
WEIGHTS = ([const(256, 256)] * 12 + [const(256)] * 12) * 2
CHW, MEAN, STD = between(0, 1, 3, 256, 256, grad=False), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SHAPE, SHARE = between(1.5, 4, 256, 256), between(0.1, 0.9, 256, 256)
COUNT = ints(5, 256, 256, dtype="float32")

# fmt: off
# Indexing
add("index slice copy", lambda p, x: x[:, 100:900].clone(), X)
add("index strided", lambda p, x: x[::2, ::2] * 2, X)
add("index one element", lambda p, x: x[3, 5], SMALL)
add("index rows", lambda p, x, i: x[i], NODES, EDGES)
add("index columns", lambda p, x, i: x[:, i], X, ints(1024, 512))
add("index list", lambda p, x: x[[1, 5, 7]], SMALL)
add("index mask", lambda p, x, m: x[m], X, MASK)
add("index row mask", lambda p, x, m: x[m], NODES, mask(5000))
add("setitem rows", assign, NODES, *SOME_ROWS)
add("setitem mask", assign, X, MASK, given(0.0))
add("gather", "gather", NODES, EDGES, torch=lambda p, x, i: x.index_select(0, i))
add("gather_nd", "gather_nd", TOKENS, ints(8, 1000, 2), torch=lambda p, x, i: x[i[:, 0], i[:, 1]])
add("take_along_axis", "take_along_axis", X, ints(1024, 512, 256), given(1),
    torch=lambda p, x, i, _: x.gather(1, i))
add("take_along_axis labels", "take_along_axis", LOGITS, ints(1000, 512, 1), given(1),
    torch=lambda p, x, i, _: x.gather(1, i))
add("put_along_axis add", lambda p, x, i, v: p.put_along_axis(x, i, v, 1, "add"),
    X, ints(1024, 512, 256), real(512, 256), torch=lambda p, x, i, v: x.scatter_add(1, i, v))
add("put_along_axis amax", lambda p, x, i, v: p.put_along_axis(x, i.expand([-1, 64]), v, 0, "amax"),
    NODES, ints(5000, 20000, 1), MESSAGES,
    torch=lambda p, x, i, v: x.scatter_reduce(0, i.expand(-1, 64), v, "amax"))
add("scatter", "scatter", NODES, *SOME_ROWS, torch=lambda p, x, i, v: x.index_copy(0, i, v))
add("index_add", lambda p, x, i, v: x.index_add(i, 0, v), NODES, EDGES, MESSAGES,
    torch=lambda p, x, i, v: x.index_add(0, i, v))
each("F.embedding", ints(10000, 16, 128), real(10000, 256))
add("one_hot", lambda p, i: F(p).one_hot(i, 1000).float(), LABELS)
each("masked_fill", real(4, 8, 128, 128), mask(128, 128), given(-1e4))
each("where", MASK, X, X)
each("nonzero", MASK)
each("diag_embed", real(256, 32))

# Sorting and searching
add("sort", "sort", DISTINCT, torch=lambda p, x: x.sort()[0])
each("argsort", distinct(100000))
add("topk vocabulary", "topk", distinct(4, 50000), given(50))
add("topk experts", "topk", distinct(8192, 8), given(2))
each("kthvalue", DISTINCT, given(100))
each("quantile", DISTINCT, given(0.9), given(1))
add("argmax channels", "argmax", IMAGE, given(1))
add("unique with inverse", lambda p, x: x.unique(return_inverse=True, return_counts=True), ints(5000, 100000))
each("searchsorted", given(Input(np.linspace(-3, 3, 1000), "float32", False)), const(100000))
each("bincount", ints(1000, 200000))
each("isin", ints(5000, 50000), ints(5000, 100))

# Reductions and scans
each("sum linalg.norm diff", X)
each("argmax amax logsumexp cumsum", X, given(1))
each("sum std cumsum", X, given(0), named="{} axis 0")
add("mean of planes", "mean", IMAGE, given([2, 3]))
each("prod", between(0.9, 1.1, 8192, 16), given(1))
add("norm of rows", "linalg.norm", X, given(2), given(1))
each("any", MASK, given(1))
add("accuracy count", lambda p, a, b: (a == b).sum(), ints(10, 200000), ints(10, 200000))
add("allclose", lambda p, x: float(p.allclose(x, x)), FIXED)
each("cummax", DISTINCT, given(1))
each("logcumsumexp", real(256, 256), given(1))

# Shapes
add("concat cache", lambda p, *xs: p.concat(xs, 2), real(1, 8, 256, 64), real(1, 8, 1, 64))
add("stack", lambda p, *xs: p.stack(xs), *[SMALL] * 64)
add("stack last axis", lambda p, *xs: p.stack(xs, -1), *[real(256, 512)] * 3)
each("unbind", real(32, 64, 128), given(1))
add("expand and add", lambda p, a, b: a.expand([8, 128, 512]) + b, real(8, 1, 512), TOKENS)
each("tile", real(128, 256), given([4, 4]))
each("roll", IMAGE, given([3, 3]), given([2, 3]))
each("flip", IMAGE, given([3]))
add("transpose copy", lambda p, x: x.t().contiguous(), X)
add("permute channels last", lambda p, x: x.permute(0, 2, 3, 1).contiguous(), IMAGE)
for mode in "constant", "reflect", "circular":
    add(f"pad {mode}", "F.pad", IMAGE, given([2] * 4), given(mode))

# Elementwise
add("add bias", lambda p, x, b: x + b, X, ROW)
add("multiply channels", lambda p, x, s: x * s, IMAGE, real(8, 64, 1, 1))
add("add transposed", lambda p, x: x + x.t(), real(512, 512))
add("pow 2", lambda p, x: x**2, X)
add("pow tensor", lambda p, x, y: x**y, POSITIVE, UNIT)
each("exp sin atan tanh nan_to_num", X)
each("log log10 rsqrt", POSITIVE)
each("acos", UNIT)
each("divide atan2", X, POSITIVE)
each("erfinv", between(-0.95, 0.95, 256, 256))
each("lgamma", between(0.1, 10, 256, 256))
each("logaddexp maximum", X, X)
each("clip", X, given(-1), given(1))
each("lerp", X, X, given(0.1))
add("floor divide integers", lambda p, x: x // 7, ints(10**6, 200000))
add("rotary embedding", lambda p, x, cos, sin: x * cos + p.concat([-x[..., 32:], x[..., :32]], -1) * sin,
    real(4, 8, 128, 64), const(128, 64), const(128, 64))
add("complex multiply", lambda p, a, b: a * b, *[real(256, 1024, dtype="complex64")] * 2)

# Activations
each("F.relu6 F.leaky_relu F.selu F.gelu F.mish F.hardswish F.hardsigmoid F.logsigmoid F.softplus", X)
each("F.prelu", IMAGE, real(64))
add("gelu tanh", lambda p, x: F(p).gelu(x, approximate="tanh"), X)
each("F.softmax F.log_softmax", X, given(-1))
add("softmax channels", "F.softmax", IMAGE, given(1))

# Losses and distances
add("cross_entropy smoothed", lambda p, x, y: F(p).cross_entropy(x, y, label_smoothing=0.1), LOGITS, LABELS)
add("cross_entropy soft", lambda p, x, y: F(p).cross_entropy(x, y, soft_label=True),
    X, between(0, 0.002, 512, 1024, grad=False), torch="F.cross_entropy")
add("cross_entropy pixels", lambda p, x, y: F(p).cross_entropy(x, y, axis=1),
    real(4, 21, 64, 64), ints(21, 4, 64, 64), torch="F.cross_entropy")
each("F.mse_loss F.l1_loss F.smooth_l1_loss", X, FIXED)
add("bce with logits", "F.binary_cross_entropy_with_logits", X, ints(2, 512, 1024, dtype="float32"))
add("kl_div", lambda p, x, y: F(p).kl_div(x, y, reduction="batchmean"), X,
    between(0.01, 1, 512, 1024, grad=False))
each("F.triplet_margin_loss", *[real(512, 256)] * 3)
each("F.normalize", X)
each("cdist", real(512, 64), real(512, 64))

# Products
add("linear", "F.linear", real(256, 512), real(512, 512), real(512),
    torch=lambda p, x, w, b: p.addmm(b, x, w))
add("vector-matrix", "matmul", real(1, 768), real(768, 3072))
add("bmm small", "matmul", *[real(4096, 4, 4)] * 2)
add("matmul float64", "matmul", *[real(256, 256, dtype="float64")] * 2)
each("outer", ROW, real(512))
each("cross", real(50000, 3), real(50000, 3), given(1))
each("kron", real(24, 24), real(24, 24))
add("einsum rows", "einsum", given("ij,ij->i"), X, X)
add("einsum outer", "einsum", given("bi,bj->bij"), real(64, 128), real(64, 128))
add("einsum bilinear", "einsum", given("bi,oij,bj->bo"), real(128, 64), real(32, 64, 64), real(128, 64))
add("attention one query", "F.scaled_dot_product_attention", real(1, 1, 8, 64), *[real(1, 512, 8, 64)] * 2,
    torch=torch_attention)

# Half precision
add("bf16 matmul", "matmul", *[real(256, 256, dtype="bfloat16")] * 2)
add("bf16 matrix-vector", lambda p, v, a: v @ a.t(), real(1, 1024, dtype="bfloat16"), BF16)
add("bf16 gelu", "F.gelu", BF16)
add("bf16 softmax", "F.softmax", BF16, given(-1))
add("bf16 layer_norm", "F.layer_norm", BF16, given([1024]))
add("bf16 cast", lambda p, x: x.bfloat16(), X)
add("bf16 autocast matmul", autocast_matmul, real(256, 256), real(256, 256))
add("fp16 matmul", "matmul", *[real(128, 128, dtype="float16")] * 2)

# Convolution, pooling and resampling
each("F.conv1d", real(8, 64, 512), real(64, 64, 5))
add("conv1d depthwise", lambda p, x, w: F(p).conv1d(x, w, groups=256), real(8, 256, 256), real(256, 1, 4))
add("conv2d dilated", lambda p, x, w: F(p).conv2d(x, w, None, 1, 2, 2), real(4, 32, 32, 32),
    real(32, 32, 3, 3))
add("conv2d patches", lambda p, x, w: F(p).conv2d(x, w, stride=16), real(4, 3, 128, 128),
    real(192, 3, 16, 16))
each("F.conv3d", real(2, 16, 16, 16, 16), real(16, 16, 3, 3, 3))
add("conv1d_transpose", "F.conv1d_transpose", real(4, 64, 256), real(64, 32, 8), given(None), given(4),
    torch="F.conv_transpose1d")
each("F.max_pool1d", real(16, 64, 512), given(2))
add("max_pool2d", lambda p, x: F(p).max_pool2d(x, 3, 2, 1), IMAGE)
each("F.avg_pool2d", IMAGE, given(2))
each("F.adaptive_avg_pool2d F.adaptive_max_pool2d", IMAGE, given(7))
add("interpolate nearest", lambda p, x: F(p).interpolate(x, scale_factor=2), real(8, 64, 16, 16))
add("interpolate bicubic", lambda p, x: F(p).interpolate(x, [224, 224], mode="bicubic"), real(4, 3, 96, 96))
add("grid_sample", lambda p, x, grid: F(p).grid_sample(x, grid, align_corners=True),
    real(4, 16, 64, 64), between(-1, 1, 4, 64, 64, 2))
each("F.affine_grid", real(16, 2, 3), given([16, 3, 64, 64]), given(True))
add("unfold", lambda p, x: F(p).unfold(x, 3, 1, 1, 1), real(4, 16, 32, 32))
add("fold", lambda p, x: F(p).fold(x, [32, 32], 3, 1, 1, 1), real(4, 144, 1024))

# Layers
net("BatchNorm1D", 1024, x=X, torch="BatchNorm1d")
net("GroupNorm", 8, 64, x=IMAGE)
net("InstanceNorm2D", 64, x=IMAGE, torch="InstanceNorm2d", affine=True)
net("LayerNorm", 512, x=TOKENS)
net("LSTM", 128, 128, x=real(16, 32, 128), batch_first=True)
net("GRU", 128, 128, x=real(16, 32, 128), batch_first=True)
net("LSTMCell", 128, 128, x=real(32, 128))
net("TransformerEncoderLayer", 128, 4, 512, 0.0, x=real(4, 64, 128), batch_first=True)

# Random numbers and distributions
each("F.dropout", POSITIVE, given(0.1))
each("F.dropout2d", real(32, 256, 8, 8), given(0.1))
each("rand zeros", given([512, 1024]))
each("randint", given(0), given(1000), given([200000]))
each("randperm", given(50000))
each("multinomial", between(0, 1, 8192, 32, grad=False), given(1))
add("multinomial replace", "multinomial", between(0, 1, 50000, grad=False), given(10000), given(True))
each("F.gumbel_softmax", real(4096, 32))
for kind in "Normal", "Laplace", "Gumbel":
    distribution(kind, SHAPE, SHARE, value=SHARE)
for kind in "Gamma", "Beta":
    distribution(kind, SHAPE, SHAPE, value=SHARE)
distribution("Exponential", SHAPE, value=SHARE)
distribution("Dirichlet", between(0.5, 4, 8192, 8),
    value=given(Input(np.full((8192, 8), 1 / 8), "float32", False)))
distribution("StudentT", between(8, 20, 256, 256), SHAPE, SHARE, value=SHARE, draw="sample")
distribution("Poisson", SHAPE, value=COUNT, draw="sample")
distribution("Binomial", given(Input(np.array(20), "float32", False)), SHARE, value=COUNT, draw="sample")
distribution("Bernoulli", SHARE, value=ints(2, 256, 256, dtype="float32"), draw="sample")

# Sparse matrices
built("sparse matmul", sparse(lambda p, a, x: p.sparse.matmul(a, x)), *GRAPH, NODES,
      torch=sparse(lambda p, a, x: p.sparse.mm(a, x)))
built("sparse square", sparse(lambda p, a: p.sparse.matmul(a, a).values()), *GRAPH,
      torch=sparse(lambda p, a: p.sparse.mm(a, a).coalesce().values()))
built("sparse add", sparse(lambda p, a: p.sparse.add(a, p.sparse.transpose(a, [1, 0])).coalesce().values()),
    *GRAPH,
      torch=sparse(lambda p, a: (a + a.t()).coalesce().values()))
add("to sparse", lambda p, x: x.to_sparse_coo(2).values(), ints(2, 512, 1024, dtype="float32"),
    torch=lambda p, x: x.to_sparse().values())

# Linear algebra on batches of small matrices, and FFT. Factors with a free sign are compared without it.
each("linalg.inv linalg.det", SPD)
each("linalg.solve", SPD, RIGHT)
add("cholesky 512", "linalg.cholesky", definite(1, 512))
for size, *system in ("", SPD, RIGHT), (" 512", definite(1, 512), real(1, 512, 16)):
    add(f"triangular_solve{size}", "linalg.triangular_solve", *system,
        torch=lambda p, a, b: p.linalg.solve_triangular(a, b, upper=True))
add("slogdet", lambda p, a: p.linalg.slogdet(a)[1], SPD)
add("lu", lambda p, a: p.linalg.lu_unpack(*p.linalg.lu(a)), SPD, torch="linalg.lu")
add("eigh", lambda p, a: p.linalg.eigh(a)[0], SPD)
add("qr", lambda p, a: p.linalg.qr(a)[1].square(), SPD)
each("fft.fft", SIGNALS)
add("rfft magnitude", lambda p, x: p.fft.rfft(x).abs(), SIGNALS)

# Optimizers, on 24 parameters with 790,000 elements in all
optimizer("SGD")
optimizer("Momentum", "SGD", momentum=0.9)
optimizer("AdamW", fused=True)
optimizer("Adamax")
optimizer("RMSProp", "RMSprop", {"rho": 0.99, "epsilon": 1e-20}, eps=1e-10)
optimizer("Adadelta", options={"rho": 0.9})
built("clip_grad_norm_", on_parameters(lambda p, ps: partial(p.nn.utils.clip_grad_norm_, ps, 1.0)), *WEIGHTS)
built("clip_grad_value_", on_parameters(lambda p, ps: partial(p.nn.utils.clip_grad_value_, ps, 1.0)),
    *WEIGHTS)

# Creation, conversion and data. PyTorch's side of a transform is what torchvision does to a tensor.
each("arange", given(1024))
each("linspace", given(0), given(1), given(1000))
add("to_tensor array", "to_tensor", array(X), torch="tensor")
add("to_tensor list", "to_tensor", lambda rng: rng.random((100, 100)).tolist(), torch="tensor")
add("to_tensor number", "to_tensor", given(1.5), torch="tensor")
add("item", lambda p, x: x.item(), const(1))
add("tolist", lambda p, x: x.tolist()[-1][-1], const(100, 100))
add("cast bytes", lambda p, x: x.float(), ints(256, 64, 3, 64, 64, dtype="uint8"))
built("DataLoader arrays", epoch, array(real(512, 3, 32, 32)), array(ints(10, 512)))
add("transforms to_tensor", "vision.transforms.to_tensor", array(ints(256, 256, 256, 3, dtype="uint8")),
    torch=lambda p, a: p.from_numpy(a).permute(2, 0, 1).contiguous().float().div(255))
add("transforms normalize", lambda p, x: p.vision.transforms.normalize(x, MEAN, STD), CHW,
    torch=lambda p, x: x.sub(p.tensor(MEAN).view(3, 1, 1)).div_(p.tensor(STD).view(3, 1, 1)))
add("transforms crop and flip",
    lambda p, x: p.vision.transforms.hflip(p.vision.transforms.center_crop(x, 224)), CHW,
    torch=lambda p, x: x[:, 16:240, 16:240].flip(-1))
# fmt: on
