"""`python -m dygrad check-device NAME`: what a device lacks, and where it differs from the CPU."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dygrad.device._memory import synchronize
from dygrad.device._models import MODELS, losses
from dygrad.device._replay import LAYOUTS, Arguments, Mismatch, compare, describe, require_close
from dygrad.device._samples import Sample, bad_indices, samples
from dygrad.kernels.core import flags
from dygrad.kernels.core.device import Device, as_device
from dygrad.kernels.core.dtype import (
    ALL,
    REALS,
    DType,
    bfloat16,
    bool_,
    float16,
    float32,
    float64,
    int32,
    int64,
)
from dygrad.kernels.core.errors import DygradError
from dygrad.kernels.core.modes import add_observer, remove_observer
from dygrad.kernels.core.nesting import map_leaves
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.devices.plugin import PRIMITIVES
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.table import all_ops

_REQUIRED_DTYPES = (bool_, int32, int64, float32)
_RECORDED_PER_OP = 3
_LOSS_TOLERANCE = 1e-4


def _listed(items: Iterable[Op | DType]) -> str:
    return ", ".join(item.name for item in items)


def _recorded_calls() -> dict[Op, list[Sample]]:
    """Samples for fused kernels: the calls that the models make on the CPU."""
    calls: dict[Op, list[Sample]] = {}

    def as_sample(value: object) -> object:
        if isinstance(value, Tensor):
            return value.numpy().astype(np.float64) if value.dtype is float32 else value.numpy()
        return float64 if value is float32 else value

    def record(op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        is_wanted = op.needs_kernel and op.name not in PRIMITIVES and not isinstance(op, Elementwise)
        if is_wanted and len(calls.setdefault(op, [])) < _RECORDED_PER_OP:
            calls[op].append(map_leaves(as_sample, args))
        return proceed(op, args)

    add_observer(record)
    try:
        for name in MODELS:
            losses(name, "cpu")
    finally:
        remove_observer(record)
    return calls


class _Suite:
    def __init__(self, device: Device) -> None:
        self.device, self.faults, self.calls = device, 0, 0
        self.dtypes = [dtype for dtype in ALL if all_ops()["copy"].has_kernel(device, dtype)]

    def fault(self, kind: str, text: str) -> None:
        self.faults += 1
        print(f"{kind:9}{text}", flush=True)

    @contextmanager
    def catching_faults(self, subject: Callable[[], str]) -> Iterator[None]:
        """A plug-in under development may raise anything, and the other checks should still run."""
        try:
            yield
        except Exception as error:
            problem = str(error) if isinstance(error, Mismatch) else f"{type(error).__name__}: {error}"
            self.fault("WRONG", f"{subject()}: {problem}")

    def check_memory(self) -> None:
        backend, data = self.device.backend, np.random.default_rng(0).integers(0, 256, 4099, np.uint8)
        with self.catching_faults(lambda: "allocate, upload and download"):
            buffer, uploaded = backend.allocate(8192), data.copy()
            backend.upload(buffer, uploaded)
            uploaded[:] = 0
            for offset in (0, 1, 4096):
                read = np.zeros(data.size - offset, np.uint8)
                backend.download(buffer, offset, read)
                require_close(read, data[offset:], f"the byte read from offset {offset}")
            backend.synchronize()

    def check_presence(self) -> None:
        for op in map(all_ops().__getitem__, PRIMITIVES):
            needed = [
                dtype
                for dtype in op.dtypes
                if dtype in _REQUIRED_DTYPES
                or (dtype in self.dtypes and dtype in REALS and dtype not in (float16, bfloat16))
            ]
            if lacking := [dtype for dtype in needed if not op.has_kernel(self.device, dtype)]:
                self.fault("MISSING", f"{op.name}: {_listed(lacking)}")

    def check_kernel(self, op: Op, dtype: DType, recorded: list[Sample]) -> bool:
        """Whether any sample applied. It stops at the kernel's first fault."""
        forms = [op, op.inplace] if isinstance(op, Elementwise) or getattr(op, "updates", False) else [op]
        before, current = self.calls, ""
        with self.catching_faults(lambda: f"{op.name} in {dtype.name}, {current}"):
            for sample in [*samples(op, dtype), *recorded]:
                for form in forms:
                    for layout in LAYOUTS if form is op else LAYOUTS[-1:]:
                        current = f"{describe(sample)}, {layout}{'' if form is op else ', in place'}"
                        self.calls += compare(form, sample, dtype, layout, self.device)
            for sample in bad_indices(op):
                current = f"{describe(sample)} with the index {sample[1][1]}"
                self.check_refusal(forms[-1], Arguments(sample, dtype, LAYOUTS[0], self.device))
            return self.calls > before
        return True

    def check_refusal(self, form: Op, arguments: Arguments) -> None:
        before = arguments.memories()
        try:
            form(*arguments.values)
            synchronize(self.device.place)
        except IndexError:
            for actual, expected in zip(arguments.memories(), before, strict=True):
                require_close(actual, expected, "after the error, an argument")
        else:
            raise Mismatch("neither the kernel nor synchronize raised an IndexError")

    def check_kernels(self) -> None:
        recorded, unchecked = _recorded_calls(), []
        for op in all_ops().values():
            dtypes = [
                dtype for dtype in op.dtypes if dtype in self.dtypes and op.has_kernel(self.device, dtype)
            ]
            applied = [self.check_kernel(op, dtype, recorded.get(op, [])) for dtype in dtypes]
            if applied and not any(applied):
                unchecked.append(op)
        if unchecked:
            print(f"No sample for: {_listed(unchecked)}. dygrad's own tests/ops has samples for every op.")

    def check_model(self, name: str) -> None:
        with self.catching_faults(lambda: f"the {name} model"):
            found, expected = losses(name, self.device.name), losses(name, "cpu")
            if not np.allclose(found, expected, rtol=0, atol=_LOSS_TOLERANCE):
                raise Mismatch(f"its losses are {found}, and should be {expected}")

    def print_extras(self) -> None:
        others = [op for op in all_ops().values() if op.needs_kernel and op.name not in PRIMITIVES]
        present = [op for op in others if any(op.has_kernel(self.device, dtype) for dtype in op.dtypes)]
        lists: dict[str, Iterable[Op | DType]] = {
            "Kernels beyond the primitives": present,
            "Optional dtypes that it lacks": [d for d in ALL if d not in (*self.dtypes, *_REQUIRED_DTYPES)],
            "Optional ops that it lacks": [op for op in others if op.composite is None and op not in present],
        }
        for title, items in lists.items():
            print(f"{title}: {_listed(items) or 'none'}")


def check_device(name: str) -> int:
    """Print the report. The exit status is 0 for a pass, 1 for faults, and 2 if the device does not open."""
    try:
        device = as_device(name)
    except DygradError as error:
        print(f"python -m dygrad check-device: {error}", file=sys.stderr)
        return 2
    flags.set("FLAGS_host_fallback", False)
    print(
        f"Checking {device.name} ({getattr(device.backend, 'description', '') or 'no description'})",
        flush=True,
    )
    suite = _Suite(device)
    suite.print_extras()
    if not device.is_host:
        suite.check_memory()
    can_copy = not suite.faults
    suite.check_presence()
    if can_copy:
        with np.errstate(all="ignore"):
            suite.check_kernels()
    if suite.faults:
        print(f"FAILED: {suite.faults} missing or wrong. The models are tried once there are none.")
        return 1
    for model in MODELS:
        suite.check_model(model)
    if suite.faults:
        print(f"FAILED: {suite.faults} of the {len(MODELS)} models.")
        return 1
    print(f"PASSED: all {len(PRIMITIVES)} primitives, {suite.calls:,} calls and {len(MODELS)} models.")
    return 0
