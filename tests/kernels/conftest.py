import pytest

import dygrad


@pytest.fixture(params=[1, 3])
def threads(request):
    """Runs the test on one thread, and on several."""
    before = dygrad.get_num_threads()
    dygrad.set_num_threads(request.param)
    yield
    dygrad.set_num_threads(before)
