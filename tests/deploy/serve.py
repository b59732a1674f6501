"""Run what save.py wrote, in the inference-only build and with no model code: `python -I serve.py DIR`."""

import sys
from pathlib import Path

import numpy as np

import dygrad
from dygrad import inference

assert dygrad.build_info()["variant"] != "full"
cases = sorted(Path(sys.argv[1]).glob("*.npz"))
assert len(cases) == 15
for case in cases:
    prefix, arrays = case.with_name(case.name.partition("-")[0]), np.load(case)
    predictor = inference.create_predictor(inference.Config(f"{prefix}.json", f"{prefix}.pdiparams"))
    results = predictor.run([arrays["x"]])[0], dygrad.jit.load(prefix)(arrays["x"])
    errors = [np.abs(result.numpy() - arrays["y"]).max() for result in results]
    print(f"{case.stem}: the predictor is within {errors[0]:.1e}, and jit.load within {errors[1]:.1e}")
    assert all(list(arrays["y"].shape) == result.shape for result in results)
    assert all(error <= 1e-4 for error in errors)
