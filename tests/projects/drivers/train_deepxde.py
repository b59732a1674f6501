"""A Poisson equation with a Dirichlet and a Neumann condition: train, save, restore and predict."""

import os

os.environ["DDE_BACKEND"] = "paddle"

import deepxde as dde
import numpy as np
from recording import finish, make_repeatable, record, record_step


class Losses(dde.callbacks.Callback):
    def on_epoch_end(self):
        record_step("poisson", sum(self.model.train_state.loss_train))


def build():
    line = dde.geometry.Interval(0, 1)
    conditions = [
        dde.icbc.DirichletBC(line, lambda x: 0, lambda x, on_edge: on_edge and x[0] < 0.5),
        dde.icbc.NeumannBC(line, lambda x: 1, lambda x, on_edge: on_edge and x[0] > 0.5),
    ]
    data = dde.data.PDE(line, lambda x, u: dde.grad.hessian(u, x) + 3 * x, conditions, 32, 2, "uniform")
    model = dde.Model(data, dde.nn.FNN([1, 32, 32, 1], "tanh", "Glorot uniform"))
    model.compile("adam", lr=1e-2)
    return model


model, restored = build(), build()
make_repeatable(model.net)
model.train(iterations=20, display_every=1, callbacks=[Losses()])
restored.restore(model.save("model"))
record("solution", restored.predict(np.linspace(0, 1, 9)[:, None]))
finish()
