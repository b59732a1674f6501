"""Reading the keys of an optimizer's state dict: `<parameter>[_fp32_master_0]_<slot>_0`.

Generated names depend on how many layers a process made earlier, so one name can stand for another parameter
in the next run. Paddle's format has no key to spare, but it keeps the names of tensors. So the name of each
saved tensor ends in a tag: `@<position>/<count>/<checksum of all the parameters' names>`.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from dygrad._binding.numbers import integer
from dygrad._saved import NAME_TABLE, check_saved, unwrap_saved
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.optimizer._plan import Entry

MASTER = "master_weights"
SCHEDULER = "LR_Scheduler"

Record = dict[str, Any]  # one parameter's saved values, by slot
Match = dict[str, Entry]  # by saved name


def key_of(name: str, slot: str, has_master: bool) -> str:
    return f"{name}{'_fp32_master_0' if has_master else ''}_{slot}_0"


def saved_count(op: str, record: Record, slot: str, name: str) -> int:
    """A number of steps, which is saved as a tensor of one integer."""
    value = check_saved(record.get(slot), (1,), int64, op, f"{slot} of {name}")
    return integer(value.item(), op, f"{slot} of {name}", 0)


def tags_of(entries: list[Entry]) -> list[str]:
    checksum = zlib.crc32(ascii(sorted(entry.param.name for entry in entries)).encode())
    return [f"@{position}/{len(entries)}/{checksum:x}" for position in range(len(entries))]


def read_records(op: str, saved: Mapping[str, Any], slots: Iterable[str]) -> dict[str, Record]:
    """The saved values by parameter name. Paddle's last number grows each time a process reuses a key."""
    slots = list(slots)
    pattern = re.compile(rf"(.+?)(?:_fp32_master_\d+)?_({'|'.join(map(re.escape, slots))})_\d+")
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


def _by_name(records: dict[str, Record], entries: list[Entry], trainable: list[Entry]) -> Match | None:
    named = {entry.param.name: entry for entry in entries}
    all_here_are_saved = bool(trainable) and all(entry.param.name in records for entry in trainable)
    if len(named) == len(entries) and (records.keys() <= named.keys() or all_here_are_saved):
        return {name: named[name] for name in records if name in named}
    return None


def _by_order(records: dict[str, Record], candidates: list[Entry]) -> Match | None:
    """If the shapes leave just one way. A parameter that never had a gradient has no record."""
    ordered = list(records.values())
    earliest, latest = _first_fits(ordered, candidates), _first_fits(ordered[::-1], candidates[::-1])
    return (
        dict(zip(records, earliest)) if len(earliest) == len(ordered) and earliest == latest[::-1] else None
    )


def _by_tag(records: dict[str, Record], tags: list[str], entries: list[Entry]) -> Match | None:
    here = {tag.rpartition("/")[0]: entry for tag, entry in zip(tags_of(entries), entries)}
    found = {name: here.get(tag.rpartition("/")[0]) for name, tag in zip(records, tags)}
    fits = {name: e for name, e in found.items() if e and e.param._shape == _shape_of(records[name])}
    return fits if len(set(fits.values())) == len(records) else None


def _keeps_order(match: Match) -> bool:
    """Whether names that differ only in their numbers were made in the same order on both sides."""
    kinds: dict[tuple[str, ...], list[list[list[int]]]] = {}
    for saved, entry in match.items():
        names = [name.partition("_deepcopy_")[0] for name in (saved, entry.param.name)]
        numbers = [[int(number) for number in re.findall("[0-9]{1,18}", name)] for name in names]
        kinds.setdefault(tuple(re.sub("[0-9]+", "", name) for name in names), []).append(numbers)
    return all(a[1] <= b[1] for kind in kinds.values() for a, b in pairwise(sorted(kind)))


def _match(records: dict[str, Record], entries: list[Entry]) -> Match | None:
    trainable = [entry for entry in entries if not entry.param.stop_gradient]
    by_name = _by_name(records, entries, trainable)
    names = [getattr(next(iter(record.values())), "name", "") for record in records.values()]
    tags = [name[name.rfind("@") :] if "@" in name else "" for name in names]
    checksums = {tag.rpartition("/")[2] for tag in tags}
    has_same_names = checksums <= {tag.rpartition("/")[2] for tag in tags_of(entries)} or any(
        records.keys() == {entry.param.name for entry in group} for group in (trainable, entries)
    )
    if by_name is not None and has_same_names:
        return by_name
    by_tag = _by_tag(records, tags, entries)
    if by_tag is not None:
        return by_tag if _keeps_order(by_tag) else None
    by_order = _by_order(records, trainable) or _by_order(records, entries)
    if by_order is None or not _keeps_order(by_order):
        return by_name
    return by_order if by_name in (None, by_order) else None


def match_records(op: str, records: dict[str, Record], entries: list[Entry]) -> list[tuple[Entry, Record]]:
    """Pair parameters with saved state, unless names and order disagree and nothing tells which is right."""
    match = _match(records, entries)
    if match is not None:
        return [(entry, records[name]) for name, entry in match.items()]
    saved = {name: list(_shape_of(record) or ()) for name, record in records.items()}
    own = {entry.param.name: entry.param.shape for entry in entries}
    raise InvalidArgumentError(
        f"{op}: the state is for the parameters {saved}, and this optimizer has {own}. They match neither by "
        "name nor, in just one way, by order. Build the model under utils.unique_name.guard(), for the same "
        "names in each run. Nothing was loaded."
    )
