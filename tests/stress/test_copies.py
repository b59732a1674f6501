"""Tensors, layers and optimizers survive pickle and deepcopy, and the copy stands alone."""

import copy
import functools
import pickle

import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.kernels.core.dtype import ALL
from tests.support import assert_values, leaf


def pickled(value, protocol):
    return pickle.loads(pickle.dumps(value, protocol))


@pytest.fixture(params=["deepcopy", 2, pickle.HIGHEST_PROTOCOL])
def duplicate(request):
    return (
        copy.deepcopy if request.param == "deepcopy" else functools.partial(pickled, protocol=request.param)
    )


@pytest.mark.parametrize("dtype", ALL, ids=lambda dtype: dtype.name)
def test_every_dtype_and_layout(dtype, duplicate):
    base = dygrad.arange(24).reshape([2, 3, 4]).astype(dtype)
    views = [base, base[1, 2, 3], base[:0], base.transpose([2, 0, 1]), base[:, ::-1, 1::2]]
    views += [base[0, 0].expand([3, 4]), base.unfold(2, 2, 1)]
    values = base.tolist()
    for view, twin in zip(views, duplicate(views), strict=True):
        assert (twin.dtype, twin.shape, twin.place) == (dtype, view.shape, view.place)
        assert twin.numpy().tobytes() == view.numpy().tobytes()
        twin.zero_()
    assert base.tolist() == values


def test_a_view_does_not_bring_its_base_along():
    assert len(pickle.dumps(dygrad.zeros([100_000])[:2])) < 1000


class Tagged(dygrad.Tensor):
    pass


def test_a_subclass_with_attributes_that_refer_to_itself(duplicate):
    tensor = Tagged([1.0])
    tensor.by_tensor = {tensor: [tensor]}
    twin = duplicate(tensor)
    assert type(twin) is Tagged and twin.by_tensor[twin][0] is twin


@pytest.mark.training
def test_a_copy_is_a_leaf_without_the_gradient_or_the_hooks(duplicate):
    x = leaf([1.0, 2.0])
    x.register_hook(lambda gradient: gradient * 10)
    y = x * 3
    y.backward(retain_graph=True)
    twins, gradient = duplicate(([x, y], x.grad))
    assert_values(gradient, [30, 30])
    for twin in twins:
        assert twin.is_leaf and twin.grad is None
        twin.backward()
        assert_values(twin.grad, [1, 1])
    assert_values(x.grad, [30, 30])


@pytest.mark.training
def test_a_sparse_gradient(duplicate):
    table = nn.Embedding(5, 2, sparse=True)
    for rows in ([1, 1], [3]):
        table(dygrad.to_tensor(rows)).backward()
    twin = duplicate(table.weight.grad)
    assert twin.is_selected_rows() and twin.to_dense()[:, 0].tolist() == [0, 2, 0, 1, 0]


def doubled(layer, inputs, output):
    return output * 2


class Model(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(6, 4, sparse=True)
        self.tied = nn.ParameterList([self.table.weight])
        self.cell = nn.LSTM(4, 4)
        self.block = nn.Sequential(
            nn.utils.weight_norm(nn.Linear(4, 4)), nn.utils.spectral_norm(nn.Linear(4, 4)), nn.BatchNorm1D(4)
        )
        self.again = nn.LayerDict({"block": self.block})
        self.frozen = self.create_parameter([4], dygrad.ParamAttr(trainable=False))
        self.register_buffer("calls", dygrad.zeros([]), persistable=False)
        self.handle = self.block.register_forward_post_hook(doubled, always_call=True)
        self.register_forward_pre_hook(self.count)

    def count(self, layer, inputs):
        self.calls += 1

    def forward(self):
        hidden = self.cell(self.table(dygrad.to_tensor([[0, 1], [2, 2], [5, 3]])))[0][:, -1]
        return (self.block(hidden) + self.frozen).matmul(self.tied[0], transpose_y=True).sin().mean()


def test_a_layer_keeps_its_ties_hooks_and_buffers(duplicate):
    model = Model().eval()
    expected = model().item()
    twin = duplicate(model)
    assert twin.tied[0] is twin.table.weight is not model.table.weight
    assert twin.again["block"] is twin.block and twin.frozen.stop_gradient and not twin.training
    assert list(twin.state_dict()) == list(model.state_dict())
    assert (twin().item(), twin.calls.item(), model.calls.item()) == (expected, 2, 1)
    twin.handle.remove()
    assert twin().item() != expected == model().item()


@pytest.mark.training
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ["SGD", "Momentum", "Adagrad", "Adadelta", "RMSProp", "Adamax", "AdamW"])
def test_training_goes_on_as_in_the_original(name, dtype, duplicate):
    def train(model, optimizer, schedule, scaler):
        for _ in range(2):
            with dygrad.amp.auto_cast(dtype != "float32", level="O2", dtype="bfloat16"):
                losses = model(), model()
            for loss in losses:
                scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad(False)
            schedule.step()
        return [tensor.numpy().tobytes() for tensor in model.state_dict().values()]

    dygrad.seed(0)
    model, schedule = Model(), dygrad.optimizer.lr.StepDecay(0.1, 1, 0.5)
    first, *others = model.parameters()
    groups = [{"params": [first], "learning_rate": 0.5}, {"params": others}]
    optimizer = getattr(dygrad.optimizer, name)(schedule, parameters=groups, grad_clip=nn.ClipGradByNorm(1))
    if dtype != "float32":
        dygrad.amp.decorate(model, optimizer, "O2", dtype, master_grad=True)
    whole = model, optimizer, schedule, dygrad.amp.GradScaler(init_loss_scaling=4, incr_every_n_steps=3)
    before = train(*whole)
    twin = duplicate(whole)
    assert train(*twin) == train(*whole) != before


@pytest.mark.training
def test_lbfgs_keeps_its_history(duplicate):
    def step(x, optimizer):
        def closure():
            optimizer.clear_grad()
            loss = (x**4).sum()
            loss.backward()
            return loss

        optimizer.step(closure)
        return x.tolist()

    x = leaf([1.0, 2.0])
    whole = x, dygrad.optimizer.LBFGS(0.1, max_iter=2, parameters=[x])
    before = step(*whole)
    assert step(*duplicate(whole)) == step(*whole) != before


def test_small_values(duplicate):
    values = [dygrad.float16, dygrad.CPUPlace(), dygrad.device("cpu"), dygrad.get_rng_state()]
    values += [dygrad.ones([2]).size, dygrad.ones([2]).shape]
    assert duplicate(values) == values
    assert duplicate(nn.functional.relu) is nn.functional.relu and duplicate(dygrad.exp_) is dygrad.exp_
    assert duplicate(dygrad.ones([2]).topk(1)).indices.tolist() == [0]
    np.testing.assert_allclose(duplicate(dygrad.distribution.Normal(1.0, 2.0)).variance.numpy(), 4)
