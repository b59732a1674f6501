"""Reading the keys of an optimizer's state dict: `<parameter>[_fp32_master_0]_<slot>_0`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from dygrad._saved import NAME_TABLE, unwrap_saved
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.optimizer._plan import Entry

MASTER = "master_weights"
SCHEDULER = "LR_Scheduler"

Record = dict[str, Any]  # one parameter's saved values, by slot


def key_of(name: str, slot: str, has_master: bool) -> str:
    return f"{name}{'_fp32_master_0' if has_master else ''}_{slot}_0"


def read_records(op: str, saved: Mapping[str, Any], slots: Iterable[str]) -> dict[str, Record]:
    """The saved values by parameter name. Paddle's last number grows each time a process reuses a key."""
    slots = list(slots)
    pattern = re.compile(rf"(.+?)(?:_fp32_master_\d+)?_({'|'.join(slots)})_\d+")
    records: dict[str, Record] = {}
    for key, value in saved.items():
        if key in (MASTER, SCHEDULER, NAME_TABLE):
            continue
        match = pattern.fullmatch(key) if slots and isinstance(key, str) else None
        if match is None:
            raise InvalidArgumentError(
                f"{op}: {key!r} is no state of this optimizer, which keeps {slots or 'no moments'}. "
                "Nothing was loaded."
            )
        records.setdefault(match[1], {})[match[2]] = unwrap_saved(value, op, key)
    masters = saved.get(MASTER, {})
    if not isinstance(masters, Mapping):
        raise InvalidTypeError(f"{op}: {MASTER!r} must be a dict, but is a {type(masters).__name__}.")
    for name, value in masters.items():
        records.setdefault(name, {})[MASTER] = unwrap_saved(value, op, name)
    return records


def _shape_of(record: Record) -> tuple[int, ...] | None:
    return next((tuple(v.shape) for slot, v in record.items() if not slot.endswith("_pow_acc")), None)


def _first_fits(records: list[Record], entries: list[Entry]) -> list[Entry]:
    """For each record, the next entry of its shape. Shorter than `records` if the entries run out."""
    remaining = iter(entries)
    fits = (next((e for e in remaining if e.param._shape == _shape_of(r)), None) for r in records)
    return [entry for entry in fits if entry is not None]


def match_records(op: str, records: dict[str, Record], entries: list[Entry]) -> list[tuple[Entry, Record]]:
    """Pair parameters with saved state: by name, or else by order, where the shapes leave only one way."""
    by_name = {entry.param.name: entry for entry in entries}
    trainable = [entry for entry in entries if not entry.param.stop_gradient]
    all_saved_are_here = all(name in by_name for name in records)
    all_here_are_saved = bool(trainable) and all(entry.param.name in records for entry in trainable)
    if len(by_name) == len(entries) and (all_saved_are_here or all_here_are_saved):
        return [(by_name[name], record) for name, record in records.items() if name in by_name]
    ordered = list(records.values())
    # A parameter that never had a gradient has no record.
    for candidates in (trainable, entries):
        earliest, latest = _first_fits(ordered, candidates), _first_fits(ordered[::-1], candidates[::-1])
        if len(earliest) == len(ordered) and earliest == latest[::-1]:
            return list(zip(earliest, ordered, strict=True))
    saved = {name: list(_shape_of(record) or ()) for name, record in records.items()}
    own = {entry.param.name: entry.param.shape for entry in entries}
    raise InvalidArgumentError(
        f"{op}: the state is for the parameters {saved}, and this optimizer has {own}. They match neither by "
        "name nor, in just one way, by order. Nothing was loaded."
    )
