"""A network with its training, evaluation and prediction loops."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dygrad import amp
from dygrad._binding import lazy
from dygrad._binding.api import api
from dygrad._binding.numbers import choice, integer
from dygrad._mpi.job import placement
from dygrad._paths import as_path
from dygrad._saved import require_state, unwrap_saved
from dygrad.autograd import no_grad
from dygrad.framework.io import load, save
from dygrad.hapi.callbacks import Callback, EarlyStopping, LRScheduler, ModelCheckpoint, ProgBarLogger
from dygrad.hapi.model_summary import summary
from dygrad.io import DataLoader, Dataset, DistributedBatchSampler, IterableDataset
from dygrad.kernels.core.dtype import DTypeLike
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.nesting import leaves
from dygrad.kernels.core.tensor import Tensor
from dygrad.metric import Metric
from dygrad.nn import Layer
from dygrad.static.input import InputSpec
from dygrad.tensor import concat, to_tensor

if TYPE_CHECKING:
    from dygrad.optimizer import Optimizer

__all__ = ["Model"]

Batch = Tensor | NDArray[Any] | Sequence[Tensor | NDArray[Any]]
Data = Dataset | Iterable[Any]
Callbacks = Callback | Sequence[Callback] | None
Specs = InputSpec | Sequence[InputSpec]

_AUTOCAST_KEYS = {"level", "dtype", "custom_white_list", "custom_black_list"}
_SCALER_KEYS = set(inspect.signature(amp.GradScaler).parameters) - {"enable"}


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, (list, tuple)) else [value]


def _list_of(kind: type, value: object, op: str, arg: str) -> list[Any]:
    items = _as_list(value)
    for item in items:
        if not isinstance(item, kind):
            raise InvalidTypeError(f"{op}: {arg} must be of the class {kind.__name__}, but one is {item!r}.")
    return items


def _tensors(batch: object) -> list[Tensor]:
    return [to_tensor(item) for item in _as_list(batch)]


def _arrays(values: object) -> list[Any]:
    return [value.numpy() if isinstance(value, Tensor) else value for value in _as_list(values)]


def _all_gather(x: Tensor) -> Tensor:
    parts: list[Tensor] = []
    lazy.module("dygrad.distributed").all_gather(parts, x)
    return concat(parts)


def _loader(
    data: Any, op: str, batch_size: int, workers: int, shuffle: bool = False, drop_last: bool = False
) -> Any:
    if isinstance(data, IterableDataset):
        return DataLoader(data, batch_size=batch_size, drop_last=drop_last, num_workers=workers)
    if isinstance(data, Dataset):
        sampler = DistributedBatchSampler(data, batch_size, shuffle=shuffle, drop_last=drop_last)
        return DataLoader(data, batch_sampler=sampler, num_workers=workers)
    if not isinstance(data, Iterable):
        raise InvalidTypeError(f"{op}: the data must be a Dataset or a DataLoader, but is {data!r}.")
    return data


def _length(loader: Any, most: int | None = None) -> int | None:
    try:
        return len(loader) if most is None else min(len(loader), most)
    except (TypeError, ValueError):  # a stream
        return None


def _notify(callbacks: list[Callback], event: str, *args: object) -> None:
    for callback in callbacks:
        getattr(callback, event)(*args)


@api
class Model:
    """Trains, evaluates and runs `network`. In a job of several ranks, each takes a share of the data.

    A batch holds the network's inputs, then the labels. `inputs` tells how many there are, and their shapes
    for `summary` and `save(training=False)`. Without it there is one for each parameter of `forward`.
    """

    def __init__(
        self,
        network: Layer,
        inputs: Specs | Mapping[str, InputSpec] | None = None,
        labels: Specs | None = None,
    ) -> None:
        if not isinstance(network, Layer):
            raise InvalidTypeError(f"Model: network must be a Layer, but is {network!r}.")
        self.network, self.mode, self.stop_training = network, "train", False
        is_parallel = hasattr(network, "grad_need_sync")
        inner: Layer = getattr(network, "_layers", network) if is_parallel else network
        parameters = inspect.signature(inner.forward).parameters.values()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        if isinstance(inputs, Mapping):
            inputs = [inputs[name] for name in names if name in inputs]
        self._inputs: list[InputSpec] = _list_of(InputSpec, inputs, "Model", "inputs")
        self._labels: list[InputSpec] = _list_of(InputSpec, labels, "Model", "labels")
        self._input_count = len(self._inputs or names)
        self._ranks, self._trained = placement().size, network
        if self._ranks > 1 and not is_parallel:
            distributed = lazy.module("dygrad.distributed")
            distributed.init_parallel_env()
            self._trained = distributed.DataParallel(network)
        self._unseen: int | None = None  # samples of the data set, without those that even out the ranks
        Model.prepare(self)

    def prepare(
        self,
        optimizer: Optimizer | None = None,
        loss: Callable[..., Any] | None = None,
        metrics: Metric | Sequence[Metric] | None = None,
        amp_configs: str | Mapping[str, Any] | None = None,
    ) -> None:
        """Set the optimizer, the loss and the metrics.

        `loss` and each metric's `compute` take the outputs, then the labels. Several losses are summed.
        `amp_configs` is a level, or a dict of "level", "dtype", custom lists and `GradScaler`'s arguments.
        """
        op = "Model.prepare"
        if loss is not None and not callable(loss):
            raise InvalidTypeError(f"{op}: loss must be a layer or a function, but is {loss!r}.")
        if optimizer is not None and not hasattr(optimizer, "minimize"):
            raise InvalidTypeError(f"{op}: optimizer must be an Optimizer, but is {optimizer!r}.")
        options: dict[str, Any] = (
            {"level": "O1", **amp_configs}
            if isinstance(amp_configs, Mapping) and amp_configs
            else {"level": amp_configs or "O0"}
        )
        level = choice(options["level"], op, "the level of amp_configs", "O0", "O1", "O2")
        if unknown := options.keys() - _AUTOCAST_KEYS - _SCALER_KEYS:
            raise InvalidArgumentError(f"{op}: amp_configs has the unknown keys {sorted(unknown)}.")
        self._metrics: list[Metric] = _list_of(Metric, metrics, op, "metrics")
        self._optimizer, self._loss = optimizer, loss
        self._amp = {key: options[key] for key in options.keys() & _AUTOCAST_KEYS}
        self._scaler = None
        if level != "O0":
            amp.decorate(self.network, optimizer, level, options.get("dtype", "float16"))
            if optimizer is not None:
                self._scaler = amp.GradScaler(**{key: options[key] for key in options.keys() & _SCALER_KEYS})

    def parameters(self, *args: Any, **kwargs: Any) -> list[Tensor]:
        """The network's parameters, as a list."""
        return list(self.network.parameters(*args, **kwargs))

    def _precision(self) -> AbstractContextManager[object]:
        """At "O2" the weights are half precision, so evaluation must cast too."""
        level = self._amp["level"]
        return (
            amp.auto_cast(**self._amp)
            if level == "O2" or (level, self.mode) == ("O1", "train")
            else nullcontext()
        )

    def _forward(self, mode: str, batch: Batch) -> list[Any]:
        self.mode, inputs = mode, _tensors(batch)
        network = self._trained if mode == "train" else self.network
        network.train() if mode == "train" else network.eval()
        self._inputs = self._inputs or [InputSpec(x.shape, x.dtype) for x in inputs]
        with self._precision():
            return _as_list(network(*inputs))

    def _gathered(self, tensors: list[Tensor]) -> list[Tensor]:
        if self._ranks > 1:
            tensors = [
                _all_gather(x)[: self._unseen] if x.ndim else _all_gather(x[None]).mean() for x in tensors
            ]
        return tensors

    def _losses(self, arguments: list[Tensor]) -> list[Tensor]:
        with self._precision():
            return [] if self._loss is None else _as_list(self._loss(*arguments))

    def _results(self, losses: list[Tensor], arguments: list[Tensor]) -> Any:
        with no_grad():
            values = [metric.update(*_arrays(metric.compute(*arguments))) for metric in self._metrics]
        return (_arrays(losses), values) if losses and values else _arrays(losses) or values

    def train_batch(self, inputs: Batch, labels: Batch | None = None, update: bool = True) -> Any:
        """One step. Returns the losses, and with metrics the pair of those and the batch's metrics.

        Without `update`, the gradients wait and add up.
        """
        if self._optimizer is None or self._loss is None:
            raise PreconditionNotMetError(
                "Model: training needs an optimizer and a loss. Call prepare() first."
            )
        arguments = self._forward("train", inputs) + _tensors(labels)
        losses = self._losses(arguments)
        total = sum(losses[1:], losses[0])
        (total if self._scaler is None else self._scaler.scale(total)).backward()
        if update:
            if self._scaler is None:
                self._optimizer.step()
            else:
                self._scaler.step(self._optimizer)
                self._scaler.update()
            self.network.clear_gradients()
            self._optimizer.clear_grad()  # it may hold the loss's parameters too
        return self._results(losses, arguments)

    def eval_batch(self, inputs: Batch, labels: Batch | None = None) -> Any:
        """As `train_batch`, in eval mode and with no update. The results cover all ranks' batches."""
        with no_grad():
            arguments = self._gathered(self._forward("eval", inputs) + _tensors(labels))
            return self._results(self._losses(arguments), arguments)

    def predict_batch(self, inputs: Batch) -> list[NDArray[Any]]:
        """The network's outputs in eval mode."""
        with no_grad():
            outputs = self._forward("test", inputs)
            return _arrays(outputs if self._unseen is None else self._gathered(outputs))

    def _metrics_name(self) -> list[str]:
        names = [name for metric in self._metrics for name in _as_list(metric.name())]
        return names if self._loss is None else ["loss", *names]

    def _callbacks(self, given: Callbacks, defaults: list[Callback], **params: object) -> list[Callback]:
        callbacks = _list_of(Callback, given, "Model", "callbacks")
        added = [new for new in defaults if not any(isinstance(old, type(new)) for old in callbacks)]
        first = [new for new in added if isinstance(new, ProgBarLogger)]
        callbacks = first + callbacks + added[len(first) :]
        _notify(callbacks, "set_model", self)
        common = {"batch_size": None, "epochs": None, "steps": None, "metrics": self._metrics_name()}
        _notify(callbacks, "set_params", common | params)
        return callbacks

    def _run(
        self, mode: str, loader: Any, callbacks: list[Callback], most: int | None = None, accumulate: int = 1
    ) -> tuple[dict[str, Any], list[Any]]:
        """One pass. Returns the last logs, and the outputs of each batch of a prediction."""
        logs: dict[str, Any] = {}
        outputs, steps, names = [], _length(loader, most) or most, self._metrics_name()
        sampler = getattr(loader, "batch_sampler", None)
        if self._ranks > 1 and mode != "train" and isinstance(sampler, DistributedBatchSampler):
            self._unseen = len(loader.dataset)
        for metric in self._metrics:
            metric.reset()
        try:
            for step, batch in enumerate(islice(loader, most)):
                items = leaves(batch)
                size = len(items[0]) * self._ranks
                count = self._input_count or (len(items) if mode == "predict" else -(len(self._labels) or 1))
                _notify(callbacks, f"on_{mode}_batch_begin", step, logs)
                if mode == "predict":
                    outputs.append(self.predict_batch(items[:count]))
                else:
                    if mode == "train":
                        update = (step + 1) % accumulate == 0 or step + 1 == steps
                        results = self.train_batch(items[:count], items[count:], update)
                    else:
                        results = self.eval_batch(items[:count], items[count:])
                    values = [value for metric in self._metrics for value in _as_list(metric.accumulate())]
                    if self._loss is not None:
                        losses = results[0] if self._metrics else results
                        values.insert(
                            0, [float(loss.mean() if loss.size != 1 else loss.item()) for loss in losses]
                        )
                    logs.update(zip(names, values))
                if self._unseen is not None:
                    size = min(size, self._unseen)
                    self._unseen -= size
                logs.update(step=step, batch_size=size)
                _notify(callbacks, f"on_{mode}_batch_end", step, logs)
        finally:
            self._unseen = None
        for metric in self._metrics:
            metric.reset()
        return logs, outputs

    def _evaluate(self, loader: Any, callbacks: list[Callback], most: int | None = None) -> dict[str, Any]:
        _notify(callbacks, "on_eval_begin", {"steps": _length(loader, most), "metrics": self._metrics_name()})
        logs, _ = self._run("eval", loader, callbacks, most)
        _notify(callbacks, "on_eval_end", logs)
        return logs

    def fit(
        self,
        train_data: Data | None = None,
        eval_data: Data | None = None,
        batch_size: int | Sequence[int] = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: str | os.PathLike[str] | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Callbacks = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
    ) -> None:
        """Train for `epochs`, or for `num_iters` batches. Evaluate after epoch 0 and every `eval_freq` more.

        A Dataset is batched by `batch_size`, which may be a pair for training and evaluation. A loader is
        used as it is. The gradients of `accumulate_grad_batches` batches are summed for each step.
        """
        op = "Model.fit"
        sizes: list[Any] = list(batch_size) if isinstance(batch_size, (list, tuple)) else [batch_size] * 2
        if len(sizes) != 2:
            raise InvalidArgumentError(f"{op}: batch_size must be one number or two, but is {batch_size}.")
        loader = _loader(train_data, op, sizes[0], num_workers, shuffle, drop_last)
        held_out = None if eval_data is None else _loader(eval_data, op, sizes[1], num_workers)
        epochs, eval_freq = integer(epochs, op, "epochs", 0), integer(eval_freq, op, "eval_freq", 1)
        accumulate = integer(accumulate_grad_batches, op, "accumulate_grad_batches", 1)
        left = None if num_iters is None else integer(num_iters, op, "num_iters", 1)
        if (steps := _length(loader, left)) == 0:
            raise InvalidArgumentError(f"{op}: train_data gives no batch.")
        if left and steps:
            epochs = -(-left // steps)
        defaults = [ProgBarLogger(log_freq, verbose), ModelCheckpoint(save_freq, save_dir), LRScheduler()]
        listeners = self._callbacks(
            callbacks, defaults[not verbose :], epochs=epochs, steps=steps, verbose=verbose
        )
        for listener in listeners:
            if isinstance(listener, EarlyStopping):
                listener.save_dir = listener.save_dir if save_dir is None else save_dir
                if held_out is None:
                    warnings.warn(f"{op}: EarlyStopping does nothing without eval_data.", stacklevel=2)
        logs: dict[str, Any] = {}
        self.stop_training = False
        _notify(listeners, "on_train_begin", logs)
        for epoch in range(epochs):
            _notify(listeners, "on_epoch_begin", epoch, {})
            logs, _ = self._run("train", loader, listeners, left, accumulate)
            _notify(listeners, "on_epoch_end", epoch, logs)
            if held_out is not None and epoch % eval_freq == 0:
                self._evaluate(held_out, listeners)
            if left is not None:
                left -= logs.get("step", -1) + 1
            if self.stop_training or left == 0:
                break
        _notify(listeners, "on_train_end", logs)

    def evaluate(
        self,
        eval_data: Data,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Callbacks = None,
        num_iters: int | None = None,
    ) -> dict[str, Any]:
        """Each metric over the data, by name, and as "loss" the list of the last batch's losses."""
        op = "Model.evaluate"
        most = None if num_iters is None else integer(num_iters, op, "num_iters", 1)
        listeners = self._callbacks(callbacks, [ProgBarLogger(log_freq, verbose)], verbose=verbose)
        logs = self._evaluate(_loader(eval_data, op, batch_size, num_workers), listeners, most)
        if not logs:
            raise InvalidArgumentError(f"{op}: eval_data gives no batch.")
        return {name: logs[name] for name in self._metrics_name()}

    def predict(
        self,
        test_data: Data,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Callbacks = None,
    ) -> list[Any]:
        """For each output of the network, a tuple of its batches, or with `stack_outputs` one array."""
        loader = _loader(test_data, "Model.predict", batch_size, num_workers)
        listeners = self._callbacks(callbacks, [ProgBarLogger(2, verbose)], verbose=verbose, metrics=[])
        _notify(listeners, "on_predict_begin", {"steps": _length(loader)})
        logs, batches = self._run("predict", loader, listeners)
        _notify(listeners, "on_predict_end", logs)
        return [_stacked(output) if stack_outputs else output for output in zip(*batches)]

    def save(self, path: str | os.PathLike[str], training: bool = True) -> None:
        """Write `<path>.pdparams`, `.pdopt` and `.pdscaler`, or with `training=False` call `jit.save`.

        Of several ranks, the first on each machine writes.
        """
        prefix = as_path(path, "Model.save")
        if not training and not self._inputs:
            raise PreconditionNotMetError(
                "Model.save: training=False needs the Model's inputs, or an earlier batch."
            )
        if placement().local_rank != 0:
            return
        if not training:
            with self._precision() if self._amp["level"] == "O2" else nullcontext():
                lazy.module("dygrad.jit").save(self.network, prefix, self._inputs)
            return
        for suffix, part in self._parts().items():
            if part is not None:
                save(part.state_dict(), prefix + suffix)

    def _parts(self) -> dict[str, Any]:
        return {".pdparams": self.network, ".pdopt": self._optimizer, ".pdscaler": self._scaler}

    def load(
        self, path: str | os.PathLike[str], skip_mismatch: bool = False, reset_optimizer: bool = False
    ) -> None:
        """Read what `save` wrote. Call `prepare` first, for the optimizer's state to be loaded too.

        With `skip_mismatch`, a weight that is missing or has another shape gives a warning, and the optimizer
        starts afresh.
        """
        op, prefix = "Model.load", as_path(path, "Model.load")
        stem, suffix = os.path.splitext(prefix)
        prefix = stem if suffix in (*self._parts(), ".pdmodel") else prefix
        saved, own = load(prefix + ".pdparams"), self.network.state_dict()
        require_state(saved, op)
        state = {}
        for key, value in own.items():
            if key in saved and list(unwrap_saved(saved[key], op, key).shape) == value.shape:
                state[key] = saved[key]
                continue
            fault = f"{op}: the file has no {key!r} of shape {value.shape}."
            if not skip_mismatch:
                raise InvalidArgumentError(f"{fault} Nothing was loaded.")
            warnings.warn(f"{fault} It is skipped.", stacklevel=2)
            state[key], reset_optimizer = value, True
        self.network.set_state_dict(state)
        for suffix, part in list(self._parts().items())[1:]:
            if part is not None and not reset_optimizer and os.path.exists(prefix + suffix):
                part.load_state_dict(load(prefix + suffix))

    def summary(self, input_size: Any = None, dtype: DTypeLike | None = None) -> dict[str, int]:
        """`dygrad.summary` of the network, by default for the Model's inputs."""
        with self._precision():
            return summary(self.network, input_size or self._inputs or None, dtype)


def _stacked(batches: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """As in Paddle, batches of one axis become rows, if they are equally long."""
    is_ragged = batches[0].ndim == 1 and len(set(map(len, batches))) > 1
    return np.concatenate(batches) if is_ragged else np.vstack(batches)
