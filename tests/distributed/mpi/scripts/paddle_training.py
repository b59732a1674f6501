"""A Paddle script. It saves a checkpoint after each epoch, resumes from it, and can die in mid-epoch."""

import os
import signal
import sys

import numpy as np
import paddle
import paddle.distributed as dist
from paddle.distributed import fleet

folder, fatal_epoch = sys.argv[1], int(sys.argv[2])
strategy = fleet.DistributedStrategy()
strategy.hybrid_configs = {"dp_degree": 2, "mp_degree": 1, "pp_degree": 1}
strategy.fuse_grad_size_in_MB = strategy.last_comm_group_size_MB = 1e-4
fleet.init(is_collective=True, strategy=strategy)

paddle.seed(fleet.worker_index())
model = paddle.nn.Sequential(
    paddle.nn.Embedding(30, 4, sparse=True),
    paddle.nn.Flatten(),
    paddle.nn.Linear(8, 6),
    paddle.nn.BatchNorm1D(6),
    paddle.nn.Linear(6, 2),
)
model = fleet.distributed_model(paddle.nn.SyncBatchNorm.convert_sync_batchnorm(model))
optimizer = fleet.distributed_optimizer(paddle.optimizer.Adam(0.05, parameters=model.parameters()))
ids = np.random.default_rng(0).integers(0, 30, (45, 2))
data = [(row, row[0] % 2) for row in ids]
sampler = paddle.io.DistributedBatchSampler(data, 4, shuffle=True)
loader = paddle.io.DataLoader(data, batch_sampler=sampler)

checkpoint, first_epoch = os.path.join(folder, "checkpoint"), 0
if os.path.exists(checkpoint):
    state = paddle.load(checkpoint)
    model.set_state_dict(state["model"])
    optimizer.set_state_dict(state["optimizer"])
    first_epoch = state["epoch"] + 1
for epoch in range(first_epoch, 4):
    sampler.set_epoch(epoch)
    for step, (x, label) in enumerate(loader):
        if (epoch, step, dist.get_rank()) == (fatal_epoch, 2, 1):
            os.kill(os.getpid(), signal.SIGKILL)
        loss = paddle.nn.functional.cross_entropy(model(x), label)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
    dist.all_reduce(loss, dist.ReduceOp.AVG)
    if fleet.is_first_worker():
        paddle.save(
            {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, checkpoint
        )
        print("epoch", epoch, loss.item())
paddle.save(model.state_dict(), os.path.join(folder, f"final.{dist.get_rank()}"))
