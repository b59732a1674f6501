"""Ways to damage a file."""

from dataclasses import dataclass
from pathlib import Path

from dygrad.errors import DygradError
from tests.stress.fuzz import values
from tests.stress.fuzz.supervisor import Fault

TEXTS = ("", "junk", "F64", "BOOL", "F8_E4M3", "U64", "float64", "int64", "bool", "complex64", "relu", "mul")


@dataclass(repr=False)
class FileTrial:
    name: str
    content: bytes
    read: object

    def run(self):
        Path(self.name).write_bytes(self.content)
        try:
            self.read(self.name)
        except DygradError as error:
            if isinstance(error.__cause__, MemoryError):
                raise Fault("a small file used up the memory") from error
            raise
        except MemoryError as error:
            raise Fault("a small file used up the memory") from error

    def __repr__(self):
        return f"{self.name}: {self.content!r}"


def with_bytes_damaged(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice((1, 1, 1, 2, 5))):
        at, kind = rng.randrange(len(data) + 1), rng.randrange(6)
        if kind == 0:
            del data[at : rng.choice((None, at + 1, at + 8))]
        elif kind == 1:
            data[at:at] = rng.randbytes(rng.randrange(1, 9))
        elif kind == 2:
            width = rng.choice((4, 8))
            number = rng.choice(values.HUGE) % 256**width
            data[at : at + width] = number.to_bytes(width, rng.choice(("little", "big")))
        elif at < len(data):
            data[at] = rng.choice((data[at] ^ 1 << rng.randrange(8), rng.randrange(256)))
    return bytes(data)


def _places(data):
    """Each (container, key) in JSON data."""
    keys = list(data) if type(data) is dict else range(len(data)) if type(data) is list else ()
    return [place for key in keys for place in [(data, key), *_places(data[key])]]


def any_json(rng):
    kind = rng.randrange(8)
    if kind < 3:
        return values.any_integer(rng)
    if kind == 3:
        return [any_json(rng) for _ in range(rng.randrange(4))]
    return rng.choice(
        (values.REALS, TEXTS, (None, True, False), ({}, {"value": 0}, {"formula": 0}))[kind - 4]
    )


def with_json_damaged(data, rng):
    """Changes `data` in one place, and returns it."""
    if not (places := _places(data)):
        return data
    (container, key), kind = rng.choice(places), rng.randrange(8)
    old = container[key]
    if kind == 0:
        del container[key]
    elif kind == 1 and type(container) is list:
        container.insert(key, old)
    elif kind < 4:  # by something of its own kind from elsewhere, with no cycle
        alike = [other[at] for other, at in places if type(other[at]) is type(old)]
        container[key] = _copied(rng.choice(alike))
    elif kind < 7 and type(old) in (bool, int, float):
        container[key] = values.spoiled(old, rng, any_json)
    else:
        container[key] = any_json(rng)
    return data


def _copied(data):
    if type(data) is dict:
        return {key: _copied(item) for key, item in data.items()}
    return [_copied(item) for item in data] if type(data) is list else data
