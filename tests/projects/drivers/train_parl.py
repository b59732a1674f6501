"""DQN and PPO on fixed batches, with an agent that is saved and restored."""

import os
import sys

os.environ["PARL_BACKEND"] = "paddle"
sys.modules["pyarrow"] = None  # It is here for PaddleFormers. PARL would take it for a much older release.

import paddle
import parl
from parl.algorithms import DQN, PPO
from recording import finish, integers, make_repeatable, normal, record, record_step


def perceptron(outputs):
    return paddle.nn.Sequential(paddle.nn.Linear(4, 64), paddle.nn.ReLU(), paddle.nn.Linear(64, outputs))


class Model(parl.Model):
    def __init__(self):
        super().__init__()
        self.actor, self.critic = perceptron(3), perceptron(1)

    def forward(self, observation):
        return self.actor(observation)

    policy = forward

    def value(self, observation):
        return self.critic(observation)


def tensors(*arrays):
    return map(paddle.to_tensor, arrays)


dqn = DQN(make_repeatable(Model()), gamma=0.9, lr=1e-2)
for step in range(20):
    if step % 5 == 0:
        dqn.sync_target()
    ended = integers(2, 32, 1).astype("float32")
    batch = tensors(normal(32, 4), integers(3, 32, 1), normal(32, 1), normal(32, 4), ended)
    record_step("DQN", dqn.learn(*batch))

ppo = PPO(make_repeatable(Model()), initial_lr=1e-2)
for _ in range(20):
    batch = tensors(normal(32, 4), integers(3, 32), normal(32), normal(32), normal(32) / 10 - 1, normal(32))
    record_step("PPO", ppo.learn(*batch))

parl.Agent(dqn).save("agent")
restored = parl.Agent(DQN(Model(), gamma=0.9, lr=1e-2))
restored.restore("agent")
record("values", restored.alg.predict(*tensors(normal(2, 4))))
finish()
