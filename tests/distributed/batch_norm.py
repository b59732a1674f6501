import pickle

import numpy as np
import pytest

import dygrad
import dygrad.distributed as dist
from dygrad import nn
from dygrad.autograd import recompute
from dygrad.errors import PreconditionNotMetError, UnimplementedError
from tests.distributed import nccl_stand_in
from tests.distributed.data_parallel import ONE_EACH
from tests.distributed.ranks import (
    assert_close,
    assert_gradients,
    assert_same_bits,
    needs_ranks,
    normal,
    place,
    share,
)


def both(build, **options):
    """The converted model in a DataParallel, and the plain one with the same state."""
    parallel, alone = (
        dygrad.DataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(build()), **options),
        build(),
    )
    alone.set_state_dict(parallel.state_dict())
    return parallel, alone


def network():
    return nn.Sequential(
        nn.Conv2D(2, 4, 3, bias_attr=False),
        nn.BatchNorm2D(4),
        nn.Tanh(),
        nn.Flatten(),
        nn.Linear(16, 5, bias_attr=False),
        nn.BatchNorm1D(5, momentum=0.5),
        nn.Linear(5, 2),
    )


def check_it_trains_as_batch_norm_on_the_whole_batch():
    dygrad.seed(dist.get_rank())
    parallel, alone = both(network, **ONE_EACH)
    for model, part in ((parallel, share), (alone, lambda batch: batch)):
        optimizer = dygrad.optimizer.Momentum(0.05, parameters=model.parameters())
        for step in range(6):
            out = model(part(normal(step, 12, 2, 4, 4) + 1))
            nn.functional.mse_loss(out, part(normal(step + 50, 12, 2))).backward()
            optimizer.step()
            optimizer.clear_grad()
    assert_same_bits(parallel.parameters())
    assert_close(parallel.parameters(), alone.parameters())
    assert alone[5]._variance.tolist() != [1] * 5
    if dist.get_rank() == 0:  # Evaluation is local.
        x = normal(0, 3, 2, 4, 4)
        with dygrad.no_grad():
            assert_close([parallel.eval()(x)], [alone.eval()(x)])


class Doubled(nn.BatchNorm1D):
    def forward(self, x):
        return 2 * super().forward(x)


class ByHand(nn.BatchNorm1D):
    def forward(self, x):
        return nn.functional.batch_norm(x, self._mean, self._variance, self.weight, self.bias, self.training)


def check_norms_with_a_forward_of_their_own():
    x = normal(0, 6, 3) + 1
    for build in (lambda: nn.BatchNorm(3, "relu"), lambda: nn.BatchNorm(3, "tanh"), lambda: Doubled(3)):
        parallel, alone = both(build)
        parallel = pickle.loads(pickle.dumps(parallel))
        out, whole = parallel(share(x)), alone(x)
        out.exp().mean().backward()
        whole.exp().mean().backward()
        assert_close([out, *parallel.parameters()], [share(whole), *alone.parameters()])
        assert_gradients(parallel, alone)


@needs_ranks(2)
def check_a_norm_that_takes_the_statistics_itself_is_refused():
    layer, x = nn.SyncBatchNorm.convert_sync_batchnorm(ByHand(3)), normal(0, 6, 3)
    assert_close([layer.eval()(x)], [x], 1e-4)
    with pytest.raises(UnimplementedError, match="ByHand.forward computes"):
        layer.train()(x)


def check_uneven_and_empty_batches():
    rank, size = place()
    parallel, alone = both(network, **ONE_EACH)
    for counts in ([5, 1, 3], [7, 0, 2], [0, 6, 0], [1, 4, 1]):
        bounds = np.cumsum([0, *(counts[:size] if size > 1 else [6])]).tolist()
        x, weights = normal(counts, bounds[-1], 2, 4, 4), normal(1, bounds[-1], 2)
        own = slice(*bounds[rank : rank + 2])
        parallel.clear_gradients()
        alone.clear_gradients()
        out, whole = parallel(x[own]), alone(x)
        (out * weights[own]).sum().backward()
        ((whole * weights).sum() / size).backward()
        assert_close([out, *parallel.parameters()], [whole[own], *alone.parameters()])
        assert_gradients(parallel, alone, 3e-5)
    before = [parameter.clone() for parameter in parallel.parameters()]
    parallel.clear_gradients()
    parallel(normal(0, 0, 2, 4, 4)).sum().backward()
    assert_close(parallel.parameters(), before, 0)
    assert not any(parameter.grad.any() for parameter in parallel.parameters() if parameter.trainable)


def check_a_lone_value_passes_through():
    layer, x = nn.SyncBatchNorm(3), share(normal(0, 1, 3))
    assert_close([layer(x), layer._variance], [x, dygrad.ones([3])], 0)


def check_second_derivatives_and_recompute():
    _, size = place()
    parallel, alone = both(lambda: network().astype("float64"), **ONE_EACH)
    for call in (lambda model, x: model(x), recompute):
        for model, part, scale in ((parallel, share, 1), (alone, lambda batch: batch, size)):
            model.clear_gradients()
            x = dygrad.to_tensor(part(normal(0, 6, 2, 4, 4, dtype="float64")), stop_gradient=False)
            out = call(model, x)
            (slope,) = dygrad.grad(out.sin().sum(), x, create_graph=True)
            ((slope.square().sum() + out.sum()) / scale).backward()
        assert_gradients(parallel, alone, 1e-10)


def check_layouts_dtypes_devices_and_a_large_mean():
    for device, dtype, shape, layout, shift, tolerance in [
        ("cpu", "float32", (6, 2, 3, 4), "NHWC", 0, 1e-5),
        ("cpu", "float32", (6, 4, 5), "NCL", 1000, 2e-4),
        ("cpu", "bfloat16", (6, 4, 2, 2, 2), "NCDHW", 0, 0.02),
        ("numpy", "float32", (6, 4), "NC", 0, 1e-5),
    ]:
        dygrad.set_device(device)
        found, seed = [], normal(1, *shape, dtype=dtype)
        plain = nn.BatchNorm(4, data_layout=layout)
        for layer, part in ((nn.SyncBatchNorm(4, data_format=layout), share), (plain, lambda batch: batch)):
            x = dygrad.to_tensor(part(normal(0, *shape, dtype=dtype) + shift), stop_gradient=False)
            with dygrad.amp.auto_cast(dtype == "bfloat16", level="O2", dtype="bfloat16"):
                out = layer(x)
            out.backward(part(seed))
            found.append([out, x.grad, layer._mean, layer._variance])
        assert_close(found[0][:2], map(share, found[1][:2]), tolerance)
        assert_close(found[0][2:], found[1][2:], 2e-5)
        assert_same_bits(found[0][2:])


@needs_ranks(2)
def check_ranks_in_different_layers_get_an_error():
    channels = 2 + (dist.get_rank() == 1)
    with pytest.raises(PreconditionNotMetError, match=r"SyncBatchNorm of float32 \[2\].*\[3\]"):
        nn.SyncBatchNorm(channels)(normal(0, 4, channels))


def check_its_tangents_are_those_of_the_whole_batch():
    dygrad.seed(0)
    model, alone = nn.SyncBatchNorm(2), nn.BatchNorm1D(2)
    x, direction = normal(0, 12, 2), normal(1, 12, 2)

    def derivatives(layer, x, direction):
        def slope(x):
            return dygrad.func.jvp(layer, (x,), (direction,))[1]

        return dygrad.func.jvp(slope, (x,), (direction,))

    found, expected = derivatives(model, share(x), share(direction)), derivatives(alone, x, direction)
    assert_close([*found, model._mean], [*map(share, expected), alone._mean])


@needs_ranks(2)
def check_nccl_sums_the_statistics_on_cards():
    dygrad.set_device("numpy")
    with nccl_stand_in.installed(of_world=True):
        check_it_trains_as_batch_norm_on_the_whole_batch()
        layer, x = nn.SyncBatchNorm(3), normal(0, 6, 3)
        part, counts = x[: 6 * (dist.get_rank() == 1)].detach(), x._device.backend.plugin.calls
        part.stop_gradient, downloads = False, counts["download"]
        (out := layer(part)).exp().sum().backward()
        assert counts["download"] == downloads
        assert_close([out], [nn.BatchNorm1D(3)(x)[: len(out)]])
