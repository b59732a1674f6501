"""Compare the Llama example's float32 logits with the reference's. Needs PyTorch and transformers.

Run as `python -m benchmarks.llama_accuracy [model]`. It fails if they differ by more than 1e-3.
"""

import sys

import numpy as np
import torch

import dygrad
from examples import llama
from examples.llama_model import Cache, load_llama

TOLERANCE = 1e-3
TEXT = "The gradient of a sum is the sum of the gradients, and 12 + 30 = 42. Où est la gare ?\n" * 4
CACHED_STEPS = 8


def main(name: str = llama.DEFAULT_MODEL) -> bool:
    # transformers would take this project's kernels/ folder for its optional package of that name.
    sys.modules["kernels"] = None  # type: ignore[assignment]
    from transformers import AutoModelForCausalLM

    folder = llama.find_model(name)
    ids = [llama.load_tokenizer(folder).encode(TEXT).ids]
    with torch.no_grad(), dygrad.no_grad():
        reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, use_kernels=False)
        expected = reference(torch.tensor(ids)).logits.numpy()
        model, tokens = load_llama(folder), dygrad.to_tensor(ids)
        cache: Cache = {}
        pieces = dygrad.split(tokens, [-1] + [1] * CACHED_STEPS, axis=1)
        results = {
            "in one pass": model(tokens),
            "with the cache": dygrad.concat([model(piece, cache) for piece in pieces], axis=1),
        }
    print(f"{len(ids[0])} tokens, logits up to {np.abs(expected).max():.1f} in size")
    differences = {way: np.abs(logits.numpy() - expected).max() for way, logits in results.items()}
    for way, difference in differences.items():
        print(f"largest difference {way}: {difference:.1e}")
    return all(difference <= TOLERANCE for difference in differences.values())


if __name__ == "__main__" and not main(*sys.argv[1:]):
    sys.exit(f"That is above the allowed {TOLERANCE}.")
