"""Compare the rounding of addmm and baddbmm with that of matmul plus add. Needs PyTorch.

Each figure is the largest absolute difference over all elements. The operands are standard normal, rounded
to the dtype first, so that float64 computes the exact result for the same numbers.
"""

import numpy as np
import torch

import dygrad

BETA, ALPHA = 0.7, 0.3
SHAPES = {"addmm": ((), 256, 512, 256), "baddbmm": ((8,), 128, 64, 128)}


def differences(name: str, dtype: str) -> list[float]:
    batch, rows, inner, columns = SHAPES[name]
    rng = np.random.default_rng(0)
    shapes = (rows, columns), (*batch, rows, inner), (*batch, inner, columns)
    addend, x, y = ours = [dygrad.to_tensor(rng.standard_normal(shape)).astype(dtype) for shape in shapes]
    wide = [tensor.astype("float64").numpy() for tensor in ours]
    exact = BETA * wide[0] + ALPHA * wide[1] @ wide[2]
    theirs = [torch.from_numpy(array).to(getattr(torch, dtype)) for array in wide]
    by_torch = getattr(torch, name)(*theirs, beta=BETA, alpha=ALPHA).double().numpy()
    fused = getattr(dygrad, name)(addend, x, y, BETA, ALPHA).astype("float64").numpy()
    separate = (BETA * addend + ALPHA * (x @ y)).astype("float64").numpy()
    pairs = (fused, by_torch), (fused, exact), (separate, by_torch), (separate, exact), (by_torch, exact)
    return [float(np.abs(one - other).max()) for one, other in pairs]


def main() -> None:
    columns = [
        "fused, from PyTorch",
        "fused, from float64",
        "separate, from PyTorch",
        "separate, from float64",
    ]
    print(f"| function | dtype | {' | '.join(columns)} | PyTorch, from float64 |\n{'| --- ' * 7}|")
    for name in SHAPES:
        for dtype in "float32", "float16", "bfloat16":
            print(f"| `{name}` | {dtype} | {' | '.join(f'{d:.1e}' for d in differences(name, dtype))} |")


if __name__ == "__main__":
    main()
