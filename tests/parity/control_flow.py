"""static.nn's branches and loops, run eagerly."""

from tests.parity.table import case, normal


def branches(p, x):
    nn, yes, no = p.static.nn, x.abs().sum() > 0, x.abs().sum() < 0
    double, negate = lambda: x * 2, lambda: -x
    return [
        nn.cond(yes, double, negate),
        nn.cond(no, double, negate),
        nn.cond(no, double) is None,
        nn.case([(no, double), (yes, negate), (yes, x.exp)], x.tanh),
        nn.case([(no, double), (no, negate)]),
    ]


def switches(p, x):
    double, negate = lambda: x * 2, lambda: -x
    forms = [double, negate], {5: negate, 1: double}, [(1, x.exp), (0, negate)]
    indices = [p.full([1], index, "int32") for index in (0, 1, 3)]
    return [
        p.static.nn.switch_case(i, form, default)
        for i in indices
        for form in forms
        for default in (None, x.tanh)
    ]


def loop(p, x):
    start = [p.zeros([1], "int64"), x.detach().clone()]
    return p.static.nn.while_loop(lambda i, y: i < 3, lambda i, y: [i + 1, y.tanh() * 2], start)


case(branches, normal(2, 3))
case(switches, normal(2, 3))
case(loop, normal(2, 3))
