"""Every public function, class and method, found in the package, with valid calls from the test tables."""

import contextlib
import enum
import importlib
import inspect
import pkgutil
import re
import sys
import warnings
from dataclasses import dataclass, field, replace
from unittest import TestCase

import numpy as np

import dygrad
from dygrad._variant import ABSENT_PACKAGES, INFERENCE_ONLY
from tests.ops import table as op_table
from tests.parity import table as parity_table
from tests.stress.fuzz import examples, ops, values

# These reach outside the process: the network, other processes, files, or other libraries by name.
OUTSIDE_MODULES = re.compile(
    r"dygrad\.(kernels|eager|distributed|onnx|vision\.(datasets|models)|utils\.download)"
)
OUTSIDE_PARAMETERS = re.compile(
    r"(^|_)(path|root|url|file|filename|filepath|dir|folder|pretrained|prefix|module)($|_)"
)
SPECIAL_METHODS = re.compile(
    r"__(r?(add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or|xor)|i(add|sub|mul|truediv|floordiv|mod|pow)"
    r"|[gs]etitem|contains|lt|eq|neg|abs|invert|len|bool|int|float|index|repr|array|dlpack|call)__"
)
SEEDS_PER_TARGET = 12


@dataclass(eq=False)
class Target:
    """A function, a class, or a method, whose first parameter then takes an instance of `owner`."""

    name: str
    function: object
    parameters: list
    owner: "Target | None" = None
    seeds: list = field(default_factory=list)  # valid arguments, by name

    @property
    def code(self):
        function = self.function.__init__ if inspect.isclass(self.function) else self.function
        return getattr(inspect.unwrap(function), "__code__", None)


@dataclass(repr=False)
class Call(values.Recipe):
    target: Target
    arguments: dict
    by_keyword: bool = False

    def build(self):
        args, kwargs, by_position = [], {}, True
        for parameter in self.target.parameters:
            by_position &= parameter.name in self.arguments and parameter.kind != parameter.KEYWORD_ONLY
            if parameter.name not in self.arguments:
                continue
            value = values.build(self.arguments[parameter.name])
            if parameter.kind == parameter.VAR_POSITIONAL:
                args += (value if type(value) is tuple else [value]) if by_position else []
            elif parameter.kind == parameter.VAR_KEYWORD:
                kwargs |= value if type(value) is dict else {}
            elif by_position and not (self.by_keyword and args and parameter.default is not parameter.empty):
                args.append(value)
            else:
                kwargs[parameter.name], by_position = value, False
        if self.target.name.endswith(".forward"):
            return args[0](*args[1:], **kwargs)
        return self.target.function(*args, **kwargs)

    def spoiled(self, rng):
        parameters = self.target.parameters[1:] if self.target.owner else self.target.parameters
        # A name is a label that Paddle ignores too.
        parameters = [
            p for p in parameters if p.kind != p.VAR_KEYWORD and (p.name != "name" or rng.random() < 0.1)
        ]
        name = self.target.owner and self.target.parameters[0].name
        if name in self.arguments and (not parameters or rng.random() < 0.5):
            return replace(self, arguments={**self.arguments, name: _spoiled_self(self.arguments[name], rng)})
        if not parameters:
            return self
        parameter = rng.choice(parameters)
        value = values.spoiled(self.arguments.get(parameter.name, parameter.default), rng)
        return replace(self, arguments={**self.arguments, parameter.name: value})

    def __repr__(self):
        return f"{self.target.name}({', '.join(f'{key}={value!r}' for key, value in self.arguments.items())})"


def _spoiled_self(instance, rng):
    if isinstance(instance, Call):
        return instance.spoiled(rng)
    return values.spoiled(instance, rng, values.any_array) if isinstance(instance, values.Array) else instance


def _parameters(function):
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]


def _public_modules(package):
    yield package
    for info in pkgutil.iter_modules(getattr(package, "__path__", [])):
        name = f"{package.__name__}.{info.name}"
        is_absent = name in ABSENT_PACKAGES
        if not (info.name.startswith("_") or OUTSIDE_MODULES.match(name) or is_absent):
            yield from _public_modules(importlib.import_module(name))


def _is_own(value):
    module = getattr(value, "__module__", None) or ""
    is_ours = module.startswith("dygrad") and not (OUTSIDE_MODULES.match(module) and "vision" in module)
    is_inert = inspect.isclass(value) and issubclass(value, BaseException | enum.Enum | TestCase)
    return callable(value) and is_ours and "distributed" not in module and not is_inert


def _methods(owner, seen):
    """Each method is listed for the first class that has it, and `forward` for every one."""
    for name in dir(owner.function):
        member = inspect.getattr_static(owner.function, name)
        if isinstance(member, staticmethod | classmethod) or not callable(
            getattr(owner.function, name, None)
        ):
            continue
        member = getattr(owner.function, name)
        is_public = not name.startswith("_") or SPECIAL_METHODS.fullmatch(name)
        if (
            is_public
            and (name in ("forward", "step") or id(member) not in seen)
            and not inspect.isclass(member)
        ):
            seen[id(member)] = member
            parameters = _parameters(member)
            home = next((kind for kind in owner.function.__mro__ if name in vars(kind)), type)
            is_inherited = not home.__module__.startswith("dygrad")
            if parameters and parameters[0].kind != parameters[0].VAR_POSITIONAL and not is_inherited:
                yield Target(f"{owner.name}.{name}", member, parameters, owner)


def find_targets():
    seen, targets = {}, []
    for module in _public_modules(dygrad):
        listed = getattr(module, "__all__", dir(module) if hasattr(module, "__path__") else [])
        for name in listed:
            value = None if name.startswith("_") else getattr(module, name)
            if not inspect.ismodule(value) and _is_own(value) and id(value) not in seen:
                seen[id(value)] = value
                targets.append(Target(f"{module.__name__}.{name}"[7:], value, _parameters(value)))
    targets = [t for t in targets if not any(OUTSIDE_PARAMETERS.search(p.name) for p in t.parameters)]
    classes = sorted(targets, key=lambda target: target.name != "nn.Linear")  # it stands for Layer
    methods = [m for owner in classes if inspect.isclass(owner.function) for m in _methods(owner, seen)]
    methods = [method for method in methods if method.name != "io.DataLoader.__call__"]  # it starts workers
    return targets + [m for m in methods if not any("path" in p.name for p in m.parameters)]


class _Recorder:
    """A profile function that notes the arguments of the public calls that it sees."""

    def __init__(self, targets):
        self.by_code, self.made, self.kinds = {}, {}, set()
        for target in targets:
            self.by_code.setdefault(target.code, []).append(target)

    def recipe(self, value):
        if id(value) in self.made:
            return self.made[id(value)][0]
        if isinstance(value, dygrad.Tensor):
            if value.is_sparse():
                return values.Sparse(self.recipe(value.to_dense()), value.sparse_dim(), value.is_sparse_csr())
            if value._numel > 2000:
                raise OverflowError
            return values.Array.of(value)
        if type(value) in (list, tuple):
            return type(value)(map(self.recipe, value))
        return {key: self.recipe(item) for key, item in value.items()} if type(value) is dict else value

    def __call__(self, frame, event, _):
        if event != "call" or frame.f_code not in self.by_code:
            return
        given = frame.f_locals
        for target in self.by_code[frame.f_code]:
            kind = target.owner.function if target.owner else target.function
            if inspect.isclass(kind) and kind is not dygrad.Tensor and type(given.get("self")) is not kind:
                continue
            try:
                arguments = {
                    p.name: self.recipe(given[p.name])
                    for p in target.parameters
                    if p.name in given and given[p.name] is not p.default
                }
            except OverflowError:
                continue
            if inspect.isclass(target.function) and not issubclass(kind, dygrad.Tensor):
                self.made[id(given["self"])] = Call(target, arguments), given["self"]
            required = {p.name for p in target.parameters if p.default is p.empty}
            is_whole = required <= set(arguments)
            if is_whole and (
                not target.owner or isinstance(arguments[target.parameters[0].name], values.Recipe)
            ):
                self.add(target, arguments)

    def add(self, target, arguments):
        kind = target, re.sub(r"\[[^]]*\.[^]]*\]|\d+", "", repr(arguments))
        if len(target.seeds) < SEEDS_PER_TARGET and kind not in self.kinds:
            self.kinds.add(kind)
            target.seeds.append(arguments)


def _as_tensors(value, case):
    if isinstance(value, list | tuple):
        return type(value)(_as_tensors(item, case) for item in value)
    array = value.array if isinstance(value, parity_table.Fixed) else value
    if not isinstance(array, np.ndarray):
        return value
    is_float = array.dtype == np.float64
    trains = is_float and array is value and case.gradient and not INFERENCE_ONLY
    return dygrad.to_tensor(array, case.dtype if is_float else None, stop_gradient=not trains)


def _run_parity_case(case):
    inputs = _as_tensors(case.inputs, case)
    if not case.is_layer:
        return case.function(dygrad, *inputs)
    layer = case.function(dygrad)
    return case.call(layer, *inputs) if case.call else layer(*inputs)


def add_seeds(targets):
    recorder, by_function = _Recorder(targets), {id(target.function): target for target in targets}
    for case in op_table.load():
        if target := by_function.get(id(case.function)):
            for args, kwargs in ops.valid_calls(case):
                try:
                    recorder.add(target, inspect.signature(case.function).bind(*args, **kwargs).arguments)
                except TypeError:  # another spelling of a keyword
                    continue
    with warnings.catch_warnings(), contextlib.redirect_stdout(None):
        warnings.simplefilter("ignore")
        for case in parity_table.load():
            if case.name.startswith(("models:", "devices:")):
                continue
            sys.setprofile(recorder)
            try:
                _run_parity_case(case)
            finally:
                sys.setprofile(None)
    by_name = {target.name: target for target in targets}
    for name, calls in examples.CALLS.items():
        names = [parameter.name for parameter in by_name[name].parameters]
        by_name[name].seeds += [dict(zip(names, args)) for args in calls]
    for target in targets:
        plain = by_name.get(target.name.removeprefix("Tensor.").removesuffix("_"))
        if plain and not target.seeds and plain.parameters == target.parameters:
            target.seeds = plain.seeds
