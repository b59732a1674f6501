"""Training only. Launches the gradient of attention."""

from typing import Any

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.attention.attention import is_too_large, pack_attention, pack_heads, plan_tasks
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.composite import run_composite
from dygrad.kernels.cuda.elementwise.elementwise import dense, mixed
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import teams_for, tiles, words
from dygrad.kernels.dispatch.op import OPS

FILE = "attention/attention_grad.cu"

_ROWS, _GRAD = by_dtype(FILE, "attention_rows<{}>", FLOATS), by_dtype(FILE, "attention_grad<{}>", FLOATS)


def _attention_grad(
    query_grad: Tensor, key_grad: Tensor, value_grad: Tensor, scores_grad: Tensor, *args: Any
) -> None:
    g, query, key, value, mask, out, peak, total, wants_scores, *settings = args
    if is_too_large(query, value):
        run_composite("attention_grad", (query_grad, key_grad, value_grad, scores_grad), *args)
        return
    launch, dtype, lines = backend_of(g).launch, g.dtype, peak._numel
    (_, queries, heads, width), (_, keys, _, value_width) = query._shape, value._shape
    saved = [dense(x) for x in (out, peak, total)]
    grads, teams = pack_heads(g, heads), teams_for(value_width, 1)
    rows = scratch(g, scores_grad.dtype, lines, 3)
    sizes = words(*teams), lines, queries, heads
    launch(
        _ROWS[dtype], teams.threads(lines), *sizes, address(rows), grads, *[mixed(x, dtype) for x in saved]
    )

    problem, slabs = pack_attention(query, key, value, mask, *settings), max(tiles(width), 1)
    threads, tasks = plan_tasks(query, queries, slabs)
    outputs = address(query_grad), 0, slabs, 0, address(scores_grad) if wants_scores else 0
    launch(_GRAD[dtype], threads, problem, tasks, 0, grads, address(rows), *outputs)
    threads, tasks = plan_tasks(query, keys, slabs + tiles(value_width))
    outputs = address(key_grad), address(value_grad), slabs, int(key_grad.dtype is not dtype), 0
    launch(_GRAD[dtype], threads, problem, tasks, 1, grads, address(rows), *outputs)


OPS["attention_grad"].register(KIND, FLOATS, _attention_grad)
