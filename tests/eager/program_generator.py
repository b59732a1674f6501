"""Random programs of views, writes, indexing, optimizer steps, DLPack aliases, PyLayers and recompute.

Each step is a line of dygrad code and the NumPy line that means the same. The generator runs the NumPy lines
as it goes, so it knows every shape, and which variables share memory.
"""

import math
import random
from dataclasses import dataclass, field

import numpy as np

LARGEST_VALUE = 20.0  # Finite differences of sin lose their accuracy far beyond this.
LARGEST_SIZE = 150
# How often a write may go where it can cause a documented error.
CLOSURE_RISK, WINDOWS_RISK = 0.1, 0.3

NUMPY_NAMES = {
    "np": np,
    "to_tensor": np.array,
    "sin": np.sin,
    "tanh": np.tanh,
    "where": np.where,
    "concat": np.concatenate,
    "fresh": lambda value: np.array(value, order="C"),
    "windows": np.lib.stride_tricks.sliding_window_view,
}
DYGRAD_IMPORTS = """from dygrad import concat, from_dlpack, grad, no_grad, sin, tanh, to_tensor, where
from dygrad.autograd import recompute
from dygrad.optimizer import SGD
from tests.eager.sine_layers import *"""


@dataclass
class Program:
    leaves: dict = field(default_factory=dict)  # name -> array
    dygrad_lines: list = field(default_factory=list)
    numpy_lines: list = field(default_factory=list)
    kinds: list = field(default_factory=list)
    variables: list = field(default_factory=list)
    scored: list = field(default_factory=list)  # the variables that the loss reads
    writes_a_closure: bool = False  # Backward through recompute may then refuse.
    leaves_the_graph: bool = False  # A second derivative may then be refused.
    writes_through_windows: bool = False  # The write may then be refused,
    writes_overlapping_memory: bool = False  # and here it must be.


@dataclass
class Memory:
    is_leaf: bool = False
    is_closure: bool = False  # A recomputed function reads it.


def spell(key):
    def part(item):
        if not isinstance(item, slice):
            return "..." if item is Ellipsis else str(item)
        bounds = [item.start, item.stop] + [item.step] * (item.step not in (None, 1))
        return ":".join("" if bound is None else str(bound) for bound in bounds)

    return "[" + (", ".join(map(part, key)) or "...") + "]"


def overlaps_itself(array, key=...):
    """Whether two of the elements that `key` selects lie at one address."""
    positions = np.arange(array.size).reshape(array.shape)
    offsets = np.tensordot(np.array(array.strides, np.int64), np.indices(array.shape), 1)
    return np.unique(offsets[key]).size < np.unique(positions[key]).size


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.program = Program()
        self.arrays = dict(NUMPY_NAMES)
        self.memory = {}  # variable -> Memory, one object for all that alias
        self.windowed = set()  # the variables that look through unfold
        self.aliases = {}  # DLPack alias -> the variable that it was made of

    def generate(self):
        for number in range(self.random.randint(1, 3)):
            name = f"x{number}"
            self.program.leaves[name] = self.values(self.shape())
            self.arrays[name] = self.program.leaves[name].copy()
            self.memory[name] = Memory(is_leaf=True)
        self.define("x0 * 1.5")
        steps = {
            self.constant: 2,
            self.subscript: 5,
            self.reshape: 2,
            self.transpose: 2,
            self.unbind: 1,
            self.unfold: 1.5,
            self.linear: 3,
            self.nonlinear: 2,
            self.gather: 1.5,
            self.update: 5,
            self.assign: 4,
            self.assign_advanced: 3,
            self.reshape_in_place: 1,
            self.optimizer_step: 1.5,
            self.set_value: 1.5,
            self.dlpack_alias: 1.5,
            self.unrecorded_write: 2.5,
            self.py_layer: 2,
            self.recompute: 2,
        }
        for step in self.random.choices(list(steps), list(steps.values()), k=self.random.randint(4, 20)):
            length = len(self.program.dygrad_lines)
            step()
            self.program.kinds += [step.__name__] * (len(self.program.dygrad_lines) > length)
            if self.program.writes_overlapping_memory:
                break
        names = self.program.variables = list(self.memory)
        self.program.scored = self.random.sample(names, self.random.randint(1, len(names)))
        return self.program

    def largest_value(self):
        return max(np.abs(self.arrays[name]).max(initial=0) for name in self.memory)

    # Ingredients

    def chance(self, probability):
        return self.random.random() < probability

    def shape(self):
        return tuple(self.random.randint(1, 4) for _ in range(self.random.choice([0, 1, 1, 2, 2, 2, 3])))

    def values(self, shape):
        return np.reshape([round(self.random.uniform(-1.2, 1.2), 2) for _ in range(math.prod(shape))], shape)

    def mask(self, shape):
        return np.reshape([self.chance(0.5) for _ in range(math.prod(shape))], shape)

    def pick(self, condition=lambda array: True, names=None):
        """A variable and its array, or (None, None). Recent ones are likelier, which makes chains."""
        names = [name for name in (self.memory if names is None else names) if condition(self.arrays[name])]
        if not names:
            return None, None
        (name,) = self.random.choices(names, range(1, len(names) + 1))
        return name, self.arrays[name]

    def pick_target(self, condition=lambda array: True):
        names = [name for name, memory in self.memory.items() if not memory.is_leaf]
        if not self.chance(CLOSURE_RISK):
            names = [name for name in names if not self.memory[name].is_closure]
        if not self.chance(WINDOWS_RISK):
            names = [name for name in names if name not in self.windowed]
        return self.pick(condition, names)

    def span(self, size, length):
        """A slice that takes `length` of `size` elements, with any step that fits."""
        step = self.random.choice([step for step in (1, 1, 2, 3) if (length - 1) * step < size])
        first = self.random.randint(0, size - 1 - (length - 1) * step)
        last = first + (length - 1) * step
        if self.chance(0.3):
            return slice(last, first - 1 if first else None, -step)
        return slice(first or None, last + 1, step)

    def basic_key(self, shape):
        key = []
        for size in shape[: self.random.randint(min(1, len(shape)), len(shape))]:
            if self.chance(0.08):
                key.append(None)
            if size == 0 or self.chance(0.02):
                key.append(slice(0, 0))
            elif self.chance(0.25):
                key.append(self.random.randrange(-size, size))
            else:
                key.append(self.span(size, self.random.randint(1, size)))
        return (*key, ...) if self.chance(0.1) else tuple(key)

    def advanced_key(self, shape):
        """Source text for a key with masks or index arrays, which may repeat an index."""
        if self.chance(0.35):
            start = self.random.randrange(len(shape))
            mask = self.mask(shape[start : self.random.randint(start + 1, len(shape))])
            return spell([slice(None)] * start + [f"to_tensor({mask.tolist()})"])
        count, key = self.random.randint(1, 4), []
        indexed = self.random.sample(range(len(shape)), self.random.randint(1, min(2, len(shape))))
        for axis, size in enumerate(shape):
            if axis in indexed:
                indices = [self.random.randrange(-size, size) for _ in range(count)]
                key.append(f"to_tensor({[[i] for i in indices] if self.chance(0.15) else indices})")
            elif self.chance(0.2):
                key.append(self.random.randrange(size))
            else:
                key.append(self.span(size, self.random.randint(1, size)))
        return spell(key)

    def operand(self, shape, near=None):
        """A variable and an expression of it that broadcasts to `shape`. Often it aliases `near`."""
        aliases = [name for name in self.memory if self.memory[name] is self.memory.get(near)]
        name, array = self.pick(lambda array: array.size, aliases if self.chance(0.35) else None)
        if name is None:
            name, array = self.pick(lambda array: array.size)
        extra = max(0, array.ndim - len(shape))
        wanted = shape[len(shape) - array.ndim + extra :]
        if array.shape == wanted and self.chance(0.6):
            return name, name
        key = [self.random.randrange(size) for size in array.shape[:extra]]
        for size, length in zip(array.shape[extra:], wanted, strict=True):
            key.append(self.span(size, length if 0 < length <= size and self.chance(0.85) else 1))
        return name, name + spell(key)

    def emit(self, dygrad_line, numpy_line):
        self.program.dygrad_lines.append(dygrad_line)
        self.program.numpy_lines.append(numpy_line)
        exec(numpy_line, self.arrays)
        if self.largest_value() > LARGEST_VALUE:
            raise OverflowError

    def evaluate(self, key):
        return eval(f"np.s_{key}", self.arrays)

    def new_name(self):
        return f"v{len(self.memory)}"

    def define(self, expression, numpy_expression=None):
        """A variable with memory of its own."""
        name = self.new_name()
        self.emit(f"{name} = {expression}", f"{name} = fresh({numpy_expression or expression})")
        self.memory[name] = Memory()
        return name

    def define_view(self, source, expression, numpy_expression=None):
        name = self.new_name()
        self.emit(f"{name} = {expression}", f"{name} = {numpy_expression or expression}")
        self.alias(name, source)
        return name

    def alias(self, name, source):
        self.memory[name] = self.memory[source]
        if source in self.windowed:
            self.windowed.add(name)

    def write(self, target, key, dygrad_line, numpy_line):
        self.program.writes_a_closure |= self.memory[target].is_closure
        if target in self.windowed:
            self.program.writes_through_windows = True
            self.program.writes_overlapping_memory = overlaps_itself(self.arrays[target], self.evaluate(key))
        self.emit(dygrad_line, numpy_line)

    # Steps

    def constant(self):
        self.define(f"to_tensor({self.values(self.shape()).tolist()}, 'float64')")

    def subscript(self):
        name, array = self.pick()
        key = self.basic_key(array.shape)
        # NumPy gives a 0-d view, instead of a scalar, only for a key with an ellipsis.
        self.define_view(name, name + spell(key), name + spell(key if ... in key else (*key, ...)))

    def factors(self, size):
        shape = []
        for _ in range(self.random.randint(0, 2)):
            shape.append(self.random.choice([n for n in range(1, size + 1) if size % n == 0]))
            size //= shape[-1]
        return [*shape, -1 if self.chance(0.3) else size]

    def reshape(self):
        name, array = self.pick(lambda array: array.size)
        shape = self.factors(array.size)
        if np.may_share_memory(array.reshape(shape), array):
            self.define_view(name, f"{name}.reshape({shape})")
        else:
            self.define(f"{name}.reshape({shape})")

    def reshape_in_place(self):
        name, array = self.pick_target(lambda array: array.size)
        if name is None:
            return
        method, argument = "reshape", self.factors(array.size)
        if array.ndim > 1 and self.chance(0.5):
            method, argument = "transpose", self.random.sample(range(array.ndim), array.ndim)
        line = f"{name}.{method}_({argument})"
        self.program.writes_a_closure |= self.memory[name].is_closure
        self.aliases = {alias: source for alias, source in self.aliases.items() if source != name}
        if np.may_share_memory(getattr(array, method)(argument), array):
            self.emit(line, f"{name} = {name}.{method}({argument})")
        else:
            self.emit(line, f"{name} = fresh({name}.{method}({argument}))")
            self.memory[name] = Memory()
            self.windowed.discard(name)

    def transpose(self):
        name, array = self.pick(lambda array: array.ndim > 1)
        if name:
            self.define_view(name, f"{name}.transpose({self.random.sample(range(array.ndim), array.ndim)})")

    def unbind(self):
        name, array = self.pick(lambda array: array.ndim and 0 < min(array.shape) <= max(array.shape) <= 4)
        if name:
            axis = self.random.randrange(array.ndim)
            parts = [f"v{len(self.memory) + i}" for i in range(array.shape[axis])]
            views = [name + spell([slice(None)] * axis + [i, ...]) for i in range(len(parts))]
            self.emit(
                f"[{', '.join(parts)}] = {name}.unbind({axis})", f"{', '.join(parts)} = {', '.join(views)}"
            )
            for part in parts:
                self.alias(part, name)

    def unfold(self):
        name, array = self.pick(lambda array: 0 < array.ndim < 5 and 0 < array.size <= LARGEST_SIZE // 4)
        if name:
            axis = self.random.randrange(array.ndim)
            size, step = self.random.randint(1, array.shape[axis]), self.random.randint(1, 2)
            every = spell([slice(None)] * axis + [slice(None, None, step)])
            windows = f"windows({name}, {size}, {axis}, writeable=True){every}"
            view = self.define_view(name, f"{name}.unfold({axis}, {size}, {step})", windows)
            if overlaps_itself(self.arrays[view]):
                self.windowed.add(view)

    def linear(self):
        """An out-of-place op that saves no tensor for backward."""
        name, array = self.pick(lambda array: array.size <= LARGEST_SIZE // 2)
        other = self.operand(array.shape, name)[1]
        choices = [(f"{name} + {other}",), (f"{other} - {name}",), (f"{name}.clone()", name)]
        if array.ndim < 5:
            shape = [2, *array.shape]
            choices.append((f"{name}.expand({shape})", f"np.broadcast_to({name}, {shape})"))
        if array.ndim and array.size:
            axis = self.random.randrange(array.ndim)
            choices += [
                (f"{name}.sum({axis})",),
                (f"concat([{name}, {name}[::-1]], {axis})",),
                (f"where(to_tensor({self.mask(array.shape[-1:]).tolist()}), {name}, {other})",),
            ]
        self.define(*self.random.choice(choices))

    def nonlinear(self):
        name, array = self.pick()
        kind = self.random.choice(["multiply", "multiply", "sin", "tanh", "matmul"])
        if kind == "matmul" and array.ndim == 2:
            self.define(f"{name} @ {name}.transpose([1, 0])")
        elif kind == "multiply":
            self.define(f"{name} * {self.operand(array.shape, name)[1]}")
        else:
            self.define(f"{'tanh' if kind == 'tanh' else 'sin'}({name})")

    def gather(self):
        name, array = self.pick(lambda array: array.ndim and 0 < array.size <= LARGEST_SIZE // 4)
        if name:
            self.define(name + self.advanced_key(array.shape))

    def update(self):
        name, array = self.pick_target()
        if name is None:
            return
        other = self.operand(array.shape, name)[1]
        number = round(self.random.uniform(-1.5, 1.5), 1)
        method, value = self.random.choice(
            [
                (f"add_({other})", f"{name} + {other}"),
                (f"subtract_({other})", f"{name} - {other}"),
                (f"multiply_({other})", f"{name} * {other}"),
                (f"multiply_({other})", f"{name} * {other}"),
                (f"scale_({number}, 0.5)", f"{name} * {number} + 0.5"),
                (f"fill_({number})", number),
                ("sin_()", f"sin({name})"),
                ("tanh_()", f"tanh({name})"),
            ]
        )
        self.write(name, "[...]", f"{name}.{method}", f"{name}[...] = {value}")

    def store(self, name, key):
        shape = self.arrays[name][self.evaluate(key)].shape
        value = (
            str(round(self.random.uniform(-1, 1), 1)) if self.chance(0.15) else self.operand(shape, name)[1]
        )
        operator = "+=" if self.chance(0.2) else "="
        self.write(name, key, f"{name}{key} {operator} {value}", f"{name}{key} {operator} fresh({value})")

    def assign(self):
        name, array = self.pick_target()
        if name:
            self.store(name, spell(self.basic_key(array.shape)))

    def assign_advanced(self):
        name, array = self.pick_target(lambda array: array.ndim and array.size)
        if name:
            self.store(name, self.advanced_key(array.shape))

    def shift(self, name, line, held=None):
        """A write that changes no history. To the derivative, that is the addition of a constant."""
        delta = self.values(self.arrays[name].shape).tolist()
        line = line.format(held or name, f"to_tensor({delta}, 'float64')")
        self.write(name, "[...]", line, f"{name}[...] += {delta}")

    def pick_whole(self):
        """A variable whose elements each have an address of their own."""
        return self.pick(
            lambda array: array.size, [name for name in self.memory if name not in self.windowed]
        )

    def optimizer_step(self):
        name = self.random.choice(list(self.program.leaves))
        self.shift(name, "{0}.grad = -{1}; SGD(1.0, [{0}]).step(); {0}.clear_grad(False)")

    def set_value(self):
        name, array = self.pick_whole()
        if self.memory[name].is_leaf:
            self.shift(name, "{0}.set_value({0} + {1})")
        else:
            values = self.values(array.shape).tolist()
            self.write(name, "[...]", f"{name}.set_value(np.array({values}))", f"{name}[...] = {values}")

    def dlpack_alias(self):
        if self.chance(0.3):
            values, name = self.values(self.shape()).tolist(), self.new_name()
            self.define(f"from_dlpack(shared_{name} := np.array({values}))", f"{values}")
            self.aliases[f"from_dlpack(shared_{name})"] = name
        else:
            name, alias = self.pick_whole()[0], f"alias{len(self.program.dygrad_lines)}"
            self.emit(f"{alias} = from_dlpack({name}.__dlpack__())", "")
            self.aliases[alias] = name

    def unrecorded_write(self):
        if self.aliases and self.chance(0.7):
            alias, name = self.random.choice(list(self.aliases.items()))
            self.shift(name, "{}.add_({})", alias)
        else:
            lines = [
                "{}.data.add_({})",
                "with no_grad(): {}.add_({})",
                "from_dlpack({}.__dlpack__()).add_({})",
            ]
            self.shift(self.pick_whole()[0], self.random.choice(lines))

    def py_layer(self):
        kind = self.random.choice(
            ["SavesInput", "KeepsInput", "SavesOutput", "InPlace", "Intermediate", "NumPy"]
        )
        self.program.leaves_the_graph |= kind in ("Intermediate", "NumPy")
        if kind == "InPlace":
            name, _ = self.pick_target()
            if name and name not in self.windowed:
                self.write(name, "[...]", f"InPlace.apply({name})", f"{name}[...] += 1")
        else:
            name, _ = self.pick()
            self.define(f"{kind}.apply({name})", f"{'tanh' if kind == 'SavesOutput' else 'sin'}({name})")

    def recompute(self):
        name, array = self.pick()
        source, other = self.operand(array.shape, name)
        body = self.random.choice(["sin(tanh(a) * b)", "tanh(a * a + b).clone().sin_()", "inner(sin(a), b)"])
        plain = body.replace("inner(sin(a), b)", "tanh(sin(a) * b)")
        plain = plain.replace("tanh(a * a + b).clone().sin_()", "sin(tanh(a * a + b))")
        body = body.replace("inner(", "recompute(lambda c, d: tanh(c * d), ")
        call = f"recompute(lambda a, b: {body}, {name}, {other})"
        if self.chance(0.3):
            call = f"recompute(lambda a: (lambda b: {body})({other}), {name})"
            self.memory[source].is_closure = True
        self.define(call, f"(lambda a, b: {plain})({name}, {other})")


def generate(seed):
    """The program of this seed. One whose values grow too large gives way to the next attempt."""
    attempt = 0
    while True:
        try:
            return Generator(f"{seed}.{attempt}").generate()
        except OverflowError:
            attempt += 1
