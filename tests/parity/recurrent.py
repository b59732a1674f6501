"""Recurrent layers, Bilinear, and the functions that fill parameters."""

import numpy as np

from tests.parity.table import case, fixed, functional, layer, normal

LENGTHS = np.array([4, 1, 3])
for name in ("SimpleRNN", "GRU", "LSTM"):

    def states(*shape, name=name):
        return (normal(*shape), normal(*shape)) if name == "LSTM" else normal(*shape)

    def build(*args, name=name, **settings):
        return lambda p: getattr(p.nn, name)(*args, **settings)

    def cell(p, name=name):
        return getattr(p.nn, f"{name}Cell")(2, 5)

    layer(build(2, 5), normal(3, 4, 2), label=name)
    layer(build(2, 5, 2, "bidirect", time_major=True), normal(4, 3, 2), states(4, 3, 5), label=name)
    layer(build(2, 5, 2, "bidirectional"), normal(3, 4, 2), None, LENGTHS, label=name)
    layer(build(2, 5, 2, dropout=0.5), normal(3, 4, 2), training=False, gradient=False, label=name)
    layer(cell, normal(3, 2), label=f"{name}Cell")
    layer(cell, normal(3, 2), states(3, 5), label=f"{name}Cell")
    layer(lambda p, cell=cell: p.nn.RNN(cell(p), True, True), normal(4, 3, 2), states(3, 5))
    layer(lambda p, cell=cell: p.nn.BiRNN(cell(p), cell(p)), normal(3, 4, 2), None, LENGTHS)

layer(lambda p: p.nn.SimpleRNN(2, 5, activation="relu"), normal(3, 4, 2))
layer(lambda p: p.nn.SimpleRNNCell(2, 5, "relu", weight_hh_attr=False), normal(3, 2))
layer(lambda p: p.nn.GRUCell(2, 5, bias_hh_attr=False), normal(3, 2))
layer(lambda p: p.nn.LSTMCell(2, 5, proj_size=3), normal(3, 2), (normal(3, 3), normal(3, 5)))
layer(lambda p: p.nn.LSTM(2, 5, proj_size=3), normal(3, 4, 2))
layer(
    lambda p: p.nn.LSTM(2, 5, proj_size=3), normal(3, 4, 2), None, LENGTHS, differs="`LSTM` with `proj_size`"
)
layer(lambda p: p.nn.LSTM(2, 5, 2, proj_size=3), normal(3, 4, 2), differs="Recurrent weight names")
case(
    lambda p, x: p.nn.RNNCellBase().get_initial_states(x, ([2], [-1, 3]), "int32", 7, 1), fixed(normal(3, 4))
)

layer(lambda p: p.nn.Bilinear(2, 3, 4), normal(5, 2), normal(5, 3))
case(lambda p, *args: functional(p).bilinear(*args), normal(5, 2), normal(5, 3), normal(4, 2, 3))


def filled(p, shape, fill, *args):
    weight = p.create_parameter(shape, "float32")
    fill(weight, *args)
    return weight.numpy()


def spread(p, name, *args):
    values = filled(p, [300, 400], getattr(p.nn.init, name), *args)
    return np.array([values.mean(), values.std()])


for call in [
    ("constant_", 3.0),
    ("ones_",),
    ("zeros_",),
    ("uniform_", 1, 3),
    ("normal_", 1, 2),
    ("trunc_normal_", 1, 2, 0, 4),
    ("orthogonal_", 2),
    ("xavier_uniform_", 2, 10),
    ("xavier_normal_", 2),
    ("kaiming_uniform_", 0.5, "fan_out"),
    ("kaiming_normal_", 0, "fan_in", "tanh"),
]:
    case(lambda p, call=call: spread(p, *call), tolerance=0.02, label=call[0])
case(lambda p: filled(p, [2, 3], p.nn.init.eye_))
case(lambda p: filled(p, [6, 2, 3, 4], p.nn.init.dirac_, 2))
case(lambda p: filled(p, [2, 1, 4, 4], p.nn.initializer.Bilinear()), differs="`initializer.Bilinear`")


def through_a_vector(p, vector):
    net = p.nn.Linear(2, 3)
    p.nn.utils.vector_to_parameters(vector, net.parameters())
    return net.weight, net.bias, p.nn.utils.parameters_to_vector(net.parameters())


case(through_a_vector, fixed(normal(9)), gradient=False)
