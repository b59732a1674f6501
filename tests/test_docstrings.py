"""The docstrings of public names. `python -m tests.test_docstrings [PATTERN]` runs their examples."""

import doctest
import inspect
import os
import pydoc
import re
import subprocess
import sys
import tempfile
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import dygrad
from dygrad import nn
from tests.public_api import public_members, public_modules, public_names

ROOT = Path(__file__).parents[1]

# Chosen by counting calls in 16 Paddle projects, such as PaddleClas and PaddleOCR. A function stands for its
# Tensor method too, and the optimizers and schedulers are the most used of their kinds.
MOST_USED = {
    "": """
        DataParallel ParamAttr abs add add_n all any arange argmax argsort bmm cast chunk clip concat cos
        create_parameter cumsum divide einsum empty equal exp expand eye flatten flip floor full full_like
        gather gather_nd get_default_dtype get_device index_select linspace load log logical_and masked_select
        matmul max maximum mean meshgrid min minimum multiply no_grad nonzero norm normal numel ones ones_like
        pow prod rand randint randn randperm repeat_interleave reshape roll save scale scatter seed set_device
        shape sin slice sort split sqrt square squeeze stack sum t tanh tile to_tensor topk transpose
        unsqueeze var where zeros zeros_like
    """,
    "Tensor": "astype backward clear_grad clone cpu detach dim item numpy set_value to tolist view",
    "nn": """
        AdaptiveAvgPool2D AvgPool2D BatchNorm BatchNorm1D BatchNorm2D ClipGradByGlobalNorm Conv1D Conv2D
        Conv2DTranspose CrossEntropyLoss Dropout Embedding Flatten GELU GroupNorm Identity LSTM Layer
        LayerList LayerNorm LeakyReLU Linear MSELoss MaxPool2D MultiHeadAttention ReLU Sequential Sigmoid
        Softmax Tanh Upsample
    """,
    "nn.Layer": """
        add_parameter add_sublayer apply create_parameter eval named_parameters parameters register_buffer
        set_state_dict state_dict sublayers train
    """,
    "nn.functional": """
        binary_cross_entropy_with_logits conv2d cross_entropy dropout interpolate linear log_softmax
        max_pool2d mse_loss normalize one_hot pad relu sigmoid softmax
    """,
    "nn.initializer": """
        Assign Constant KaimingNormal KaimingUniform Normal TruncatedNormal Uniform XavierNormal XavierUniform
    """,
    "optimizer": "Adam AdamW Momentum Optimizer.clear_grad Optimizer.step SGD",
    "optimizer.lr": "CosineAnnealingDecay LRScheduler LinearWarmup PiecewiseDecay",
    "io": "DataLoader Dataset DistributedBatchSampler",
    "amp": "GradScaler auto_cast",
    "distributed": "all_gather all_reduce get_rank get_world_size init_parallel_env",
    "vision.transforms": "Compose Normalize ToTensor",
    "regularizer": "L2Decay",
    "metric": "accuracy",
    "static": "InputSpec",
    "jit": "save to_static",
    "inference": "Config create_predictor",
}
# The entry points of dygrad's own features.
OWN = {
    "": "grad",
    "autograd": "PyLayer",
    "func": "functional_call grad hessian jacfwd jacrev jvp vjp vmap",
    "testing": "gradcheck",
    "jit": "load",
    "inference": "Predictor.run",
    "quantization": "PTQ QAT QuantConfig",
}

_NEEDS_AUTOGRAD = re.compile(r"\bbackward\b|stop_gradient=False|\b(autograd|optimizer|func|testing)\.")
_CONTAINERS = (nn.Layer, nn.LayerList, nn.Sequential, nn.Identity, dygrad.DataParallel)


def paths(table):
    return [f"{owner}.{name}".lstrip(".") for owner, names in table.items() for name in names.split()]


def section(text, title):
    found = re.search(rf"^{title}:\n((?:    .*\n?)+)", text, re.M)
    return found[1] if found else ""


def test_there_are_two_hundred():
    assert len(set(paths(MOST_USED))) == 200


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, marks=[pytest.mark.training] if _NEEDS_AUTOGRAD.match(path) else [])
        for path in paths(MOST_USED) + paths(OWN)
    ],
)
def test_a_much_used_name_is_fully_described(path):
    value = attrgetter(path)(dygrad)
    text, signature = inspect.cleandoc(value.__doc__), inspect.signature(value)
    assert re.match(r".+\.\n\n", text), "It must start with a summary of one line."
    parameters = [name for name in signature.parameters if name != "self"]
    assert re.findall(r"^    \**(\w+): \S", section(text, "Args"), re.M) == parameters
    assert ">>> " in section(text, "Examples")
    if not isinstance(value, type):
        assert signature.return_annotation in (None, "None") or section(text, "Returns")
    elif issubclass(value, nn.Layer) and value not in _CONTAINERS:
        assert section(text, "Shape")


def members_without_text(path, owner, names):
    for name in names:
        value = getattr(owner, name)
        is_own = (getattr(value, "__module__", None) or "dygrad").startswith("dygrad")
        if is_own and (inspect.isroutine(value) or inspect.isdatadescriptor(value)):
            if not inspect.getdoc(value) and not inspect.ismemberdescriptor(value):
                yield f"{path}.{name}"
        elif is_own and isinstance(value, type) and inspect.ismodule(owner):
            if not value.__doc__:
                yield f"{path}.{name}"
            for kind in value.__mro__:
                if kind.__module__.startswith("dygrad"):
                    own = [member for member in public_members(kind) if member in vars(kind)]
                    yield from members_without_text(kind.__qualname__, kind, own)


@pytest.mark.training
def test_every_public_name_has_a_docstring():
    missing = set()
    for module in public_modules():
        missing.update(members_without_text(module.__name__, module, public_names(module)))
    # Compiled fields take no docstring, so their class describes them.
    fields = {f"DType.{name}" for name in re.findall(r"`(\w+)`", dygrad.dtype.__doc__)}
    assert sorted(missing - fields) == []


@pytest.mark.parametrize(
    ("value", "call", "words"),
    [
        (dygrad.add, "add(x", "alpha: A factor"),  # goes straight to its op
        (dygrad.ones([1]).sum, "sum(axis", ">>> "),
        (dygrad.ones([1]).topk, "topk(k", ">>> "),  # imported at first use
        (dygrad.ones([1]).detach, "detach()", ">>> "),  # compiled
        (dygrad.ones([1]).add_, "add_(y", "writes the result into x"),
        (nn.Linear(1, 1).extra_repr, "extra_repr()", "`repr` shows"),  # from the method that it overrides
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_help_shows_the_signature_and_the_text(value, call, words):
    page = pydoc.render_doc(value, renderer=pydoc.plaintext)
    assert f"\n{call}" in page.replace("(\n    ", "(")  # From 3.13 on, a long signature takes several lines.
    assert words in page


def examples():
    """Read from the source, so that those of private names are found too."""
    parser = doctest.DocTestParser()
    for folder in ("python_api", "eager", "kernels"):
        for file in sorted((ROOT / folder).rglob("*.py")) + sorted((ROOT / folder).rglob("*.pyx")):
            source, name = file.read_text("utf-8"), str(file.relative_to(ROOT))
            for found in re.finditer(r'"""(.*?)"""', source, re.S) if ">>> " in source else ():
                if ">>> " in found[1]:
                    names = {"dygrad": dygrad, "nn": nn, "F": nn.functional, "np": np}
                    yield parser.get_doctest(
                        found[1], names, name, name, source.count("\n", 0, found.start())
                    )


def needs_autograd(example):
    return any(_NEEDS_AUTOGRAD.search(step.source) for step in example.examples)


def run(chosen):
    """Run each example in an empty folder, and return the exit status."""
    runner = doctest.DocTestRunner(verbose=False)
    for example in chosen:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            dygrad.seed(0)
            runner.run(example)
            os.chdir(ROOT)
    return int(runner.failures > 0 or runner.tries == 0)


@pytest.mark.parametrize("training", [False, pytest.param(True, marks=pytest.mark.training)])
def test_the_examples_give_their_output(training):
    # In a process of their own, since some join a job or use up a warning that is given once.
    chosen = f"example for example in examples() if needs_autograd(example) is {training}"
    script = f"from tests.test_docstrings import *; sys.exit(run({chosen}))"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


if __name__ == "__main__":
    sys.exit(run(example for example in examples() if re.search("".join(sys.argv[1:]), example.name)))
