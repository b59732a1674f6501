from collections import OrderedDict

import pytest

import dygrad
from dygrad import nn


class Append(nn.Layer):
    def __init__(self, letter):
        super().__init__()
        self.letter = letter

    def forward(self, text):
        return text + self.letter


def letters(layers):
    return "".join(layer.letter for layer in layers)


def test_sequential():
    net = nn.Sequential(*map(Append, "abc"))
    assert (net(""), net[1:](""), net[-1].letter, net["0"].letter, len(net)) == ("abc", "bc", "c", "a", 3)
    net[-1] = Append("d")
    del net[0]
    assert list(net._sub_layers) == ["1", "2"]
    assert net.append(Append("e")).insert(1, Append("f")).extend([Append("g")])("") == "bfdeg"
    assert list(net._sub_layers) == list("01234") and getattr(net, "1").letter == "f"


@pytest.mark.parametrize("wrap", [lambda pairs: pairs, lambda pairs: [OrderedDict(pairs)]])
def test_sequential_with_names(wrap):
    net = nn.Sequential(*wrap([("one", Append("a")), ("two", Append("b"))]))
    assert net("") == "ab" and net[1] is net["two"] is net.two
    net[0] = Append("c")
    assert net.insert(1, Append("d"))("") == "cdb" and list(net._sub_layers) == ["one", "1", "two"]


def test_layer_list_behaves_as_a_list():
    layers = nn.LayerList(map(Append, "abcde"))
    assert (
        letters(layers[::-2]) == "eca"
        and layers[-2].letter == "d"
        and layers[dygrad.to_tensor(1)].letter == "b"
    )
    del layers[1:3]
    layers.insert(-1, Append("f"))
    layers += [Append("g")]
    assert layers.pop(0).letter == "a" and letters(layers + layers) == "dfegdfeg"
    assert [name for name, _ in layers.named_children()] == list("0123") and not hasattr(layers, "4")


def test_layer_dict_takes_any_key():
    layers = nn.LayerDict({"train": Append("a"), "training": Append("b")})
    layers.update([("keys", Append("c"))])
    assert layers.eval().train().training is True
    assert list(layers.keys()) == ["train", "training", "keys"] and letters(layers.values()) == "abc"
    assert layers.pop("training").letter == "b" and "training" not in layers and layers.training is True
    layers.clear()
    assert len(layers) == 0


def test_parameter_containers():
    a, b = (dygrad.create_parameter([1], "float32") for _ in range(2))
    listed, keyed = nn.ParameterList([a]).append(a), nn.ParameterDict({"a": a})
    listed[-1] = keyed["b"] = b
    assert list(listed.state_dict()) == ["0", "1"] and listed[1] is b and len(listed[1:]) == 1
    assert list(keyed.state_dict()) == list(keyed) == ["a", "b"] and keyed["b"] is keyed.b is b


@pytest.mark.parametrize(
    ("kind", "action"),
    [
        (TypeError, lambda: nn.Sequential([nn.Identity(), nn.Identity()])),
        (TypeError, lambda: nn.LayerList([print])),
        (TypeError, lambda: nn.LayerList([nn.Identity()])[0.0]),
        (IndexError, lambda: nn.LayerList([nn.Identity()])[1]),
        (IndexError, lambda: nn.Sequential(nn.Identity())[-2]),
        (IndexError, lambda: nn.LayerList().insert(1, nn.Identity())),
        (KeyError, lambda: nn.LayerDict()["absent"]),
        (ValueError, lambda: nn.LayerDict([nn.Identity()])),
        (TypeError, lambda: nn.ParameterList([dygrad.ones([1])])),
    ],
)
def test_bad_use(kind, action):
    with pytest.raises(kind):
        action()


def test_positions_follow_every_change():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Sigmoid()
    row = nn.Sequential(a, b)
    assert row[-1] is b and row.append(c)[-1] is c
    del row[0]
    assert row[0] is b and row.insert(1, a)[1] is a and row[2] is c
