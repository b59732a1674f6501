"""The base class of the optimizers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from dygrad._binding.numbers import real
from dygrad._saved import check_saved, load_saved, require_state
from dygrad.eager.accumulation.node import clear_gradients, gradients
from dygrad.eager.accumulation.selected_rows import SelectedRows
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import DType, float32
from dygrad.kernels.core.errors import (
    InvalidArgumentError,
    InvalidTypeError,
    PreconditionNotMetError,
    UnimplementedError,
)
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.ops._normalization import computed_in
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.optimizer import current_master, put_rows
from dygrad.optimizer._checkpoint import (
    MASTER,
    SCHEDULER,
    Record,
    key_of,
    match_records,
    read_records,
    tags_of,
)
from dygrad.optimizer._hooks import Hooks
from dygrad.optimizer._plan import Batch, Entry, ParameterState
from dygrad.optimizer._planner import Setting
from dygrad.optimizer._skips import Skips
from dygrad.optimizer._watch import Watch, kinds_of, update_all
from dygrad.optimizer.lr import LRScheduler
from dygrad.regularizer import WeightDecayRegularizer

__all__ = ["Optimizer"]

Parameters = Iterable[Tensor] | Iterable[dict[str, Any]] | None
WeightDecay = float | Tensor | WeightDecayRegularizer | None
Clip = Callable[..., Any] | None


class Optimizer(Hooks):
    """Updates parameters from their gradients.

    `parameters` is a list of tensors, or of groups: dicts that hold "params" and any settings that differ for
    them. A group's "learning_rate" multiplies the optimizer's. `grad_clip` acts on each group by itself, and
    `weight_decay`, a regularizer or an L2 coefficient, is added to the gradient after it.
    """

    regularization = Setting("weight_decay")

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        parameters: Parameters = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip = None,
        name: str | None = None,
        **settings: object,
    ) -> None:
        self._name = name
        self._learning_rate: float | LRScheduler = (
            learning_rate if isinstance(learning_rate, LRScheduler) else self._as_rate(learning_rate)
        )
        defaults = {"weight_decay": weight_decay, "grad_clip": grad_clip, "multi_precision": False}
        super().__init__(parameters, defaults | settings)

    def _as_rate(self, value: object) -> float:
        if isinstance(value, Tensor):  # it would be read once, and later writes to it missed
            raise InvalidTypeError(
                f"{self._op}: learning_rate must be a float or an LRScheduler, not a Tensor."
            )
        return real(value, self._op, "learning_rate")

    def get_lr(self) -> float:
        """The learning rate of the next step."""
        rate = self._learning_rate
        return float(rate() if isinstance(rate, LRScheduler) else rate)

    def set_lr(self, value: float) -> None:
        """Set the learning rate. It is an error if a scheduler gives the rate."""
        if isinstance(self._learning_rate, LRScheduler):
            raise PreconditionNotMetError(
                f"{self._op}.set_lr: the learning rate comes from a scheduler. Use set_lr_scheduler()."
            )
        self._learning_rate = self._as_rate(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Take the learning rate from this scheduler from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise InvalidTypeError(
                f"{self._op}.set_lr_scheduler: scheduler must be an LRScheduler, but is {scheduler!r}."
            )
        self._learning_rate = scheduler

    def step(self) -> None:
        """Update every trainable parameter that has a gradient. If it raises, all have moved or none.

        It neither clears the gradients nor steps a scheduler.

        Examples:
            >>> w = dygrad.ones([1], requires_grad=True)
            >>> w.sum().backward()
            >>> dygrad.optimizer.SGD(0.25, [w]).step()
            >>> w.tolist(), w.grad.tolist()
            ([0.75], [1.0])
        """
        self._apply(gradients)

    def _apply(self, gradients_of: Callable[[list[Tensor]], list[Any]]) -> None:
        plan = self._plan
        if plan is None or not plan.watch.unchanged():
            plan = self._plan = self._make_plan()
        grads = gradients_of(plan.params)
        if plan.clips:
            grads = plan.clip(grads)
        rate = self._learning_rate
        if type(rate) is not float:
            rate = self.get_lr()
        kinds = kinds_of(grads)
        batches = plan.batches.get(kinds)
        if batches is None and self._is_hooked:
            self._step_by_hooks(plan, grads)
        elif self._skips is None:
            update_all(self, batches or self._make_batches(plan, kinds), grads, rate)
        else:
            self._skips.update_all(self, batches or self._make_batches(plan, kinds), grads, rate)

    def _can_skip_on(self, device: Device, method: str) -> bool:
        """Whether a step that the device skips leaves no trace, as a script's own code might."""
        is_own = all(
            getattr(getattr(self, name), "__func__", None) is getattr(Optimizer, name)
            for name in ("step", "apply_gradients", method)
        )
        params = self._current_plan().params
        return is_own and not self._is_hooked and all(param._device is device for param in params)

    def _skipping_if(self, skip: Tensor, step: Callable[[], Any]) -> Any:
        skips = self._skips = self._skips or Skips()
        skips.next = skip
        try:
            return step()
        finally:
            skips.next = None

    def _require_memory(self, batch: Batch, copied: list[Tensor]) -> None:
        """Allocate and free the update's peak memory, so that a lack of it raises before any write."""
        blocks = [empty(tensor._shape, tensor.dtype, tensor._device) for tensor in copied]
        if (param := batch.largest) is not None and not (batch.has_rows and batch.lazy):
            dtype = computed_in(param.dtype)
            blocks += [empty(param._shape, dtype, param._device) for _ in range(self._temporaries(batch))]

    def _temporaries(self, batch: Batch) -> int:
        """The most tensors of a parameter's size that the composite holds."""
        return 11

    def _update(self, batch: Batch, grads: list[Tensor], rate: float) -> None:
        """Call the kernel."""
        raise UnimplementedError(f"{self._op} does not define step(). Use SGD, Adam or another subclass.")

    def _prepare_rows(self, batch: Batch, grad: SelectedRows, rate: float) -> Callable[[], object]:
        """Compute what needs memory, and return the function that writes."""
        if not batch.lazy:  # moments and weight decay move every row
            return partial(self._update, batch, [grad.to_dense()], rate)
        grad = grad._summed(repeat_sums=True)
        (indices, values), part = grad._joined(), object.__new__(Batch)
        vars(part).update(vars(batch))
        copies: list[tuple[Tensor, Tensor]] = []

        def take_rows(tables: list[Tensor]) -> list[Tensor]:
            taken = [take(table, indices, 0) for table in tables]
            copies.extend(zip(tables, taken, strict=True))
            return taken

        part.params, part.masters = take_rows(batch.params), take_rows(batch.masters)
        part.moments = {slot: take_rows(tables) for slot, tables in batch.moments.items()}
        self._update(part, [values], rate)
        # The parameter is written last, so a change of its version means that the step is complete.
        return lambda: [put_rows(table, indices, rows) for table, rows in reversed(copies)]

    def minimize(
        self,
        loss: Tensor,
        startup_program: None = None,
        parameters: Iterable[Tensor | str] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Any], list[tuple[Tensor, Any]]]:
        """Like `step`, for `parameters` and not `no_grad_set`, which hold tensors or their names.

        It does not call `loss.backward()`. The second result lists the (parameter, gradient) pairs it used.
        """
        pairs = self._gradient_pairs("minimize", loss, startup_program, parameters, no_grad_set)
        if type(self).step is not Optimizer.step and parameters is None and not no_grad_set:
            self.step()
        else:
            self.apply_gradients(pairs)
        return [], pairs

    def backward(
        self,
        loss: Tensor,
        startup_program: None = None,
        parameters: Iterable[Tensor | str] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
        callbacks: None = None,
    ) -> list[tuple[Tensor, Any]]:
        """The (parameter, gradient) pairs that `minimize` would use. It does not call `loss.backward()`."""
        if callbacks:
            raise UnimplementedError(f"{self._op}.backward: callbacks are for static graphs.")
        return self._gradient_pairs("backward", loss, startup_program, parameters, no_grad_set)

    def apply_gradients(
        self, params_grads: Iterable[tuple[Tensor, Tensor | SelectedRows | None]]
    ) -> list[Any]:
        """Like `step`, with these (parameter, gradient) pairs in place of each parameter's `grad`."""
        op, given, own = f"{self._op}.apply_gradients", {}, self._current_plan().group_of
        for pair in params_grads:
            is_pair = isinstance(pair, (tuple, list)) and len(pair) == 2 and isinstance(pair[0], Tensor)
            if not (is_pair and isinstance(pair[1], (Tensor, SelectedRows, type(None)))):
                raise InvalidTypeError(f"{op}: params_grads must hold (parameter, gradient) pairs.")
            if pair[0] not in own:
                raise InvalidArgumentError(f"{op}: this optimizer was not given {pair[0].name}.")
            given[pair[0]] = pair[1]
        with Swapped((set_grad_mode, False)):
            self._apply(lambda planned: [given.get(param) for param in planned])
        return []

    def _apply_optimize(
        self, loss: object, startup_program: None, params_grads: Any, param_group_idx: int = 0
    ) -> list[Any]:
        """What a subclass's own `step` calls in Paddle."""
        return Optimizer.apply_gradients(self, Hooks._update_param_group(self, params_grads))

    def _gradient_pairs(
        self,
        method: str,
        loss: Tensor,
        startup_program: None,
        parameters: Iterable[Tensor | str] | None,
        no_grad_set: Iterable[Tensor | str] | None,
    ) -> list[tuple[Tensor, Any]]:
        op = f"{self._op}.{method}"
        if not isinstance(loss, Tensor):
            raise InvalidTypeError(f"{op}: loss must be a Tensor, but is {loss!r}.")
        if startup_program is not None:
            raise UnimplementedError(f"{op}: startup_program is for static graphs.")
        own = list(self._parameter_list)
        chosen = own if parameters is None else self._select(own, parameters, f"{op}: parameters")
        left_out = set(self._select(own, no_grad_set, None) if no_grad_set else ())
        params = [
            param for param in dict.fromkeys(chosen) if param not in left_out and not param.stop_gradient
        ]
        return [(p, grad) for p, grad in zip(params, gradients(params), strict=True) if grad is not None]

    def _select(
        self, own: list[Tensor], wanted: Iterable[Tensor | str], required_by: str | None
    ) -> list[Tensor]:
        known = {key: param for param in own for key in (id(param), param.name)}
        selected = []
        for item in wanted:
            param = known.get(item if isinstance(item, str) else id(item))
            if param is not None:
                selected.append(param)
            elif required_by:
                raise InvalidArgumentError(
                    f"{required_by} holds {getattr(item, 'name', item)!r}, which this optimizer was "
                    "not given."
                )
        return selected

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Reset the gradients of all parameters, as `backward` would otherwise add to them.

        Args:
            set_to_zero: True leaves zeros, so momentum and weight decay still move an unused parameter. False
                leaves None, as PyTorch's `zero_grad` does.

        Examples:
            >>> w = dygrad.ones([1], requires_grad=True)
            >>> w.sum().backward()
            >>> dygrad.optimizer.SGD(0.1, [w]).clear_grad()
            >>> w.grad.tolist()
            [0.0]
        """
        for group in self._param_groups:
            clear_gradients(group["params"], set_to_zero)

    clear_gradients = clear_grad

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Release the gradients, or with False set them to zero."""
        self.clear_grad(not set_to_none)

    def _all_entries(self) -> list[Entry]:
        return [entry for _, entries in self._entries(Watch()) for entry in entries]

    def _import(self, entry: Entry, record: Record, state: ParameterState) -> None:
        """Read whatever `_export` adds to the moments."""

    def state_dict(self) -> dict[str, Any]:
        """The moments, master weights and scheduler state. The moments are not copies."""
        self._settle()
        saved: dict[str, Any] = {}
        masters: dict[str, Tensor] = {}
        names, entries = set(), self._all_entries()
        for entry, tag in zip(entries, tags_of(entries)):
            param, values, master = entry.param, self._added_to(entry.param), None
            if param in self._states and (entry.slots or entry.has_master):
                state = self._state_for(entry)
                values, master = self._export(entry, state) | values, state.master
            elif not values:
                continue
            if param.name in names:
                raise PreconditionNotMetError(
                    f"{self._op}.state_dict: two parameters are named {param.name}, so one's state would "
                    "hide the other's. Set the `name` of one."
                )
            names.add(param.name)
            for slot, value in values.items():
                key = key_of(param.name, slot, master is not None)
                saved[key], value.name = value, key + tag
            if master is not None:
                masters[param.name] = current_master(param.detach(), master)
                masters[param.name].name = f"{param.name}_fp32_master_0{tag}"
        if masters:
            saved[MASTER] = masters
        if isinstance(self._learning_rate, LRScheduler):
            saved[SCHEDULER] = self._learning_rate.state_dict()
        return saved

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replace the state with a copy of a saved one. If any of it does not fit, nothing changes.

        Parameters are matched by name, or by order if the names differ. An ambiguous match is an error.
        """
        op = f"{self._op}.set_state_dict"
        require_state(state_dict, op)
        before = dict(vars(self))
        try:
            if self._is_hooked or any(self._added.values()):
                self._start_accumulators()
            self._load_records(op, state_dict)
        except BaseException:
            self.__dict__ = before
            raise

    def _load_records(self, op: str, state_dict: Mapping[str, Any]) -> None:
        records = read_records(op, state_dict, dict.fromkeys((*self._saved_slots, *self._added)))
        pairs = match_records(op, records, self._all_entries())
        states = {entry.param: self._restore(op, entry, record) for entry, record in pairs}
        if isinstance(self._learning_rate, LRScheduler):
            if SCHEDULER not in state_dict:
                raise InvalidArgumentError(
                    f"{op}: the learning rate comes from a scheduler, but the state has no {SCHEDULER!r}. "
                    "Nothing was loaded."
                )
            self._learning_rate.set_state_dict(state_dict[SCHEDULER])
        # What is left in `_states` is the master weights that `_create_accumulators` has made.
        self._states, self._plan = (self._states if self._added_masters else {}) | states, None

    load_state_dict = set_dict = set_state_dict

    def _restore(self, op: str, entry: Entry, record: Record) -> ParameterState:
        param, state = entry.param, ParameterState()

        def load(slot: str, dtype: DType) -> Tensor:
            if slot not in record:
                raise InvalidArgumentError(f"{op}: {param.name} has no saved {slot}. Nothing was loaded.")
            shape = self._moment_shape(param, slot)
            value = check_saved(record[slot], shape, dtype, op, f"{slot} of {param.name}")
            return load_saved(value, dtype, param._device, copy=True)

        state.moments = {slot: load(slot, self._moment_dtype(param)) for slot in entry.slots}
        if entry.has_master and MASTER in record:
            state.master = load(MASTER, float32)
        if param.name in self._added_masters:
            if state.master is not None:
                self._added_masters[param.name].set_value(state.master)
            state.master = self._added_masters[param.name]
        self._load_accumulators(op, param, record)
        self._import(entry, record, state)
        return state
