"""Model and its callbacks, where they go beyond Paddle's. tests/parity/loops.py compares the rest."""

import numpy as np
import pytest

import dygrad
from dygrad import callbacks, nn

X = np.random.default_rng(0).standard_normal((10, 3)).astype("float32")
Y = X.argmax(1)[:, None]


def data():
    return dygrad.io.TensorDataset([dygrad.to_tensor(X), dygrad.to_tensor(Y)])


def prepared(amp=None, outputs=3):
    dygrad.seed(0)
    model = dygrad.Model(nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, outputs)))
    rate = dygrad.optimizer.lr.ExponentialDecay(0.1, 0.99)
    optimizer = dygrad.optimizer.Adam(rate, parameters=model.parameters())
    model.prepare(optimizer, nn.CrossEntropyLoss(), dygrad.metric.Accuracy(), amp)
    return model


def steps_of(model):
    return model._optimizer._learning_rate.last_epoch


@pytest.mark.training
@pytest.mark.parametrize("amp", [None, "O1", {"level": "O2", "dtype": "bfloat16", "incr_every_n_steps": 2}])
def test_a_model_learns_resumes_and_exports(amp, tmp_path):
    first, second = prepared(amp), prepared(amp)
    first.fit(data(), batch_size=5, epochs=15, save_dir=tmp_path, save_freq=10, verbose=0)
    assert {path.stem for path in tmp_path.iterdir()} == {"0", "10", "final"}
    second.load(tmp_path / "final.pdparams")
    for model in (first, second):
        model.fit(data(), batch_size=5, shuffle=False, verbose=0)
    (expected,) = first.predict(data(), 5, stack_outputs=True)
    assert second.predict_batch(X[:5])[0].tolist() == expected[:5].tolist()
    assert first.evaluate(data(), 4)["acc"] == np.mean(expected.argmax(1) == Y[:, 0]) > 0.8
    assert amp is None or first._scaler.state_dict() == second._scaler.state_dict()
    first.save(tmp_path / "program", training=False)
    found = dygrad.jit.load(tmp_path / "program")(dygrad.to_tensor(X[:5]))
    np.testing.assert_allclose(found.cast("float32").numpy(), expected[:5].astype("float32"), 1e-2, 1e-5)
    assert first.summary()["total_params"] == 59


@pytest.mark.training
def test_num_iters_counts_training_batches_and_does_not_end_the_next_fit():
    model = prepared()
    model.fit(data(), data(), batch_size=4, num_iters=7, verbose=0)
    assert steps_of(model) == 7
    model.fit(data(), batch_size=4, epochs=2, verbose=0)
    assert steps_of(model) == 13


@pytest.mark.training
def test_a_stream_is_batched():
    class Stream(dygrad.io.IterableDataset):
        def __iter__(self):
            return zip(X, Y)

    model = prepared()
    model.fit(Stream(), Stream(), batch_size=4, epochs=2, accumulate_grad_batches=2, verbose=1)
    assert steps_of(model) == 6


@pytest.mark.training
def test_early_stopping_waits_for_an_evaluation_without_progress(tmp_path):
    model, stopper = prepared(), callbacks.EarlyStopping(min_delta=100)
    model.fit(data(), data(), 10, 9, save_dir=tmp_path, verbose=0, callbacks=stopper)
    assert steps_of(model) == 2
    assert (tmp_path / "best_model.pdparams").exists()


@pytest.mark.training
def test_the_log_has_a_line_for_each_period_and_the_bar_fills(capsys):
    model = prepared()
    model.fit(data(), batch_size=2, log_freq=2)
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition(" - loss: ")[0] for line in lines] == [
        "Epoch 1/1",
        "step 2/5",
        "step 4/5",
        "step 5/5",
    ]
    model.evaluate(data(), 5, log_freq=1, verbose=1)
    out = capsys.readouterr().out
    assert f"\rstep 1/2 [{'=' * 15}>" in out
    assert f"\rstep 2/2 [{'=' * 30}]" in out
    assert out.endswith("\nEval samples: 10\n")


@pytest.mark.training
def test_a_weight_of_another_shape_is_refused_or_skipped(tmp_path):
    source, model = prepared(), prepared(outputs=4)
    source.train_batch(X, Y)
    source.save(tmp_path / "model")
    with pytest.raises(ValueError, match="Nothing was loaded"):
        model.load(tmp_path / "model")
    with pytest.warns(UserWarning, match="skipped"):
        model.load(tmp_path / "model", skip_mismatch=True)
    weight = model.network[0].weight.tolist()
    assert weight == source.network[0].weight.tolist()
    state = dygrad.static.load_program_state(tmp_path / "model")
    assert state["0.weight"].tolist() == weight
    assert any(key.endswith("_moment1_0") for key in state)


def test_prediction_needs_no_preparation_and_training_does():
    model = dygrad.Model(nn.Flatten(0))
    assert model.predict(data(), 4, stack_outputs=True, verbose=0)[0].tolist() == X.ravel().tolist()
    with pytest.raises(RuntimeError, match="prepare"):
        model.fit(data(), verbose=0)


def test_flops_adds_up_the_layers_and_leaves_them_as_they_were():
    def count_tanh(layer, inputs, output):
        layer.total_ops += 7

    net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Sigmoid(), nn.Linear(4, 1))
    assert dygrad.flops(net, [2, 3], {nn.Tanh: count_tanh}, print_detail=True) == 24 + 7 + 8
    assert net.training and not net.buffers()
    assert dygrad.flops(nn.Linear(3, 4), [2, 3]) == 24


def test_a_lazy_parameter_is_not_a_number_until_it_is_set():
    with dygrad.LazyGuard():
        net = nn.Linear(2, 2)
    assert np.isnan(net.weight.numpy()).all()
    net.set_state_dict(nn.Linear(2, 2).state_dict())
    assert net.weight._is_initialized()


def test_an_initializers_class_stands_for_its_defaults():
    assert not nn.Linear(2, 2, dygrad.ParamAttr(initializer=nn.initializer.Constant)).weight.numpy().any()


def test_a_norm_that_learns_in_eval_mode_is_saved_with_the_batchs_statistics(tmp_path):
    net, x = nn.BatchNorm(3, trainable_statistics=True), dygrad.randn([4, 3, 2, 2])
    dygrad.jit.save(net, tmp_path / "norm", [dygrad.static.InputSpec([None, 3, 2, 2])])
    assert not net._mean.numpy().any()
    np.testing.assert_allclose(dygrad.jit.load(tmp_path / "norm")(x).numpy(), net(x).numpy(), atol=1e-5)
