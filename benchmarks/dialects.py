"""The few calls that are spelled differently in Paddle's API and PyTorch's.

Each framework gets its fastest eager form. Weights come from NumPy, so all compute the same thing.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import numpy as np

# Of whichever framework is measured.
Tensor: TypeAlias = Any
Layer: TypeAlias = Any
Step: TypeAlias = Callable[[], Tensor]
# Its step, and the call that clears the gradients.
Optimizer: TypeAlias = tuple[Callable[[], None], Callable[[], None]]


class Dialect(ABC):
    Module: Any
    List: Callable[..., Layer]
    cat: Callable[..., Tensor]
    permute: Callable[..., Tensor]
    max_pool: Callable[..., Layer]
    must_compile = False  # or else an eager time would pass for a compiled one

    def __init__(self, module: str, threads: int, device: str) -> None:
        self.fw: Any = importlib.import_module(module)
        self.nn, self.F = self.fw.nn, self.fw.nn.functional
        self.rng = np.random.default_rng(0)
        self.weights: list[tuple[Callable[[], np.ndarray], np.ndarray]] = []  # a reader, and the start
        self.leaves: list[Tensor] = []
        self.wait: Callable[[], None] = lambda: None  # for the device to finish
        self.compiler: Callable[[Any], Any] = lambda function: function
        if module != "paddle":  # Paddle reads OMP_NUM_THREADS
            self.fw.set_num_threads(threads)

    def compiled(self, function: Callable[..., Any]) -> Any:
        self.must_compile = False
        return self.compiler(function)

    def normal(self, *shape: int, scale: float = 1.0) -> np.ndarray:
        return (self.rng.standard_normal(shape) * scale).astype("float32")

    def randn(self, *shape: int, grad: bool = False) -> Tensor:
        tensor = self.tensor(self.normal(*shape), grad)
        if grad:
            self.leaves.append(tensor)
        return tensor

    def randint(self, high: int, *shape: int) -> Tensor:
        return self.tensor(self.rng.integers(0, high, shape))

    def placed(self, layer: Layer) -> Layer:
        """A layer that was not made by this dialect, on the device."""
        return layer

    def for_images(self, layer_or_tensor: Any) -> Any:
        """In the memory format that suits tensor cores, where the user has to ask for it."""
        return layer_or_tensor

    def effects(self) -> list[np.ndarray]:
        """How every weight has changed, and every input's gradient."""
        changes = [read() - initial for read, initial in self.weights]
        return changes + [leaf.grad.detach().cpu().numpy() for leaf in self.leaves]

    def training(self, loss_of: Step, optimizer: Optimizer) -> Step:
        (update, clear), loss_of = optimizer, self.compiled(loss_of)

        def step() -> Tensor:
            loss = loss_of()
            loss.backward()
            update()
            clear()
            return loss

        return step

    def forward_backward(self, op: Callable[..., Tensor], *inputs: Tensor) -> Step:
        op = self.compiled(op)
        out = op(*inputs)
        seed = self.tensor(self.normal(*out.shape).astype(out.detach().cpu().numpy().dtype))

        def step() -> Tensor:
            for tensor in inputs:
                self.clear(tensor)
            computed(op(*inputs)).backward(seed)
            gradients = [computed(tensor.grad) for tensor in inputs]
            return gradients[0]

        return step

    @abstractmethod
    def bfloat16(self) -> AbstractContextManager[object]:
        """Mixed precision, with float32 weights."""

    @abstractmethod
    def peak_bytes(self, work: Callable[[], object]) -> int | None:
        """The most that the tensors which `work` makes hold at once, if the framework can tell."""

    @abstractmethod
    def tensor(self, array: np.ndarray, grad: bool = False) -> Tensor: ...

    @abstractmethod
    def parameter(self, array: np.ndarray) -> Tensor: ...

    @abstractmethod
    def batch_norm(self, channels: int) -> Layer: ...

    @abstractmethod
    def linear(self, n_in: int, n_out: int) -> Layer: ...

    @abstractmethod
    def conv(self, n_in: int, n_out: int, stride: int, size: int = 3) -> Layer: ...

    @abstractmethod
    def embedding(self, rows: int, width: int, sparse: bool = False) -> Layer: ...

    @abstractmethod
    def attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Causal attention over [batch, position, head, width]."""

    @abstractmethod
    def derivative(self, y: Tensor, x: Tensor) -> Tensor: ...

    @abstractmethod
    def clear(self, tensor: Tensor) -> None: ...

    @abstractmethod
    def adamw(self, parameters: Iterable[Tensor], amsgrad: bool = False) -> Optimizer: ...

    @abstractmethod
    def sgd(self, parameters: Iterable[Tensor]) -> Optimizer: ...


class Paddle(Dialect):
    """Serves both `paddle` and `dygrad`."""

    def __init__(self, module: str, threads: int, device: str) -> None:
        super().__init__(module, threads, device)
        self.Module, self.List = self.nn.Layer, self.nn.LayerList
        self.cat, self.permute = self.fw.concat, self.fw.transpose
        self.max_pool = self.nn.MaxPool2D
        if device == "gpu":
            self.fw.set_device("gpu")
            self.wait = self.fw.device.synchronize

    def bfloat16(self) -> AbstractContextManager[object]:
        return self.fw.amp.auto_cast(dtype="bfloat16")

    def peak_bytes(self, work: Callable[[], object]) -> int | None:
        if self.fw.__name__ == "paddle":
            return None
        before = self.fw.device.memory_allocated()
        self.fw.device.reset_max_memory_allocated()
        work()
        return int(self.fw.device.max_memory_allocated() - before)

    def tensor(self, array: np.ndarray, grad: bool = False) -> Tensor:
        return self.fw.to_tensor(array, stop_gradient=not grad)

    def fill(self, parameter: Tensor, array: np.ndarray) -> Tensor:
        parameter.set_value(array)
        self.weights.append((parameter.numpy, array))
        return parameter

    def parameter(self, array: np.ndarray) -> Tensor:
        return self.fill(self.fw.create_parameter(list(array.shape), "float32"), array)

    def batch_norm(self, channels: int) -> Layer:
        return self.nn.BatchNorm2D(channels)

    def linear(self, n_in: int, n_out: int) -> Layer:
        layer = self.nn.Linear(n_in, n_out)
        self.fill(layer.weight, self.normal(n_in, n_out, scale=n_in**-0.5))
        self.fill(layer.bias, self.normal(n_out, scale=0.1))
        return layer

    def conv(self, n_in: int, n_out: int, stride: int, size: int = 3) -> Layer:
        layer = self.nn.Conv2D(n_in, n_out, size, stride, size // 2, bias_attr=False)
        self.fill(layer.weight, self.normal(n_out, n_in, size, size, scale=n_in**-0.5 / size))
        return layer

    def embedding(self, rows: int, width: int, sparse: bool = False) -> Layer:
        layer = self.nn.Embedding(rows, width, sparse=sparse)
        self.fill(layer.weight, self.normal(rows, width, scale=0.05))
        return layer

    def attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return self.F.scaled_dot_product_attention(q, k, v, is_causal=True)

    def derivative(self, y: Tensor, x: Tensor) -> Tensor:
        return self.fw.grad(y.sum(), x, create_graph=True)[0]

    def clear(self, tensor: Tensor) -> None:
        tensor.clear_gradient(False)

    def adamw(self, parameters: Iterable[Tensor], amsgrad: bool = False) -> Optimizer:
        optimizer = self.fw.optimizer.AdamW(1e-3, parameters=list(parameters), amsgrad=amsgrad)
        return optimizer.step, lambda: optimizer.clear_grad(False)

    def sgd(self, parameters: Iterable[Tensor]) -> Optimizer:
        optimizer = self.fw.optimizer.SGD(1e-2, parameters=list(parameters))
        return optimizer.step, lambda: optimizer.clear_grad(False)


class Torch(Dialect):
    def __init__(self, module: str, threads: int, device: str) -> None:
        super().__init__(module, threads, device)
        self.Module, self.List = self.nn.Module, self.nn.ModuleList
        self.cat, self.permute = self.fw.cat, self.fw.permute
        self.max_pool = self.nn.MaxPool2d
        # Each tensor and layer is placed by itself, since set_default_device slows every op.
        self.device = "cuda" if device == "gpu" else "cpu"
        if device == "gpu":
            self.wait = self.fw.cuda.synchronize
            self.fw.backends.cudnn.allow_tf32 = self.fw.backends.cuda.matmul.allow_tf32 = (
                False  # as in dygrad
            )

    def bfloat16(self) -> AbstractContextManager[object]:
        return self.fw.autocast(self.device, self.fw.bfloat16)

    def placed(self, layer: Layer) -> Layer:
        return layer.to(self.device)

    def for_images(self, layer_or_tensor: Any) -> Any:
        return layer_or_tensor.to(memory_format=self.fw.channels_last)

    def peak_bytes(self, work: Callable[[], object]) -> int | None:
        with self.fw.autograd.profiler.profile(profile_memory=True) as profile:
            work()
        events = profile.kineto_results.events()
        changes = sorted((event.start_ns(), event.nbytes()) for event in events if event.name() == "[memory]")
        return int(np.cumsum([nbytes for _, nbytes in changes]).max())

    def tensor(self, array: np.ndarray, grad: bool = False) -> Tensor:
        return self.fw.tensor(array, device=self.device, requires_grad=grad)

    def parameter(self, array: np.ndarray, layout: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Tensor:
        parameter = self.nn.Parameter(self.tensor(layout(array).copy()))
        self.weights.append((lambda: layout(parameter.detach().cpu().numpy()), array))
        return parameter

    def batch_norm(self, channels: int) -> Layer:
        return self.placed(self.nn.BatchNorm2d(channels))

    def linear(self, n_in: int, n_out: int) -> Layer:
        layer = self.nn.Linear(n_in, n_out)
        layer.weight = self.parameter(self.normal(n_in, n_out, scale=n_in**-0.5), np.transpose)
        layer.bias = self.parameter(self.normal(n_out, scale=0.1))
        return layer

    def conv(self, n_in: int, n_out: int, stride: int, size: int = 3) -> Layer:
        layer = self.nn.Conv2d(n_in, n_out, size, stride, size // 2, bias=False)
        layer.weight = self.parameter(self.normal(n_out, n_in, size, size, scale=n_in**-0.5 / size))
        return layer

    def embedding(self, rows: int, width: int, sparse: bool = False) -> Layer:
        layer = self.nn.Embedding(rows, width, sparse=sparse)
        layer.weight = self.parameter(self.normal(rows, width, scale=0.05))
        return layer

    def attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
        return self.F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)

    def derivative(self, y: Tensor, x: Tensor) -> Tensor:
        return self.fw.autograd.grad(y.sum(), x, create_graph=True)[0]

    def clear(self, tensor: Tensor) -> None:
        tensor.grad = None

    def adamw(self, parameters: Iterable[Tensor], amsgrad: bool = False) -> Optimizer:
        optimizer = self.fw.optim.AdamW(parameters, 1e-3, amsgrad=amsgrad, fused=True)
        return optimizer.step, optimizer.zero_grad

    def sgd(self, parameters: Iterable[Tensor]) -> Optimizer:
        optimizer = self.fw.optim.SGD(parameters, 1e-2)
        return optimizer.step, optimizer.zero_grad


def computed(tensor: Tensor) -> Tensor:
    """Asking for its address makes an engine that defers work do it."""
    tensor.data_ptr()
    return tensor


def load(framework: str, threads: int, device: str = "cpu") -> Dialect:
    module = framework.removesuffix("-compile")
    dialect = (Torch if module == "torch" else Paddle)(module, threads, device)
    if framework == "torch-compile":
        dialect.compiler, dialect.must_compile = dialect.fw.compile, True
    return dialect
