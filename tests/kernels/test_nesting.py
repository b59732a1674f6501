from collections import OrderedDict, UserDict, namedtuple
from dataclasses import dataclass
from types import MappingProxyType

import pytest

import dygrad
from dygrad.kernels.core.nesting import leaves, leaves_with_paths, map_leaves, replace_leaves, tensors_in

Pair = namedtuple("Pair", "a b")


@dataclass(frozen=True)
class Batch:
    a: object
    b: object


MAPPINGS = (dict, OrderedDict, UserDict, MappingProxyType)
MAKERS = [lambda *items: list(items), lambda *items: items, Pair, Batch]
MAKERS += [lambda a, b, kind=kind: kind({"a": a, "b": b}) for kind in MAPPINGS]


@pytest.mark.parametrize("make", MAKERS)
def test_each_container_is_walked_and_rebuilt_as_its_own_type(make):
    value = make(1, [2, "text"])
    assert leaves(value) == [1, 2, "text"]
    for doubled in map_leaves(lambda x: x * 2, value), map_leaves(lambda x, y: x + y, value, value):
        assert type(doubled) is type(value) and doubled == make(2, [4, "texttext"])
    assert replace_leaves(value, str.upper, str) == make(1, [2, "TEXT"])
    assert replace_leaves(value, abs, float) is value
    assert value == make(1, [2, "text"])


def test_paths_and_tensors():
    x = dygrad.ones([2])
    value = {"k": [0, Batch(x, None)]}
    assert [path for path, _ in leaves_with_paths(value)] == [("k", 0), ("k", 1, "a"), ("k", 1, "b")]
    assert [id(found) for found in tensors_in(value)] == [id(x)]


def test_values_must_be_nested_alike():
    with pytest.raises(ValueError, match="nested alike"):
        map_leaves(max, [1, 2], [1])
