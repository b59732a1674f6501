"""The public API, called with valid arguments of which a few are spoiled."""

import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

import dygrad
from dygrad.errors import DygradError
from tests.stress.fuzz import examples, ops, surface, values
from tests.stress.fuzz.supervisor import Expected, Fault, Job

SETTINGS = re.compile(
    r"(^|\.)(set_|install|disable|enable|register|profiler\.|.*guard|.*(cast|grad_enabled)$)"
)
WRONG_SIGNATURE = re.compile(
    r"(^|\.)(?!_[a-z])\w+\(\) (missing \d+ required|got an unexpected|got multiple values|takes .* argument)"
    r"|abstract class|^ ?expected .*\d arguments?, got"
)
# These repeat a step, or call the user's function, as many times as they are told to.
LONG_WORK = re.compile(r"((MultiplicativeDecay|Halving).*epoch|power_iter(ation)?s)=(\d{9}|1e\+|inf|<)", re.S)
# Python and other libraries call these, and their conventions hold.
PROTOCOLS = ("__array__", "__dlpack__", "from_dlpack", "__int__")


def _guess(parameter, rng):
    """A likely value for a parameter that no table calls."""
    annotation = str(parameter.annotation)
    for pattern, value in examples.GUESSES.items():
        if re.search(pattern, parameter.name) and annotation not in ("int", "<class 'int'>"):
            return value
    tensor = values.Array(np.array([0.5, 0.25, 0.75]), (2, 3), dygrad.float32, rng.random() < 0.5)
    kinds = {"Tensor": tensor, "Sequence": [tensor], "int": 1, "float": 0.5, "bool": True, "str": "cpu"}
    return rng.choice([value for kind, value in kinds.items() if kind in annotation] or [tensor, 1])


def likely_call(target, rng):
    if target.seeds:
        return surface.Call(target, rng.choice(target.seeds), rng.random() < 0.3)
    required = [p for p in target.parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
    arguments = {p.name: _guess(p, rng) for p in required}
    if target.owner:
        is_tensor = target.owner.function is dygrad.Tensor
        tensor = values.Array(
            np.array([0.5, 2]), rng.choice([(2, 3), (1,), ()]), dygrad.float32, rng.random() < 0.3
        )
        arguments[required[0].name] = (
            tensor
            if is_tensor
            else examples.INSTANCES.get(target.owner.name) or likely_call(target.owner, rng)
        )
    return surface.Call(target, arguments)


def _is_conventional(error, name):
    if name.endswith(PROTOCOLS):
        return isinstance(
            error, TypeError | ValueError | LookupError | OverflowError | BufferError | RecursionError
        )
    if isinstance(error, TypeError):
        is_operator = name.endswith("__") and "unsupported operand" in str(error)
        return is_operator or bool(WRONG_SIGNATURE.search(str(error)))
    if isinstance(error, RecursionError) and "repr" in name:
        return True  # as for any object that holds a deep list
    if isinstance(error, AssertionError):
        return name.endswith("gradcheck")  # its verdict
    if isinstance(error, LookupError):
        is_lookup = name.endswith((".__getitem__", ".pop")) and not name.startswith("Tensor")
        return is_lookup or (isinstance(error, KeyError) and ": " in str(error))  # Paddle's, for a bad name
    if isinstance(error, AttributeError):
        return bool(re.match(r"\w+ has no (buffer|parameter|sublayer)", str(error)))
    # An abstract method, and Pillow's own cap on an image's size.
    return isinstance(error, NotImplementedError) or "DecompressionBomb" in type(error).__name__


@dataclass(repr=False)
class Trial:
    call: surface.Call

    def run(self):
        try:
            for tensor in values.tensors_in(self.call.build()):
                tensor = tensor.values() if tensor.is_sparse() else tensor
                ops.check_bounds(tensor)
                if not tensor.stop_gradient and tensor._numel < 10_000 and tensor.dtype.is_floating_point:
                    tensor.backward(retain_graph=True)
        except DygradError as error:
            is_operator = self.call.target.name.endswith("__") and isinstance(error, MemoryError)
            if not is_operator and not re.match(r"\(\w+\) [\w.]+(: |\(| has no kernel)", str(error)):
                raise Fault(
                    f"the error names no function: {re.sub(r'[^a-z ].*', '', error.args[0])}"
                ) from error
            raise
        except Exception as error:
            if _is_conventional(error, self.call.target.name):
                raise Expected from error
            raise

    def __repr__(self):
        return repr(self.call)


def _trial(target, rng):
    call = likely_call(target, rng)
    if target.name.endswith("_") and not target.name.endswith("__") and call.arguments and rng.random() < 0.8:
        name, first = next(iter(call.arguments.items()))
        if isinstance(first, values.Array):  # a leaf that trains cannot be written to
            call = replace(call, arguments={**call.arguments, name: replace(first, trains=False)})
    if rng.random() < 0.15:
        resized = values.resized_together(call.arguments.values(), rng)
        call = replace(call, arguments=dict(zip(call.arguments, resized, strict=True)))
    for _ in range(rng.choice((0, 1, 1, 1, 1, 1, 1, 2, 2, 3))):
        changed = call.spoiled(rng)
        call = (
            call
            if re.search("lr\\.|(?i:spectral)", target.name) and LONG_WORK.search(repr(changed))
            else changed
        )
    return Trial(call)


def jobs(total):
    examples.saved_model()
    targets = [target for target in surface.find_targets() if target.name != "jit.TranslatedLayer"]
    surface.add_seeds(targets)
    share = total / sum(len(target.parameters) + 0.1 for target in targets)
    return [
        Job(
            t.name,
            partial(_trial, t),
            int(share * (len(t.parameters) + 0.1)) + 1,
            bool(SETTINGS.search(t.name)),
        )
        for t in targets
    ]
