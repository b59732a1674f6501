"""A loaded program has the gradients of its model, or backward raises."""

import pytest

import dygrad
from dygrad import nn
from dygrad.errors import UnimplementedError
from dygrad.static import InputSpec
from tests.python_api.jit.models import assert_same, check_saved, noise

pytestmark = pytest.mark.training

SPEC = [InputSpec([None, 4])]


class Block(nn.Layer):
    def __init__(self, middle):
        super().__init__()
        self.first, self.last, self.middle = nn.Linear(4, 4), nn.Linear(4, 4), middle

    def forward(self, x):
        return self.last(self.middle(self, self.first(x)))


def gradients(layer, x, prefix=""):
    x = x.detach()
    x.stop_gradient = False
    wanted = [p for name, p in sorted(layer.named_parameters()) if name.startswith(prefix)]
    wanted += [] if prefix else [x]
    found = dygrad.grad((layer(x) ** 2).sum(), wanted, allow_unused=True)
    return [dygrad.zeros_like(p) if g is None else g for p, g in zip(wanted, found)]


def under_no_grad(layer, h):
    with dygrad.no_grad():
        scale = layer.last(h).tanh()
    return h * scale


def stops(layer, h):
    gate = h.sigmoid()
    early = gate * h
    gate.stop_gradient = True
    return early + gate * h


def writes_under_no_grad(layer, h):
    h = h * 2
    with dygrad.no_grad():
        h[:, :2] = h[:, 2:] * 3
    return h


def writes_to_a_detached_alias(layer, h):
    h = h * 2
    h.detach().clip_(-0.5, 0.5)
    return h


def writes_after_detach(layer, h):
    h = h * 2
    alias = h.detach()
    h[:, 0] = h[:, 1] * 3
    return h * alias


def sets_a_value(layer, h):
    made = h * 2
    made.set_value(h.sin())
    return made


KEPT = {
    "straight through": lambda layer, h: h + (h.round() - h).detach(),
    "a detached weight": lambda layer, h: h @ layer.last.weight.detach(),
    "detach_": lambda layer, h: h * h.exp().detach_(),
    "to_tensor": lambda layer, h: h * dygrad.to_tensor(h),
    **{
        each.__name__: each
        for each in (
            under_no_grad,
            stops,
            writes_under_no_grad,
            writes_to_a_detached_alias,
            writes_after_detach,
            sets_a_value,
        )
    },
}


@pytest.mark.parametrize("name", KEPT)
def test_where_gradients_stop_is_kept(name, path):
    model, x = Block(KEPT[name]), dygrad.randn([6, 4])
    loaded = check_saved(model, SPEC, path, [x])
    assert_same(gradients(loaded, x), gradients(model, x))
    again = check_saved(loaded, SPEC, path, [x])
    assert_same(gradients(again, x), gradients(model, x))


class Reverse(dygrad.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, g):
        return -g


def hooked(layer, h):
    if not h.stop_gradient:
        h.register_hook(lambda g: -g)
    return h * 2


def hooked_after_its_use(layer, h):
    out = h * 2
    hooked(layer, h)
    return out


@pytest.mark.parametrize(
    ("middle", "what"),
    [
        (lambda _, h: Reverse.apply(h), "backward of Reverse"),
        (hooked, "hook"),
        (hooked_after_its_use, "hook"),
    ],
)
def test_a_gradient_from_python_code_is_refused_where_backward_reaches_it(middle, what, path):
    model, x = Block(middle), dygrad.randn([6, 4])
    loaded = check_saved(model, SPEC, path, [x])
    assert_same(gradients(loaded, x, "last"), gradients(model, x, "last"))
    with pytest.raises(UnimplementedError, match=what):
        gradients(loaded, x)


def test_a_parameters_hook_is_refused(path):
    model = Block(lambda _, h: h)
    model.first.weight.register_hook(lambda g: g * 0)
    loaded = check_saved(model, SPEC, path, *noise((3, 4)))
    with pytest.raises(UnimplementedError, match="a parameter's hook"):
        gradients(loaded, dygrad.ones([3, 4]))
