import pytest

import dygrad
from tests.python_api.passes.data import normal


@pytest.mark.parametrize(("width", "keepdim"), [(1, False), (8, True), (67, False)])
def test_a_product_summed_along_rows(serve, width, keepdim):
    def model(x, y):
        return (dygrad.sin(x) * dygrad.cos(y)).sum(-1, keepdim=keepdim)

    served = serve(model, normal(2, 3, width), normal(2, 3, width), free=2)
    for rows, other_rows in [((300, 9), (300, 9)), ((4, 1), (1, 5)), ((1, 1), (2, 2)), ((0, 2), (1, 2))]:
        served(normal(*rows, width), normal(*other_rows, width))
        assert served.work == ["sin", "cos", "row_dots"]


NEAR_MISSES = {
    "another axis": lambda x: (x * x).sum(1),
    "all axes": lambda x: (x * x).sum(),
    "a number": lambda x: (x * 2).sum(-1),
    "a column": lambda x: (x * x.sum(-1, keepdim=True)).sum(-1),
    "the product too": lambda x: ((terms := x * x).sum(-1), terms),
    "integers": lambda x: (x * (x > 0).astype("int32")).sum(-1),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_are_left_alone(serve, name):
    assert "row_dots" not in serve(lambda x: NEAR_MISSES[name](dygrad.sin(x)), normal(2, 4, 4)).work
