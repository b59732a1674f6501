import pytest

from tests.distributed import checks


@pytest.mark.parametrize(("size", "name"), checks.parameters([1]))
def test_alone(size, name):
    checks.run(name)
