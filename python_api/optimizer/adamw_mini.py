"""AdamW with one second moment for each block of a parameter."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from dygrad._binding.numbers import integer
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.optimizer_adaptive import adam_mini
from dygrad.optimizer._checkpoint import MASTER
from dygrad.optimizer._plan import Batch, Entry
from dygrad.optimizer._planner import GroupSettings
from dygrad.optimizer._watch import next_steps
from dygrad.optimizer.adamw import AdamW
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip

__all__ = ["AdamWMini"]

_ATTENTION = {
    **dict.fromkeys(["q", "wq", "query"], "query"),
    **dict.fromkeys(["k", "wk", "key"], "key"),
    **dict.fromkeys(["v", "wv", "value"], "value"),
}
_NEEDS_NAMES = (
    "AdamWMini: a parameter's name decides how it is cut into blocks, so it needs (name, parameter) pairs. "
    "Pass named_parameters=model.named_parameters()"
)


def _role(name: str, param: Tensor) -> str:
    """What a parameter is, by its own name and its layer's: as in `q_proj.weight`."""
    *path, last = name.lower().split(".")
    if "bias" in last or re.search(r"\.b_\d+$", param.name):
        return "bias"
    if param.ndim != 2:
        return "other"
    own = "_".join([*path[-1:], last]) if last == "weight" else last
    words = re.split(r"[_\d]+", own)
    projections = {_ATTENTION[word] for word in words if word in _ATTENTION}
    if projections in ({"query"}, {"key"}):
        return projections.pop()
    # A generated name tells which layer made the weight. Recurrent layers store theirs as [out, in].
    if re.search(r"(^|/)linear_\d+\.w_", param.name):
        return "columns"
    is_table = "embedding" in param.name or any(word.startswith(("emb", "wte", "wpe")) for word in words)
    return "rows" if is_table or re.match(r"weight_[ih]h", last) else "columns"


class AdamWMini(AdamW):
    """Adam-mini (Zhang et al., 2024): AdamW with about half of its state.

    A second moment serves a whole block: each head of a query or key projection, each token of an embedding,
    each output neuron of another matrix, and otherwise the whole tensor. Biases get plain AdamW.

    Names tell these apart, so `named_parameters` holds (name, parameter) pairs, or groups of them. A layer is
    a query projection if its name has the word `q`, `wq` or `query`, and likewise for keys. These need
    `n_heads`. Keys have `n_kv_heads`, by default as many as fit heads of the queries' size. `dim`, the
    model's width, is checked if it is given. The other arguments are AdamW's.
    """

    _kernel = adam_mini

    def __init__(
        self,
        named_parameters: Iterable[Any] | None = None,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        weight_decay: float | Tensor = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        dim: int | None = None,
        n_heads: int | None = None,
        n_kv_heads: int | None = None,
        name: str | None = None,
        *,
        parameters: None = None,
    ) -> None:
        if parameters is not None or not isinstance(named_parameters, Iterable):
            raise InvalidArgumentError(f"{_NEEDS_NAMES}.")
        self._dim, self._n_heads, self._n_kv_heads = (
            None if value is None else integer(value, "AdamWMini", arg, 1)
            for arg, value in (("dim", dim), ("n_heads", n_heads), ("n_kv_heads", n_kv_heads))
        )
        self._roles: dict[Tensor, tuple[str, str]] = {}  # each with the parameter's name
        super().__init__(
            learning_rate,
            beta1,
            beta2,
            epsilon,
            self._pairs(named_parameters),
            weight_decay,
            use_lowprecision_moment,
            lr_ratio,
            apply_decay_param_fun,
            grad_clip,
            lazy_mode,
            multi_precision,
            amsgrad,
            name,
        )

    def _pairs(self, named: object) -> list[Any]:
        return list(named.items()) if isinstance(named, Mapping) else self._as_list(named)

    def _add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add a dict of "params", as (name, parameter) pairs, and the settings that differ for them."""
        if "params" in param_group:
            pairs = self._pairs(param_group["params"])
            for pair in pairs:
                match pair:
                    case (str() as name, Tensor() as param):
                        self._roles.setdefault(param, (_role(name, param), name))
                    case _:
                        raise InvalidTypeError(f"{_NEEDS_NAMES}, but one item is a {type(pair).__name__}.")
            param_group = {**param_group, "params": [param for _, param in pairs]}
        super()._add_param_group(param_group)

    add_param_group = _add_param_group

    def _heads(self, param: Tensor, role: str, name: str) -> int:
        if self._n_heads is None:
            raise InvalidArgumentError(
                f"AdamWMini: {name} is a {role} projection, which has a second moment for each head. "
                "Pass n_heads."
            )
        width, columns = param._shape
        if role == "query" and self._dim not in (None, width):
            raise InvalidArgumentError(f"AdamWMini: dim is {self._dim}, but {name} is {param.shape}.")
        heads: float = self._n_heads
        if role == "key":
            queries = (other._shape[1] for other, (its, _) in self._roles.items() if its == "query")
            heads = self._n_kv_heads or heads * columns / (next(queries, self._dim or width) or 1)
        if not heads or heads % 1 or columns % heads:
            raise InvalidArgumentError(
                f"AdamWMini: {name} is {param.shape}, as [in, out], and its outputs do not make {heads:g} "
                "heads. Check n_heads and n_kv_heads."
            )
        return int(heads)

    def _blocks(self, param: Tensor) -> tuple[int, ...]:
        if param not in self._roles:
            raise InvalidArgumentError(f"{_NEEDS_NAMES}, or use add_param_group.")
        role, name = self._roles[param]
        if role == "bias":
            return param._shape
        if role == "other":
            return (1,) * param.ndim
        rows, columns = param._shape
        if role == "rows":
            return rows, 1
        return 1, columns if role == "columns" else self._heads(param, role, name)

    def _moment_shape(self, param: Tensor, slot: str) -> tuple[int, ...]:
        return param._shape if slot in ("moment1", MASTER) else self._blocks(param)

    def _configure(self, entry: Entry, settings: GroupSettings) -> None:
        super()._configure(entry, settings)
        blocks, shape = self._blocks(entry.param), entry.param._shape
        entry.options += (blocks == shape,)
        entry.lazy = entry.lazy and blocks[:1] == shape[:1]  # else a second moment spans all rows

    def _temporaries(self, batch: Batch) -> int:
        if batch.options[-1]:
            return super()._temporaries(batch)
        return 7 if batch.params[0].dtype.itemsize == 2 else 4 if batch.l1 or batch.l2 else 1

    def _update(self, batch: Batch, grads: list[Tensor], rate: float) -> None:
        *options, is_plain = batch.options
        if is_plain:
            super()._update(batch, grads, rate)
            return
        moments = [batch.moments.get(slot, ()) for slot in ("moment1", "moment2", "moment2_max")]
        batch.call(adam_mini, grads, rate, *moments, next_steps(batch.steps), batch.decays, *options)
