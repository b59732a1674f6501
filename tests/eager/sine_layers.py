"""PyLayers for the random programs, one for each way to carry a value to backward."""

import numpy as np

import dygrad
from dygrad.autograd import PyLayer

__all__ = ["InPlace", "Intermediate", "KeepsInput", "NumPy", "SavesInput", "SavesOutput"]


def layer(forward, backward, name="Custom"):
    return type(name, (PyLayer,), {"forward": staticmethod(forward), "backward": staticmethod(backward)})


def saving(ctx, saved, result):
    ctx.save_for_backward(saved)
    return result


SavesInput = layer(lambda ctx, x: saving(ctx, x, x.sin()), lambda ctx, g: g * ctx.saved_tensor()[0].cos())
KeepsInput = layer(lambda ctx, x: setattr(ctx, "x", x) or x.sin(), lambda ctx, g: g * ctx.x.cos())
SavesOutput = layer(
    lambda ctx, x: saving(ctx, y := x.tanh(), y), lambda ctx, g: g * (1 - ctx.saved_tensor()[0] ** 2)
)
InPlace = layer(lambda ctx, x: x.scale_(1.0, 1.0), lambda ctx, g: g)
Intermediate = layer(lambda ctx, x: saving(ctx, x.cos(), x.sin()), lambda ctx, g: g * ctx.saved_tensor()[0])
NumPy = layer(
    lambda ctx, x: saving(ctx, x, x.sin()),
    lambda ctx, g: g * dygrad.to_tensor(np.cos(ctx.saved_tensor()[0].numpy())),
)
