"""The part of Optimizer that holds parameters, settings and state, and turns them into a plan."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.numbers import real
from dygrad._saved import load_saved
from dygrad.kernels.core.dtype import DType, float32
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops.copy import full
from dygrad.optimizer._plan import Batch, Entry, ParameterState, Plan, separate_overlaps
from dygrad.optimizer._skips import Skips
from dygrad.optimizer._watch import ABSENT, ROWS, Watch
from dygrad.regularizer import L1Decay, L2Decay

# Bounds the cache for a model in which other parameters have gradients at each step.
_MAX_PATTERNS = 16


class Setting:
    """An optimizer's attribute that scripts read and set. It lives in the dict that the plan watches."""

    def __init__(self, key: str) -> None:
        self.key = key

    def __get__(self, optimizer: Planner | None, owner: type) -> Any:
        return self if optimizer is None else optimizer._defaults[self.key]

    def __set__(self, optimizer: Planner, value: object) -> None:
        vars(optimizer).setdefault("_defaults", {})[self.key] = value


class GroupSettings:
    """Reads a parameter group's settings through a Watch, with the optimizer's as the fallback."""

    def __init__(self, op: str, watch: Watch, group: dict[str, Any], defaults: dict[str, Any]) -> None:
        self.op, self.watch, self.group, self.defaults = op, watch, group, defaults
        self._read: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        if key not in self._read:
            value = self.watch.item(self.group, key)
            if value is None and key not in self.group:
                value = self.watch.item(self.defaults, key)
            if isinstance(value, Tensor) and value._numel == 1:  # the script may write to it later
                value = self.watch.call(float, value)
            self._read[key] = value
        return self._read[key]

    def number(self, key: str, *bounds: float) -> float:
        return real(self.get(key), self.op, key, *bounds)

    def penalties(self, regularizer: object) -> tuple[float, float]:
        """The L1 and L2 coefficients that a `weight_decay` stands for."""
        if regularizer is None:
            return 0.0, 0.0
        if isinstance(regularizer, (L1Decay, L2Decay)):
            coefficient = self.watch.item(vars(regularizer), "_coeff")
            return (coefficient, 0.0) if isinstance(regularizer, L1Decay) else (0.0, coefficient)
        return 0.0, real(regularizer, self.op, "weight_decay", 0.0)


class _OnOriginals:
    """A copied optimizer's callback, which is given the original parameters and names, not the copies."""

    def __init__(self, function: Callable[[Any], object], originals: dict[Any, Any]) -> None:
        if isinstance(function, _OnOriginals):
            earlier, function = function.originals, function.function
            originals = {new: earlier.get(old, old) for new, old in originals.items()}
        self.function: Callable[[Any], object] = function
        self.originals: dict[Any, Any] = originals

    def __call__(self, item: object) -> object:
        return self.function(self.originals.get(item, item))


LIVE: weakref.WeakValueDictionary[int, Planner] = weakref.WeakValueDictionary()  # for GradScaler


@api
class Planner:
    _kernel: Op | None = None  # the op that `_update` calls
    _saved_slots: tuple[str, ...] = ()  # all that a checkpoint may hold for a parameter
    _skips: Skips | None = None
    _grad_clip = Setting("grad_clip")
    _multi_precision = Setting("multi_precision")

    def __init__(self, parameters: object, defaults: dict[str, Any]) -> None:
        self._defaults: dict[str, Any] = defaults | vars(self).get("_defaults", {})
        self._param_groups: list[dict[str, Any]] = []
        self._states: dict[Tensor, ParameterState] = {}
        self._plan: Plan | None = None
        if parameters is None:
            raise InvalidArgumentError(f"{self._op}: parameters must be given, such as model.parameters().")
        items = self._as_list(parameters)
        are_groups = items and all(isinstance(item, dict) for item in items)
        for group in items if are_groups else [{"params": items}]:
            self._add_param_group(group)
        self._make_plan()  # so that a bad setting is reported here, not at the first step
        LIVE[id(self)] = self

    @property
    def _op(self) -> str:
        return type(self).__name__

    @property
    def _parameter_list(self) -> Sequence[Tensor]:
        """Every parameter. Scripts may append to the list of a lone group; several give a tuple."""
        lists: list[list[Tensor]] = [group["params"] for group in self._param_groups]
        return lists[0] if len(lists) == 1 else tuple(param for params in lists for param in params)

    def _as_list(self, parameters: object) -> list[Any]:
        if isinstance(parameters, (Tensor, Mapping, set, str)) or not isinstance(parameters, Iterable):
            raise InvalidTypeError(
                f"{self._op}: parameters must be a list of tensors or of groups, in a fixed order, "
                f"but is a {type(parameters).__name__}."
            )
        return list(parameters)

    def _add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add a dict of "params" and the settings that differ for them."""
        if "params" not in param_group:
            raise InvalidArgumentError(f"{self._op}: a parameter group must have the key 'params'.")
        if "lr" in param_group:
            raise InvalidArgumentError(
                f"{self._op}: a parameter group has no setting 'lr'. Its 'learning_rate' multiplies the "
                "optimizer's."
            )
        params = param_group["params"]
        params = [params] if isinstance(params, Tensor) else self._as_list(params)
        for param in params:
            if not isinstance(param, Tensor):
                raise InvalidTypeError(
                    f"{self._op}: parameters must all be tensors or all be groups, "
                    f"but one is a {type(param).__name__}."
                )
        if "_grouped" not in vars(self) or not self._grouped.isdisjoint(map(id, params)):
            self._grouped: set[int] = set(map(id, self._parameter_list))  # a script may have taken one out
        for param in params:
            if id(param) in self._grouped:
                raise InvalidArgumentError(f"{self._op}: parameter {param.name} is in more than one group.")
        self._grouped.update(map(id, params))
        self._param_groups.append({**param_group, "params": params})

    add_param_group = _add_param_group

    def _slots(self, settings: GroupSettings) -> tuple[str, ...]:
        """The names of the moments, as a checkpoint spells them."""
        return self._saved_slots

    def _options(self, settings: GroupSettings) -> tuple[Any, ...]:
        """The settings that a whole kernel call shares, such as Adam's betas."""
        return ()

    def _moment_dtype(self, param: Tensor) -> DType:
        return float32 if param.dtype.itemsize == 2 else param.dtype

    def _moment_shape(self, param: Tensor, slot: str) -> tuple[int, ...]:
        return param._shape

    def _initial_moment(self, entry: Entry, slot: str) -> float:
        return 0.0

    def _configure(self, entry: Entry, settings: GroupSettings) -> None:
        """A group's own setting comes before a ParamAttr's, and that before the optimizer's."""
        entry.rate_scale = self._rate_scale(entry.param, settings)
        regularizer = settings.watch.item(vars(entry.param), "regularizer")
        weight_decay = settings.get("weight_decay")
        if regularizer is None or "weight_decay" in settings.group:
            regularizer = weight_decay
        entry.l1, entry.l2 = settings.penalties(regularizer)

    def _rate_scale(self, param: Tensor, settings: GroupSettings) -> float:
        scale = settings.get("learning_rate")
        if scale is None:
            attributes = settings.watch.item(vars(param), "optimize_attr")
            scale = 1.0 if attributes is None else settings.watch.item(attributes, "learning_rate", 1.0)
        return real(scale, self._op, "the learning_rate of a group or a parameter")

    def _entries(self, watch: Watch) -> Iterable[tuple[GroupSettings, list[Entry]]]:
        """Each group's settings and entries, with frozen parameters too."""
        seen: set[Tensor] = set()
        for group in watch.elements(self._param_groups):
            settings = GroupSettings(self._op, watch, group, self._defaults)
            params = watch.elements(watch.item(group, "params"))
            fresh = [param for param in dict.fromkeys(params) if param not in seen]
            seen.update(fresh)
            yield settings, self._entries_of(fresh, settings)

    def _entries_of(self, params: list[Tensor], settings: GroupSettings) -> list[Entry]:
        options, slots = self._options(settings), self._slots(settings)
        has_masters = bool(settings.get("multi_precision"))
        return [Entry(param, options, slots, has_masters and param.dtype.itemsize == 2) for param in params]

    def _make_plan(self) -> Plan:
        plan = Plan()
        for settings, entries in self._entries(plan.watch):
            start = len(plan.entries)
            for entry in entries:
                trainable = not entry.param.stop_gradient
                plan.watch.tensor(entry.param)
                if trainable:
                    self._configure(entry, settings)
                    plan.entries.append(entry)
                    plan.params.append(entry.param)
                plan.group_of[entry.param] = settings.group
            clip = settings.get("grad_clip")
            if clip is not None:
                if not callable(clip) or isinstance(clip, type):
                    raise InvalidTypeError(
                        f"{self._op}: grad_clip must be an object such as nn.ClipGradByGlobalNorm(1.0), "
                        f"but is {clip!r}."
                    )
                plan.clips.append((clip, range(start, len(plan.entries))))
        return plan

    def _current_plan(self) -> Plan:
        plan = self._plan
        if plan is None or not plan.watch.unchanged():
            plan = self._plan = self._make_plan()
        return plan

    def _make_batches(self, plan: Plan, kinds: bytes) -> list[Batch]:
        """The kernel calls for gradients of these kinds."""
        alike: dict[tuple[Any, ...], list[int]] = {}
        for position, (entry, kind) in enumerate(zip(plan.entries, kinds, strict=True)):
            if kind != ABSENT:
                param, alone = entry.param, position if kind == ROWS else None
                key = (param.dtype, param._device, entry.options, entry.slots, entry.has_master, alone)
                alike.setdefault(key, []).append(position)
        batches = []
        for positions in alike.values():
            for part in separate_overlaps(plan.params, positions):
                entries = [plan.entries[position] for position in part]
                states = [self._state_for(entry) for entry in entries]
                batches.append(Batch(entries, states, part, kinds[part[0]] == ROWS, self._kernel))
        if len(plan.batches) >= _MAX_PATTERNS:
            plan.batches.clear()
        plan.batches[kinds] = batches
        return batches

    def _state_for(self, entry: Entry) -> ParameterState:
        """The parameter's state, created or converted to suit its present dtype and device."""
        if entry.state is not None:
            return entry.state
        param = entry.param
        if not param.dtype.is_floating_point:
            raise InvalidTypeError(
                f"{self._op}: parameter {param.name} must be floating-point, but is {param.dtype.name}."
            )
        # Threads that take their first step together must all end up with the same tensors.
        state = self._states.setdefault(param, ParameterState())
        dtype, device = self._moment_dtype(param), param._device
        for slot, moment in state.moments.items():
            if moment._shape != self._moment_shape(param, slot):
                raise PreconditionNotMetError(
                    f"{self._op}: parameter {param.name} has changed its shape from {moment.shape} to "
                    f"{param.shape} since the last step. Create a new optimizer."
                )
        for slot in entry.slots:
            if slot not in state.moments:
                shape, initial = self._moment_shape(param, slot), self._initial_moment(entry, slot)
                state.moments.setdefault(slot, full(shape, initial, dtype, device))
        state.moments = {slot: load_saved(state.moments[slot], dtype, device) for slot in entry.slots}
        master = state.master
        if not entry.has_master:
            state.master = None
        else:
            fitted = load_saved(
                param if master is None or master._shape != param._shape else master, float32, device
            )
            state.master = fitted if state.master is master else state.master
        entry.state = state
        return state

    def _export(self, entry: Entry, state: ParameterState) -> dict[str, Tensor]:
        """The parameter's state by slot, as a checkpoint holds it."""
        return state.moments

    def _settle(self) -> None:
        """Before the step counts are read."""
        if self._skips is not None:
            self._skips.settle()

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        return {key: value for key, value in vars(self).items() if key not in ("_grouped", "_skips")} | {
            "_plan": None
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        LIVE[id(self)] = self

    def __deepcopy__(self, memo: dict[int, Any]) -> Planner:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        params = dict(zip(twin._parameter_list, self._parameter_list, strict=True))
        names = {new.name: old.name for new, old in params.items()}  # a copied parameter is renamed
        callbacks: dict[str, dict[Any, Any]] = {
            "apply_decay_param_fun": names,
            "lr_ratio": params,
            "exclude_from_weight_decay_fn": params,
        }
        wrapped: dict[int, _OnOriginals] = {}
        for own, copied in zip((self._defaults, *self._param_groups), (twin._defaults, *twin._param_groups)):
            for key, originals in callbacks.items():
                if (function := own.get(key)) is not None:
                    if id(function) not in wrapped:
                        wrapped[id(function)] = _OnOriginals(function, originals)
                    copied[key] = wrapped[id(function)]
        return twin
