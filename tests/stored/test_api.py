"""Every public name of a release is still there, and still takes the calls that it took."""

import inspect
import math
import pkgutil
from pathlib import Path

import pytest

from tests.public_api import plain_signature


def parse(parameters):
    return inspect.signature(eval(f"lambda {parameters}: 0", {"inf": math.inf}))


def takes_the_calls_of(old, new):
    """Whether each old parameter keeps its name, place and default, and each new one may be left out."""
    present = list(new.parameters.values())
    for position, was in enumerate(old.parameters.values()):
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            if not any(now.kind is was.kind for now in present):
                return False
            continue
        now = new.parameters.get(was.name)
        if now is None or now.kind not in (was.kind, was.POSITIONAL_OR_KEYWORD):
            return False
        if was.kind is not was.KEYWORD_ONLY and present.index(now) != position:
            return False
        if was.default is not was.empty and now.default != was.default:
            return False
    return all(
        now.name in old.parameters
        or now.default is not now.empty
        or now.kind in (now.VAR_POSITIONAL, now.VAR_KEYWORD)
        for now in present
    )


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        ("x, axis=0, *, name=None", True),
        ("x=1, axis=0, more=2, name=None, **rest", True),
        ("y, axis=0, *, name=None", False),
        ("x, axis=1, *, name=None", False),
        ("x, more=2, axis=0, *, name=None", False),
        ("x, *, axis=0, name=None", False),
        ("x, axis=0, *, name=None, more", False),
        ("x, axis=0", False),
    ],
)
def test_the_comparison(new, fits):
    assert takes_the_calls_of(parse("x, axis=0, *, name=None"), parse(new)) == fits


@pytest.mark.training
@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*-api.txt")), ids=lambda path: path.name)
def test_the_released_api_still_works(path):
    broken = []
    for line in path.read_text("utf-8").splitlines():
        place, *entries = line.split("\t")
        owner = pkgutil.resolve_name(place)
        for entry in entries:
            name, has_signature, parameters = entry.partition("(")
            if not hasattr(owner, name):
                broken.append(f"{place}.{name} is gone")
            elif has_signature:
                now = plain_signature(getattr(owner, name))
                if now is None or not takes_the_calls_of(parse(parameters[:-1]), now):
                    broken.append(f"{place}.{entry} became {now}")
    assert broken == []
