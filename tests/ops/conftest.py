import pytest

from dygrad.kernels.core.errors import NotFoundError
from dygrad.kernels.core.place import Place
from tests.ops.harness import is_optional_for_plugins


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Skip a test that cannot even prepare its calls without something that a plug-in may lack."""
    try:
        return (yield)
    except NotFoundError as error:
        if Place(item.config.getoption("--device")).is_custom_place() and is_optional_for_plugins(error):
            pytest.skip("needs complex dtypes, linear algebra or FFT, which this plug-in lacks")
        raise
