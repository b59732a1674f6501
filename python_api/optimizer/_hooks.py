"""Paddle's private methods, which projects override and call to write their own optimizers.

A class that overrides `_append_optimize_op` takes its steps here, one parameter at a time. Others never do.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

from dygrad._paddle.block import Block
from dygrad._saved import check_saved, load_saved
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import DType, DTypeLike, as_dtype, float32
from dygrad.kernels.core.errors import InvalidArgumentError, NotFoundError
from dygrad.kernels.core.modes import swap_autocast
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._normalization import computed_in
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.math import sign
from dygrad.optimizer._checkpoint import Record
from dygrad.optimizer._plan import Batch, Entry, ParameterState, Plan
from dygrad.optimizer._planner import GroupSettings, Planner
from dygrad.optimizer._watch import Watch, update_all

_MASTER_SUFFIX = "_fp32_master_0"


def _regularized(entry: Entry, grad: Any) -> Any:
    if not (isinstance(grad, Tensor) or (entry.lazy and not entry.l1 and not entry.l2)):
        grad = grad.to_dense()
    if entry.l2:
        grad = grad + entry.param * entry.l2
    return grad + sign(entry.param) * entry.l1 if entry.l1 else grad


class Hooks(Planner):
    """Where parameters come in groups, a hook gets a dict of the group's settings and of "params"."""

    def get_lr(self) -> float:
        """The learning rate of the next step."""
        raise NotImplementedError

    def _create_accumulators(self, block: Block, parameters: Any) -> None:
        """Called before each step, with the parameters that have gradients.

        Scripts also call it on a built-in optimizer, for a complete `state_dict` before the first step.
        """
        for param in () if self._is_hooked else Hooks._update_param_group(self, parameters):
            self._state_for(self._entry_for(param))

    def _append_optimize_op(self, block: Block, param_and_grad: Any) -> None:
        """Update one parameter. The gradient is already clipped and regularized."""
        param, grad = Hooks._update_param_group(self, param_and_grad)
        entry = self._entry_for(param)
        entry.l1 = entry.l2 = 0.0
        state = self._state_for(entry)
        batch = Batch([entry], [state], [0], not isinstance(grad, Tensor), self._kernel)
        update_all(self, [batch], [grad], self.get_lr())
        for slot in self._saved_slots:  # these are copies of the step count, which has now moved
            self._added.get(slot, {}).pop(self._holder_of(param), None)

    def _finish_update(self, block: Block, parameters_and_grads: Any) -> None:
        """Called after each step."""

    def _update_param_group(self, parameters: Any) -> Any:
        return parameters["params"] if isinstance(parameters, dict) else parameters

    @property
    def _is_hooked(self) -> bool:
        return type(self)._append_optimize_op is not Hooks._append_optimize_op

    def _step_by_hooks(self, plan: Plan, grads: list[Any]) -> None:
        present = [(entry, grad) for entry, grad in zip(plan.entries, grads) if grad is not None]
        block, defaults = Block(), self._defaults
        with Swapped((set_grad_mode, False), (swap_autocast, None)):
            for _, run in groupby(present, lambda item: id(plan.group_of[item[0].param])):
                pairs = [(entry.param, _regularized(entry, grad)) for entry, grad in run]
                group = plan.group_of[pairs[0][0]]
                if len(group) > 1:  # so that `self._beta1` and the like read the group's
                    self._defaults = defaults | {key: group[key] for key in group.keys() & defaults}
                try:
                    self._create_accumulators(block, self._in_group(group, [param for param, _ in pairs]))
                    for pair in pairs:
                        self._append_optimize_op(block, self._in_group(group, pair))
                    self._finish_update(block, self._in_group(group, pairs))
                finally:
                    self._defaults = defaults

    def _in_group(self, group: dict[str, Any], items: object) -> Any:
        return items if len(group) == len(self._param_groups) == 1 else group | {"params": items}

    def _settings_of(self, param: Tensor) -> GroupSettings:
        group = (self._plan or self._current_plan()).group_of.get(param, {})
        return GroupSettings(self._op, Watch(), group, self._defaults)

    def _entry_for(self, param: Tensor) -> Entry:
        """With the settings of this moment: a hook may have changed the parameter's `optimize_attr`."""
        settings = self._settings_of(param)
        (entry,) = self._entries_of([param], settings)
        self._configure(entry, settings)
        return entry

    def _entries_of(self, params: list[Tensor], settings: GroupSettings) -> list[Entry]:
        entries = super()._entries_of(params, settings)
        if added := vars(self).get("_added"):
            for entry in entries:  # an accumulator takes the place of the moment of its name
                entry.slots = tuple(slot for slot in entry.slots if not added.get(slot))
        return entries

    def _global_learning_rate(self, program: None = None) -> Tensor:
        return full((), self.get_lr(), float32, as_device(None))

    def _create_param_lr(self, param_and_grad: Sequence[Any]) -> Tensor:
        param = param_and_grad[0]
        rate = self.get_lr() * self._rate_scale(param, self._settings_of(param))
        return full((), rate, computed_in(param.dtype), param._device)

    @cached_property
    def _added(self) -> defaultdict[str, dict[str, Tensor]]:
        """Accumulators by their name, then by that of the parameter or its master weight."""
        return defaultdict(dict)

    @cached_property
    def _added_masters(self) -> dict[str, Tensor]:
        return {}

    @cached_property
    def _already_create_accumulator(self) -> set[str]:
        return set()

    @cached_property
    def _auxiliary_vars(self) -> dict[str, object]:
        return {}

    def _get_auxiliary_var(self, key: str) -> object:
        return self._auxiliary_vars.get(key)

    def _set_auxiliary_var(self, key: str, val: object) -> None:
        self._auxiliary_vars[key] = val

    @property
    def _accumulators(self) -> defaultdict[str, dict[str, Tensor]]:
        if self._is_hooked:
            return self._added
        found = defaultdict(dict, {slot: dict(values) for slot, values in self._added.items()})
        for param, state in self._states.items():
            for slot, value in self._export(self._entry_for(param), state).items():
                found[slot][self._holder_of(param)] = value
        return found

    @property
    def _master_weights(self) -> dict[str, Tensor]:
        if self._is_hooked:
            return self._added_masters
        return {param.name: state.master for param, state in self._states.items() if state.master is not None}

    @_master_weights.setter
    def _master_weights(self, masters: dict[str, Tensor]) -> None:
        self._added_masters = masters

    def _is_dtype_fp16_or_bf16(self, dtype: DType) -> bool:
        return bool(dtype.is_floating_point and dtype.itemsize == 2)

    def _holder_of(self, param: Tensor) -> str:
        """The name under which the parameter's accumulators are kept."""
        return param.name + _MASTER_SUFFIX if param.name in self._added_masters else param.name

    def _create_master_weight(self, param: Tensor) -> Tensor:
        if param.name not in self._added_masters:
            state = self._states.setdefault(param, ParameterState())
            if state.master is None:
                state.master = load_saved(param, float32, param._device, copy=True)
            self._added_masters[param.name] = state.master
            state.master.name = param.name + _MASTER_SUFFIX
        return self._added_masters[param.name]

    def _add_accumulator(
        self,
        name: str,
        param: Tensor,
        dtype: DTypeLike | None = None,
        fill_value: float = 0.0,
        shape: Sequence[int] | None = None,
        type: object = None,
        device: object = None,
    ) -> Tensor:
        """State that `state_dict` saves, like the parameter by default. It is on the parameter's device."""
        values = self._added[name]
        if param.name not in values:
            sizes = param._shape if shape is None else tuple(shape)
            values[param.name] = full(sizes, fill_value, as_dtype(dtype or param.dtype), param._device)
        return values[param.name]

    def _get_accumulator(self, name: str, param: Tensor) -> Tensor:
        values = self._added[name]
        for holder in (param.name, self._holder_of(param)):
            if holder in values:
                return values[holder]
        if name in self._saved_slots:
            entry = self._entry_for(param)
            state = self._state_for(entry)
            if (value := self._export(entry, state).get(name)) is not None:
                if self._is_hooked and name not in state.moments:  # the hook may advance it by itself
                    values[self._holder_of(param)] = value
                return value
        raise NotFoundError(f"{self._op}: parameter {param.name} has no accumulator {name!r}.")

    _get_accumulator_master = _get_accumulator

    def _added_to(self, param: Tensor) -> dict[str, Tensor]:
        holders = param.name, self._holder_of(param)
        return {slot: own[name] for slot, own in self._added.items() for name in holders if name in own}

    def __deepcopy__(self, memo: dict[int, Any]) -> Planner:
        twin: Any = super().__deepcopy__(memo)
        pairs = list(zip(self._parameter_list, twin._parameter_list))  # a copied parameter is renamed
        names = {old.name + end: new.name + end for old, new in pairs for end in ("", _MASTER_SUFFIX)}
        for values in (*twin._added.values(), twin._added_masters):
            renamed = {names.get(name, name): value for name, value in values.items()}
            values.clear()
            values.update(renamed)
        twin._already_create_accumulator = {names.get(name) for name in twin._already_create_accumulator}
        return twin

    def _start_accumulators(self) -> None:
        """Create all of them anew, which also tells their names and shapes."""
        self._added, self._added_masters, self._already_create_accumulator = defaultdict(dict), {}, set()
        self._states = {}
        with Swapped((set_grad_mode, False)):
            for group in self._param_groups:
                trainable = [param for param in group["params"] if not param.stop_gradient]
                self._create_accumulators(Block(), self._in_group(group, trainable))

    def _load_accumulators(self, op: str, param: Tensor, record: Record) -> None:
        for slot, value in self._added_to(param).items():
            if slot not in record:
                raise InvalidArgumentError(f"{op}: {param.name} has no saved {slot}. Nothing was loaded.")
            saved = check_saved(record[slot], value._shape, value.dtype, op, f"{slot} of {param.name}")
            value.set_value(load_saved(saved, value.dtype, value._device))
        for slot in record:  # a hook may have advanced these by itself
            if self._is_hooked and slot.endswith("_pow_acc") and slot in self._saved_slots:
                power = load_saved(record[slot], None, param._device, copy=True)
                self._added[slot].setdefault(self._holder_of(param), power)
