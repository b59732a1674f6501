"""The workloads in JAX, with each whole step under jax.jit: loss, gradients and update.

A workload reads its weights from closures. Its trace lists those as constants, which become the arguments.
"""

import os
from collections.abc import Callable, Iterable
from functools import reduce
from types import SimpleNamespace
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.dialects import Dialect, Layer, Step, Tensor

# The methods that the workloads call, as PyTorch spells them.
_METHODS: dict[str, Callable[..., Any]] = {
    "sum": lambda *args, keepdim=False, **kwargs: jnp.sum(*args, **{"keepdims": keepdim, **kwargs}),
    "mean": lambda *args, keepdim=False, **kwargs: jnp.mean(*args, **{"keepdims": keepdim, **kwargs}),
    "unbind": lambda x, axis: jnp.unstack(x, axis=axis),
    "chunk": jnp.split,
    "float": lambda x: x.astype("float32"),
    "detach": lambda x: x,
    "cpu": lambda x: x,
    "numpy": np.asarray,
    "data_ptr": jax.block_until_ready,
}


class Module:
    forward: Callable[[Tensor], Tensor]

    def __call__(self, x: Tensor) -> Tensor:
        return self.forward(x)

    def parameters(self) -> list[Tensor]:
        return []  # The dialect knows them all.


class Sequential(list[Layer], Module):
    def forward(self, x: Tensor) -> Tensor:
        return reduce(lambda value, layer: layer(value), self, x)


def _unavailable(*_: object) -> NoReturn:
    raise NotImplementedError("this workload has no form in JAX")


class Jax(Dialect):
    derivative = clear = bfloat16 = _unavailable  # type: ignore[assignment]

    def __init__(self, threads: int) -> None:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])  # XLA takes every core it may.
        for kind in (jax.core.Tracer, type(jnp.zeros(1))):
            for name, method in _METHODS.items():
                setattr(kind, name, lambda *args, method=method, **kwargs: method(*args, **kwargs))
        self.fw = SimpleNamespace(**vars(jnp), rsqrt=jax.lax.rsqrt, logsumexp=jax.nn.logsumexp, func=jax)
        self.nn = SimpleNamespace(
            Sequential=lambda *layers: Sequential(layers),
            Tanh=lambda: jnp.tanh,
            ReLU=lambda: jax.nn.relu,
            GELU=lambda: lambda x: jax.nn.gelu(x, approximate=False),
            LayerNorm=lambda width: self.norm((width,), -1),
        )
        self.F = SimpleNamespace(
            sigmoid=jax.nn.sigmoid,
            relu=jax.nn.relu,
            conv2d=lambda x, w, padding=0: jax.lax.conv(x, w, (1, 1), [(padding, padding)] * 2),
            max_pool2d=lambda x, n: x.reshape(*x.shape[:2], -1, n, x.shape[3] // n, n).max((3, 5)),
            cross_entropy=lambda x, y: optax.softmax_cross_entropy_with_integer_labels(x, y).mean(),
            binary_cross_entropy_with_logits=lambda x, y: optax.sigmoid_binary_cross_entropy(x, y).mean(),
            mse_loss=lambda x, y: optax.squared_error(x, y).mean(),
        )
        self.Module, self.List, self.cat = Module, Sequential, jnp.concatenate
        self.rng, self.weights, self.wait = np.random.default_rng(0), [], lambda: None
        self.leaves, self.compiler = [], jax.jit
        self.trained: list[Tensor] = []
        self.gradients: list[Tensor] = []

    def effects(self) -> list[np.ndarray]:
        return [read() - initial for read, initial in self.weights] + [*map(np.asarray, self.gradients)]

    def training(self, loss_of: Step, optimizer: Any) -> Step:
        trace, state = jax.make_jaxpr(loss_of)(), optimizer.init(self.trained)
        places = {id(weight): i for i, weight in enumerate(self.trained)}
        sources = [places.get(id(constant)) for constant in trace.consts]
        data = [None if i is not None else constant for i, constant in zip(sources, trace.consts)]

        def loss(weights: list[Tensor], data: list[Tensor]) -> Tensor:
            constants = [given if i is None else weights[i] for i, given in zip(sources, data)]
            return jax.core.eval_jaxpr(trace.jaxpr, constants)[0]

        def update(weights: list[Tensor], state: Any, data: list[Tensor]) -> tuple[Any, ...]:
            value, gradients = jax.value_and_grad(loss)(weights, data)
            changes, state = optimizer.update(gradients, state, weights)
            return optax.apply_updates(weights, changes), state, value

        compiled = jax.jit(update, donate_argnums=(0, 1))

        def step() -> Tensor:
            nonlocal state
            self.trained, state, value = compiled(self.trained, state, data)
            return value

        return step

    def forward_backward(self, op: Callable[..., Tensor], *inputs: Tensor) -> Step:
        seed = self.tensor(self.normal(*jax.eval_shape(op, *inputs).shape))

        @jax.jit
        def both(seed: Tensor, *inputs: Tensor) -> tuple[Tensor, Any]:
            out, pull_back = jax.vjp(op, *inputs)
            return out, pull_back(seed)

        def step() -> Tensor:
            _, self.gradients = jax.block_until_ready(both(seed, *inputs))
            return self.gradients[0]

        return step

    def peak_bytes(self, work: Callable[[], object]) -> None:
        return None

    def tensor(self, array: np.ndarray, grad: bool = False) -> Tensor:
        return jnp.array(array)

    def parameter(self, array: np.ndarray) -> Tensor:
        index = len(self.trained)
        self.weights.append((lambda: np.array(self.trained[index]), array))
        self.trained.append(self.tensor(array))
        return self.trained[index]

    def norm(self, shape: tuple[int, ...], axes: int | tuple[int, ...]) -> Layer:
        weight, bias = jnp.ones(shape), jnp.zeros(shape)
        self.trained += [weight, bias]
        return lambda x: jax.nn.standardize(x, axes) * weight + bias

    def batch_norm(self, channels: int) -> Layer:
        return self.norm((channels, 1, 1), (0, 2, 3))

    def linear(self, n_in: int, n_out: int) -> Layer:
        weight = self.parameter(self.normal(n_in, n_out, scale=n_in**-0.5))
        bias = self.parameter(self.normal(n_out, scale=0.1))
        return lambda x: x @ weight + bias

    def conv(self, n_in: int, n_out: int, stride: int, size: int = 3) -> Layer:
        weight = self.parameter(self.normal(n_out, n_in, size, size, scale=n_in**-0.5 / size))
        return lambda x: jax.lax.conv_general_dilated(x, weight, [stride] * 2, [(size // 2, size // 2)] * 2)

    def embedding(self, rows: int, width: int, sparse: bool = False) -> Layer:
        return self.parameter(self.normal(rows, width, scale=0.05)).__getitem__

    def attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return jax.nn.dot_product_attention(q, k, v, is_causal=True)

    def adamw(self, parameters: Iterable[Tensor], amsgrad: bool = False) -> Any:
        return _unavailable() if amsgrad else optax.adamw(1e-3, weight_decay=0.01)

    def sgd(self, parameters: Iterable[Tensor]) -> Any:
        return optax.sgd(1e-2)
