"""Compares the Llama example's logits with those of transformers, which must be installed, with torch.

python -m tests.examples.compare_llama [model]
"""

import sys
from pathlib import Path

import numpy as np
import torch

import dygrad
from examples import llama

# transformers would take this project's kernels/ folder for an optional package of that name.
sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != Path(__file__).resolve().parents[2]]

from transformers import AutoModelForCausalLM  # noqa: E402

folder = llama.find_model(sys.argv[1] if len(sys.argv) > 1 else llama.DEFAULT_MODEL)
text = "The gradient of a sum is the sum of the gradients, and 12 + 30 = 42. Où est la gare ? " * 4
tokens = [llama.load_tokenizer(folder).encode(text).ids]
with torch.no_grad(), dygrad.no_grad():
    theirs = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)(torch.tensor(tokens)).logits
    ours = llama.load_llama(folder)(dygrad.to_tensor(tokens))
difference = np.abs(ours.numpy() - theirs.numpy()).max()
print(f"The largest difference among {ours.shape} logits is {difference:.1e}.")
sys.exit(0 if difference <= 1e-3 else 1)
