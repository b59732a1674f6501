"""An equation of the fourth order through PaddleScience's Solver: train, then resume and predict."""

import numpy as np
import paddle
import ppsci
from recording import finish, make_repeatable, record, record_step

LINE = ppsci.geometry.Interval(0, 1)


class RecordedLoss(ppsci.loss.MSELoss):
    def forward(self, *arguments):
        losses = super().forward(*arguments)
        record_step("beam", sum(losses.values()))
        return losses


def solver(epochs, **options):
    model = make_repeatable(ppsci.arch.MLP(("x",), ("u",), 3, 20))
    loader = {"dataset": "IterableNamedArrayDataset", "iters_per_epoch": 1, "batch_size": 100}
    equations = ppsci.equation.Biharmonic(dim=1, q=-1.0, D=1.0).equations
    inside = ppsci.constraint.InteriorConstraint(equations, {"biharmonic": 0}, LINE, loader, RecordedLoss())
    optimizer = ppsci.optimizer.Adam(1e-3)(model)
    options |= {"epochs": epochs, "iters_per_epoch": 1, "device": "cpu", "save_freq": 10}
    return ppsci.solver.Solver(model, {inside.name: inside}, "output", optimizer, **options)


with paddle.utils.unique_name.guard():  # Paddle finds an optimizer's state by its generated names.
    solver(10).train()
resumed = solver(15, checkpoint_path="output/checkpoints/epoch_10")
resumed.train()
record("solution", resumed.predict({"x": np.linspace(0, 1, 9, dtype="float32")[:, None]})["u"])
finish()
