"""One pickle of each kind of public object still opens, and gives what it gave when it was written."""

import inspect
import lzma
import pickle
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

from tests.stored.uses import use

pytestmark = [pytest.mark.training, pytest.mark.filterwarnings("ignore:jit.to_static")]

PATH = Path(__file__).with_name("dygrad-0.2-objects.pickle.xz")
OBJECTS, REFERENCES = pickle.loads(lzma.decompress(PATH.read_bytes()))
# No tensor, layer or optimizer holds these, so their private modules may move.
NEVER_STORED = re.compile(r"install_as_paddle|device\.plugin\W(Array|Plugin)")
REMOVED = {("dygrad.errors", "StaleGradientWarning")}


def assert_same(found, expected):
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | float):
        found, expected = np.asarray(found), np.asarray(expected)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(found, expected, 1e-4, 1e-5)
    else:
        assert found == expected


def shifted_lstsq(*args, solve=np.linalg.lstsq, **kwargs):
    """One pixel of the stored perspective lies on an edge. This takes the stored side with any LAPACK."""
    (*rows, g, h), *rest = solve(*args, **kwargs)
    return np.array([*(np.array(rows) + 1e-9 * np.tile([g, h, 1], 2)), g, h]), *rest


@pytest.mark.parametrize("name", OBJECTS)
def test_an_object_works_as_it_did(name, monkeypatch):
    if name == "transforms.RandomPerspective":
        monkeypatch.setattr(np.linalg, "lstsq", shifted_lstsq)
    how, data, expected = OBJECTS[name]
    assert_same(use(how, *pickle.loads(data)), expected)
    assert_same(use(how, *pickle.loads(pickle.dumps(pickle.loads(data)))), expected)


def test_functions_and_classes_are_found():
    lost = []
    for (place, name), data in REFERENCES.items():
        if (place, name) in REMOVED or NEVER_STORED.search(f"{place}.{name}"):
            continue
        try:
            found = pickle.loads(data)
        except (AttributeError, ImportError) as error:
            found = error
        if inspect.unwrap(found) != inspect.unwrap(getattr(pkgutil.resolve_name(place), name)):
            lost.append(f"{place}.{name}: {found!r}")
    assert not lost, "\n".join(lost)
