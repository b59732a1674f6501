"""Small models in the style of PaddleClas, PARL and DeepXDE, each trained for a few steps."""

import copy

import numpy as np

from tests.parity.table import case, fixed, integers, normal, uniform


def from_equal_weights(p, model):
    rng = np.random.default_rng(0)
    for parameter in model.parameters():
        if not parameter.stop_gradient:
            parameter.set_value(rng.uniform(-0.4, 0.4, parameter.shape).astype(parameter.numpy().dtype))
    return model


def fit(model, optimizer, loss_of, schedule=None):
    losses = []
    for _ in range(3):
        loss = loss_of()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        if schedule is not None:
            schedule.step()
        losses.append(float(loss))
    return losses, dict(model.state_dict())


def mobilenet_v3(p, images, labels):
    nn, F = p.nn, p.nn.functional

    def conv_bn(inputs, outputs, size, stride=1, groups=1):
        undecayed = lambda: p.ParamAttr(regularizer=p.regularizer.L2Decay(0.0))  # noqa: E731
        return nn.Sequential(
            nn.Conv2D(inputs, outputs, size, stride, (size - 1) // 2, groups=groups, bias_attr=False),
            nn.BatchNorm(num_channels=outputs, act=None, param_attr=undecayed(), bias_attr=undecayed()),
            nn.Hardswish(),
        )

    class Unit(nn.Layer):
        def __init__(self):
            super().__init__()
            self.expand, self.depthwise = conv_bn(8, 16, 1), conv_bn(16, 16, 5, groups=16)
            self.squeeze = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Conv2D(16, 4, 1), nn.ReLU())
            self.add_sublayer("excite", nn.Conv2D(in_channels=4, out_channels=16, kernel_size=1))
            self.project = conv_bn(16, 8, 1)

        def forward(self, identity):
            x = self.depthwise(self.expand(identity))
            gate = F.hardsigmoid(self.excite(self.squeeze(x)), slope=0.2, offset=0.5)
            return p.add(identity, self.project(p.multiply(x=x, y=gate)))

    head = nn.AdaptiveAvgPool2D(1), nn.Flatten(start_axis=1, stop_axis=-1), nn.Linear(8, 5)
    model = from_equal_weights(p, nn.Sequential(conv_bn(3, 8, 3, 2), Unit(), *head))
    schedule = p.optimizer.lr.LinearWarmup(p.optimizer.lr.CosineAnnealingDecay(0.1, 5), 1, 0.01, 0.1)
    optimizer = p.optimizer.Momentum(
        schedule, 0.9, model.parameters(), weight_decay=p.regularizer.L2Decay(0.01)
    )
    soft = 0.9 * F.one_hot(labels, 5).reshape([-1, 5]) + 0.02

    def loss_of():
        return p.sum(-F.log_softmax(model(images), axis=-1) * soft, axis=-1).mean()

    trained = fit(model, optimizer, loss_of, schedule)
    model.eval()
    return trained, p.topk(F.softmax(model(images)), 2)


def vision_transformer(p, images, labels):
    nn, F = p.nn, p.nn.functional

    class ViT(nn.Layer):
        def __init__(self):
            super().__init__()
            self.patches = nn.Conv2D(3, 8, kernel_size=4, stride=4)
            self.cls_token = self.create_parameter(
                (1, 1, 8), default_initializer=nn.initializer.Constant(0.0)
            )
            self.add_parameter("pos_embed", self.create_parameter(shape=(1, 8, 2, 2)))
            self.norm, self.qkv = nn.LayerNorm(8, epsilon=1e-6), nn.Linear(8, 24, bias_attr=False)
            self.mlp = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Dropout(0.0), nn.Linear(16, 8))
            self.head = nn.Linear(8, 5)
            self.apply(self.start)

        def start(self, layer):
            if isinstance(layer, nn.Linear):
                nn.initializer.TruncatedNormal(std=0.02)(layer.weight)

        def forward(self, x):
            x = self.patches(x)
            x = x + F.interpolate(self.pos_embed, x.shape[2:], mode="bicubic")
            tokens = self.cls_token.expand((p.shape(x)[0], -1, -1)).astype(x.dtype)
            x = p.concat((tokens, x.flatten(2).transpose((0, 2, 1))), axis=1)
            count, width = x.shape[1:]
            qkv = self.qkv(self.norm(x)).reshape((-1, count, 3, 2, width // 2)).transpose((2, 0, 3, 1, 4))
            attention = F.softmax(qkv[0].matmul(qkv[1].transpose((0, 1, 3, 2))) * 0.5, axis=-1)
            x = x + attention.matmul(qkv[2]).transpose((0, 2, 1, 3)).reshape((-1, count, width))
            return self.head((x + self.mlp(x))[:, 0])

    model = from_equal_weights(p, ViT())
    undecayed = {value.name for value in model.parameters() if len(value.shape) == 1}
    optimizer = p.optimizer.AdamW(
        0.01,
        epsilon=1e-4,
        parameters=model.parameters(),
        weight_decay=0.3,
        apply_decay_param_fun=lambda name: name not in undecayed,
        grad_clip=nn.ClipGradByGlobalNorm(clip_norm=0.5),
    )
    return fit(model, optimizer, lambda: F.cross_entropy(model(images), label=labels))


def ppo(p, observations, actions, returns):
    nn = p.nn

    class Agent(nn.Layer):
        def __init__(self):
            super().__init__()
            self.body, self.mean, self.value = nn.Linear(4, 8), nn.Linear(8, 2), nn.Linear(8, 1)
            self.log_std = p.create_parameter(
                [1, 2], "float32", default_initializer=nn.initializer.Constant(0)
            )

        def forward(self, x):
            hidden = p.tanh(self.body(x))
            return p.distribution.Normal(self.mean(hidden), p.exp(self.log_std)), self.value(hidden)

    model = from_equal_weights(p, Agent())
    with p.no_grad():
        old_policy, old_values = copy.deepcopy(model)(observations)
        old_log_probs, advantages = old_policy.log_prob(actions).sum(1), returns - old_values.reshape([-1])
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

    def loss_of():
        policy, values = model(observations)
        ratio = p.exp(policy.log_prob(actions).sum(1) - old_log_probs)
        gain = p.minimum(ratio * advantages, p.clip(ratio, 0.9, 1.1) * advantages).mean()
        return (
            0.5 * (values.reshape([-1]) - returns).pow(2).mean()
            - gain
            - 0.01 * policy.entropy().sum(1).mean()
        )

    clip = nn.ClipGradByNorm(0.5)
    optimizer = p.optimizer.Adam(0.03, epsilon=1e-5, parameters=model.parameters(), grad_clip=clip)
    return fit(model, optimizer, loss_of)


def poisson(p, x):
    layers = p.nn.Linear(2, 8), p.nn.Tanh(), p.nn.Linear(8, 8), p.nn.Silu(), p.nn.Linear(8, 1)
    model = p.nn.Sequential(*layers)
    model.to(dtype="float64")
    optimizer = p.optimizer.LBFGS(
        1.0, max_iter=4, line_search_fn="strong_wolfe", parameters=from_equal_weights(p, model).parameters()
    )
    x.stop_gradient = False
    losses = []

    def closure():
        u = model(x)
        slopes = p.grad(u, x, create_graph=True)[0]
        laplacian = sum(p.grad(slopes[:, i : i + 1], x, create_graph=True)[0][:, i : i + 1] for i in (0, 1))
        loss = p.mean(p.square(laplacian + p.sin(np.pi * x[:, :1]))) + p.mean(p.square(u[:4]))
        optimizer.clear_grad()
        loss.backward()
        losses.append(loss.item())
        return loss

    optimizer.step(closure)
    return losses, dict(model.state_dict())


for network in (mobilenet_v3, vision_transformer):
    case(network, normal(4, 3, 12, 12), integers(4, 1, high=5), gradient=False, label=network.__name__)
case(ppo, normal(16, 4), normal(16, 2), normal(16), gradient=False, label="ppo")
case(poisson, fixed(uniform(12, 2)), gradient=False, dtype="float64", label="poisson")
