"""`fit` and `predict` of ten forecasting models."""

import collections.abc

collections.Iterable = collections.abc.Iterable  # PaddleTS was written for Python 3.9, which still had it.

import numpy as np
import pandas as pd
from paddlets import TSDataset
from paddlets.models import forecasting
from paddlets.models.common.callbacks import Callback
from recording import finish, make_repeatable, normal, record, record_step

NO_DROPOUT = {"dropout_rate": 0.0}
MODELS = {
    "MLPRegressor": {},
    "RNNBlockRegressor": {"rnn_type_or_module": "LSTM"},
    "LSTNetRegressor": {},
    "NBEATSModel": {"layer_widths": 32},
    "TCNRegressor": {},
    "NHiTSModel": {"layer_widths": 32},
    "TransformerModel": NO_DROPOUT,
    "InformerModel": {"d_model": 16, "ffn_channels": 32, **NO_DROPOUT},
    "DeepARModel": {},
    "SCINetModel": {"num_level": 2},
}
# These draw random numbers in forward, or in predict.
RANDOM_LOSS, RANDOM_FORECAST = ["InformerModel"], ["InformerModel", "DeepARModel"]


class Losses(Callback):
    def on_train_begin(self, logs=None):
        make_repeatable(self._trainer._network)

    def on_batch_end(self, batch, logs=None):
        name = type(self._trainer).__name__
        record_step(name, np.isfinite(logs["loss"]) if name in RANDOM_LOSS else logs["loss"])


times = pd.date_range("2020-01-01", periods=115, freq="H")
frame = pd.DataFrame({"time": times, "y": np.sin(np.arange(115, dtype="float32") / 4) + normal(115) / 10})
data = TSDataset.load_from_dataframe(frame, time_col="time", target_cols="y")
for name, options in MODELS.items():
    model = getattr(forecasting, name)(16, 4, batch_size=16, max_epochs=1, callbacks=[Losses()], **options)
    model.fit(data)
    forecast = model.predict(data).to_numpy()
    record(f"{name} forecast", np.isfinite(forecast) if name in RANDOM_FORECAST else forecast)
finish()
