"""Pickles one of each kind of public object, with what it gives: `python -m tests.stored.write_objects`."""

import contextlib
import inspect
import lzma
import math
import pickle
import pkgutil
import tempfile
from pathlib import Path

import numpy as np

import dygrad
from dygrad import amp, distribution, io, metric, nn, optimizer
from dygrad.vision import transforms
from tests.public_api import snapshot
from tests.stored.uses import train, use

STORED = {}
# For the arguments that have no default, and those whose default would make a large file.
ARGUMENTS = {
    **dict.fromkeys(["in_features", "out_features", "in1_features", "in2_features", "input_size"], 4),
    **dict.fromkeys(["num_features", "num_channels", "in_channels", "out_channels", "hidden_size"], 4),
    **dict.fromkeys(["embed_dim", "d_model", "dim_feedforward", "normalized_shape", "num_embeddings"], 4),
    **dict.fromkeys(["num_heads", "nhead", "num_groups", "groups", "kernel_size", "kernel_sizes", "size"], 2),
    **dict.fromkeys(["embedding_dim", "output_size", "norm_type", "upscale_factor", "downscale_factor"], 2),
    **dict.fromkeys(["T_max", "T_0", "step_size", "step_size_up", "decay_steps", "warmup_steps"], 3),
    **dict.fromkeys(["learning_rate", "base_learning_rate", "start_lr", "value", "max", "clip_norm"], 0.1),
    **dict.fromkeys(["max_learning_rate", "end_lr", "gamma"], 0.5),
    **{"padding": 1, "axis": 1, "shape": [2, 2], "weight_shape": [4, 4], "output_sizes": [3, 3]},
    **{"total_steps": 20, "milestones": [2, 4], "boundaries": [3], "values": [1.0, 0.5], "degrees": 30},
    "lr_lambda": math.exp,
}


def keep(name, how, *args):

    data = pickle.dumps(args, 4)
    STORED[name] = how, data, use(how, *pickle.loads(data))


def classes(module, *abstract):
    found = [(name, kind) for name, kind in vars(module).items() if inspect.isclass(kind) and name[0] != "_"]
    return [(name, kind) for name, kind in found if name not in abstract]


def build(kind, **given):
    needed = [
        p.name for p in inspect.signature(kind).parameters.values() if p.default is p.empty and p.kind < 2
    ]
    return kind(**{name: ARGUMENTS[name] for name in needed if name not in given}, **given)


def values(rank):
    return dygrad.rand([2, *[4, 2, 2, 2][: rank - 1]]) if rank > 3 else dygrad.rand([4] * rank)


def layers():
    x, rows, ids, signs = values(3), values(2), dygrad.arange(4), dygrad.to_tensor([1.0, -1, 1, -1])
    encoder, decoder = build(nn.TransformerEncoderLayer), build(nn.TransformerDecoderLayer)
    special = {
        "RNN": nn.RNN(nn.GRUCell(4, 2)),
        "BiRNN": nn.BiRNN(nn.LSTMCell(4, 2), nn.LSTMCell(4, 2)),
        "Sequential": nn.Sequential(nn.Linear(4, 2), nn.ReLU()),
        "Transformer": nn.Transformer(4, 2, 1, 1, 4),
        "TransformerEncoder": nn.TransformerEncoder(encoder, 1),
        "TransformerDecoder": nn.TransformerDecoder(decoder, 1),
        **{name: kind(scale_factor=2) for name, kind in classes(nn) if name.startswith("Upsampl")},
    }
    inputs = {
        **dict.fromkeys(["Transformer", "TransformerDecoder", "TransformerDecoderLayer"], (x, x)),
        **dict.fromkeys(["Bilinear", "PairwiseDistance", "CosineSimilarity"], (rows, values(2))),
        **dict.fromkeys(["SimpleRNNCell", "GRUCell", "LSTMCell", "SpectralNorm"], (rows,)),
        **dict.fromkeys(["CrossEntropyLoss", "NLLLoss"], (rows, ids)),
        **dict.fromkeys(["HingeEmbeddingLoss", "SoftMarginLoss"], (rows[0], signs)),
        **dict.fromkeys(
            ["Unfold", "Maxout", "PixelShuffle", "PixelUnshuffle", "ChannelShuffle"], (values(4),)
        ),
        "Upsample": (values(4),),
        "Embedding": (ids,),
        "TripletMarginLoss": (rows, values(2), values(2)),
        "CosineEmbeddingLoss": (rows, values(2), signs),
        "MarginRankingLoss": (rows[0], rows[1], signs),
    }
    abstract = (
        "Layer Module RNNCellBase LayerList LayerDict ModuleList ModuleDict ParameterList ParameterDict"
    )
    for name, kind in [*classes(nn, *abstract.split()), *classes(dygrad.incubate.nn)]:
        if not issubclass(kind, nn.Layer):
            continue
        axes = next((int(letter) for letter in name if letter in "123"), 1)
        args = inputs.get(name, (rows, values(2)) if "Loss" in name else (values(axes + 2),))
        if "unpool" in name.lower():
            args = getattr(nn.functional, f"max_pool{axes}d")(*args, 2, return_mask=True)
        keep(f"nn.{name}", "layer", special[name] if name in special else build(kind), *args)
    for name in "LayerList", "ModuleList":
        keep(f"nn.{name}", "read", getattr(nn, name)([nn.Linear(2, 2)]), "parameters", "__len__")
    for name in "LayerDict", "ModuleDict":
        keep(f"nn.{name}", "read", getattr(nn, name)({"a": nn.Linear(2, 2)}), "parameters", "__len__")
    keep("nn.ParameterList", "iterate", nn.ParameterList([nn.Parameter(rows)]))
    keep("nn.ParameterDict", "read", nn.ParameterDict({"a": nn.Parameter(rows)}), "parameters")
    keep("deep LSTM", "layer", nn.LSTM(4, 2, 2, "bidirect", dropout=0.5), x)
    keep("weight_norm", "layer", nn.utils.weight_norm(nn.Linear(4, 2)), x)
    keep("spectral_norm", "layer", nn.utils.spectral_norm(nn.Linear(4, 2)), x)
    keep("weight_norm of a cell", "layer", nn.utils.weight_norm(nn.GRUCell(4, 2), "weight_hh"), rows)
    keep("decorated", "layer", amp.decorate(nn.Linear(4, 2), level="O2", save_dtype="float32"), x.half())
    hooked = nn.Linear(4, 2)
    hooked.handle = hooked.register_forward_post_hook(slice, with_kwargs=True)
    keep("hook", "read", hooked.handle, "remove")
    keep("IncompatibleKeys", "iterate", hooked.load_state_dict(hooked.state_dict()))
    spec = [dygrad.static.InputSpec([None, 4])]
    keep("InputSpec", "read", spec[0], "shape", "dtype")
    for name, given in ("to_static", None), ("to_static with a spec", spec):
        static = dygrad.jit.to_static(nn.Linear(4, 2), input_spec=given)
        static(rows)
        keep(name, "layer", static, rows)
    with tempfile.TemporaryDirectory() as folder:
        dygrad.jit.save(nn.Sequential(nn.Linear(4, 2), nn.GELU(), nn.Flatten()), f"{folder}/model", spec)
        loaded = dygrad.jit.load(f"{folder}/model")
        loaded(rows)
        keep("jit.load", "call", loaded, rows[:3])
    keep("BasicBlock", "layer", dygrad.vision.models.resnet.BasicBlock(4, 4), values(4))
    keep("BottleneckBlock", "layer", dygrad.vision.models.resnet.BottleneckBlock(4, 1), values(4))
    keep("LeNet", "layer", dygrad.vision.models.LeNet(0), dygrad.rand([1, 1, 12, 12]))
    keep("VGG", "layer", dygrad.vision.models.VGG(nn.ReLU(), 0), values(4))
    for name, kind in classes(nn.initializer, "Initializer"):
        made = kind(np.arange(16.0).reshape(2, 2, 2, 2)) if name == "Assign" else kind()
        keep(f"initializer.{name}", "initialize", made)
    keep("ParamAttr", "initialize", dygrad.ParamAttr(initializer=nn.initializer.Constant(2), learning_rate=2))


def training():
    def stepped(name, kind, scaler=None, level=None, **options):
        model = nn.Linear(2, 2)
        key = "named_parameters" if kind is optimizer.AdamWMini else "parameters"
        made = kind(**{"learning_rate": 0.01, key: list(getattr(model, key)()), **options})
        if level:
            model, made = amp.decorate(model, made, level=level, master_grad=scaler is None)
        train(model, made, scaler)
        keep(name, "train", model, made, scaler)

    for name, kind in classes(optimizer, "Optimizer"):
        options = {"LBFGS": {"max_iter": 2}, "AdamWMini": {"dim": 2, "n_heads": 1}}.get(name, {})
        stepped(f"optimizer.{name}", kind, **options)
    for name, kind in classes(nn):
        if name.startswith("ClipGrad"):
            stepped(f"optimizer with {name}", optimizer.SGD, grad_clip=build(kind))
    for kind in dygrad.regularizer.L1Decay, dygrad.regularizer.L2Decay:
        stepped(f"optimizer with {kind.__name__}", optimizer.Momentum, weight_decay=kind(0.5))
    stepped("optimizer with a scheduler", optimizer.Adam, learning_rate=optimizer.lr.StepDecay(0.1, 2))
    stepped("optimizer with a callback", optimizer.AdamW, apply_decay_param_fun=str.islower, weight_decay=0.5)
    stepped("optimizer, decorated", optimizer.AdamW, level="O2")
    stepped("optimizer, scaled", optimizer.SGD, amp.GradScaler(True, 8.0, incr_every_n_steps=3))
    stepped("optimizer, decorated and scaled", optimizer.Adam, amp.GradScaler(True, 8.0), "O2")
    model = nn.Linear(2, 2)
    groups = [{"params": [model.weight], "learning_rate": 0.5}, {"params": [model.bias], "beta1": 0.5}]
    keep("optimizer before a step", "train", model, grouped := optimizer.Adam(0.1, parameters=groups))
    train(model, grouped)
    keep("optimizer with groups", "train", model, grouped)
    for name, kind in classes(optimizer.lr, "LRScheduler"):
        scheduler = build(kind, **{"patience": 1} if name == "ReduceOnPlateau" else {})
        scheduler.step(1.0) if name == "ReduceOnPlateau" else scheduler.step()
        keep(f"lr.{name}", "schedule", scheduler)
    keep("no_grad", "enter", dygrad.no_grad())
    keep("enable_grad", "enter", dygrad.enable_grad())
    keep("auto_cast", "enter", amp.auto_cast(dtype="bfloat16", custom_black_list=["exp"]))
    keep("auto_cast, level O2", "enter", amp.auto_cast(level="O2"))


def data():
    image = np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)
    for name, kind in classes(transforms, "BaseTransform", "Compose", "Normalize"):
        keep(f"transforms.{name}", "call", build(kind), image)
    steps = [
        transforms.ColorJitter(0.2, 0.2, 0.2, 0.2),
        transforms.ToTensor(),
        transforms.Normalize(0.5, 2.0),
    ]
    keep("transforms.Compose", "call", transforms.Compose([*steps, transforms.RandomErasing(1.0)]), image)
    scores, labels = np.array([[0.2, 0.8], [0.4, 0.6], [0.9, 0.1]]), np.array([[1], [0], [1]])
    for name, kind in classes(metric, "Metric"):
        args = {"Accuracy": (labels,), "Auc": (scores, labels)}.get(name, (scores[:, 1:], labels))
        (made := kind()).update(*(arg[:2] for arg in args))
        keep(f"metric.{name}", "measure", made, *args)
    half = dygrad.to_tensor([0.25, 0.5])
    for made in (
        distribution.Normal(half, half),
        distribution.Uniform(half - 1, half + 1),
        distribution.Gumbel(half, half),
        distribution.Bernoulli(half),
        distribution.Independent(distribution.Normal(half, half), 1),
    ):
        keep(f"distribution.{type(made).__name__}", "distribution", made, half)
    keep("distribution.Categorical", "read", distribution.Categorical(half), "entropy", "logits")
    rows = io.TensorDataset([dygrad.arange(4)])
    for made in (
        rows,
        io.ComposeDataset([rows, rows]),
        io.ConcatDataset([rows, rows]),
        io.Subset(rows, [2, 0]),
        io.SequenceSampler(rows),
        io.RandomSampler(rows),
        io.WeightedRandomSampler([1.0, 2.0], 4),
        io.SubsetRandomSampler([3, 1, 2]),
        io.BatchSampler(rows, batch_size=3),
        io.DistributedBatchSampler(rows, 1, 2, 1, shuffle=True),
        io.DataLoader(rows, batch_size=2, shuffle=True),
    ):
        keep(f"io.{type(made).__name__}", "iterate", made)


def tensors():
    x = values(2)
    for dtype in sorted({str(each)[7:] for each in vars(dygrad).values() if isinstance(each, dygrad.dtype)}):
        keep(f"tensor of {dtype}", "read", (x * 3).astype(dtype), "clone", "dtype", "place")
    keep("Parameter", "read", nn.Linear(2, 2).weight, "clone", "name", "trainable", "optimize_attr")
    keep("place", "read", dygrad.CPUPlace(), "is_cpu_place")
    keep("Device", "read", dygrad.device.Device("cpu"), "type")
    keep("finfo", "read", dygrad.finfo(dygrad.float16), "eps", "max")
    keep("iinfo", "read", dygrad.iinfo(dygrad.int8), "min", "bits")
    keep("generator", "read", dygrad.seed(5), "initial_seed")
    keep("random state", "call", dygrad.set_rng_state, dygrad.get_rng_state())
    keep("Selection", "iterate", dygrad.topk(x, 2))
    keep("error", "read", dygrad.errors.InvalidArgumentError("text"), "args")
    keep("Config", "read", dygrad.inference.Config(), "use_gpu")
    keep("UniqueNameGenerator", "call", dygrad.utils.unique_name.UniqueNameGenerator("a"), "b")
    for kind in dygrad.inference.PrecisionType, dygrad.inference.DataType, dygrad.profiler.ProfilerTarget:
        keep(kind.__name__, "read", next(iter(kind)), "name")
    keep("DataParallel", "layer", dygrad.DataParallel(nn.Linear(4, 2)), x)
    keep(
        "DistributedStrategy",
        "read",
        dygrad.distributed.fleet.DistributedStrategy(),
        "find_unused_parameters",
    )
    keep("ParallelEnv", "read", dygrad.distributed.ParallelEnv(), "rank", "world_size")
    keep("RecordEvent", "enter", dygrad.profiler.RecordEvent("name"))
    table = nn.Embedding(4, 2, sparse=True)
    table(dygrad.arange(2)).sum().backward()
    keep("sparse gradient", "read", table.weight.grad, "to_dense")
    attention = nn.MultiHeadAttention(4, 2)
    keep("attention with a cache", "call", attention, *[values(3)] * 3, None, attention.gen_cache(values(3)))
    keep("function", "call", nn.functional.gelu, x)
    keep("function of tensors", "call", dygrad.matmul, x, x)
    keep("method", "call", dygrad.Tensor.sum, x)
    keep("bound method", "call", x.add, x)
    keep("bound method of a layer", "call", nn.Linear(4, 2).forward, x)


def references():
    """Functions and classes are pickled by the name of the module that defines them, which may be private."""
    found = {}
    for line in snapshot():
        place, *entries = line.split("\t")
        for name in (entry.partition("(")[0] for entry in entries):
            if callable(value := getattr(pkgutil.resolve_name(place), name)):
                with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):  # it has no name
                    found[place, name] = pickle.dumps(value, 4)
    return found


if __name__ == "__main__":
    dygrad.seed(0)
    for part in layers, training, data, tensors:
        part()
    path = Path(__file__).with_name(f"dygrad-{dygrad.__version__.rpartition('.')[0]}-objects.pickle.xz")
    path.write_bytes(lzma.compress(pickle.dumps((STORED, references()), 4)))
