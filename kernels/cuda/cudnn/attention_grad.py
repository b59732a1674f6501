"""Training only. The gradient of attention by cuDNN."""

from typing import Any

from dygrad.kernels.core import flags
from dygrad.kernels.core.dtype import bool_, float32
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import kernel
from dygrad.kernels.cuda.cudnn.attention import Small, example, heads_second, small_like, squares
from dygrad.kernels.cuda.cudnn.routes import HALVES, Launch, Library, Sampler, execute, own_kernel, route
from dygrad.kernels.cuda.elementwise.elementwise import copy, dense, mixed
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.libraries.cudnn import Graph
from dygrad.kernels.cuda.runtime.backend import backend_of, scratch
from dygrad.kernels.dispatch.fusion.scheduler import restrided
from dygrad.kernels.ops.attention import attention

_LOG_SUMS = kernel("cudnn/attention_grad.cu", "log_sums<float>")


def _wire(graph: Any, *args: Any) -> Any:
    bias, kept, boost, inverse, scale, causal, deterministic = args[6:]
    options = {"attn_scale": scale, "use_causal_mask": causal, "use_deterministic_algorithm": deterministic}
    dropout = None if kept is None else (kept, boost, inverse)
    return graph.sdpa_backward(*args[:6], bias=bias, dropout=dropout, **options)


_GRAPH = Graph(_wire, 512, dynamic=True)


def _kind(*args: Any) -> tuple[Any, ...] | None:
    g, query, key, value, mask, out, peak, total, wants_scores, *settings = args[4:]
    is_as_saved = out.dtype is g.dtype and peak.dtype is total.dtype is float32
    small = small_like(query, key, value, mask, *settings) if is_as_saved else None
    return small and (small, bool(wants_scores))


def _example(sample: Sampler, small: Small, wants_scores: bool) -> tuple[Any, ...]:
    args = example(sample, small)
    saved = attention(*args)
    return sample(*saved[0]._shape), *args[:4], *saved, wants_scores, *args[4:]


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    """The op gives a gradient for each head of the query, where cuDNN would sum those of a group."""
    (batch, keys, groups, width), steps = x._shape, x._strides
    if groups == heads:
        return x
    out = scratch(x, x.dtype, batch, keys, groups, heads // groups, width)
    copy(out, restrided(x, out._shape, (*steps[:3], 0, steps[3])))
    return restrided(out, (batch, keys, heads, width), (*out._strides[:2], width, 1))


def _run(*args: Any) -> bool:
    gradients, (g, query, key, value, mask, out, peak, total, wants_scores, *settings) = args[:3], args[4:]
    if wants_scores:
        return False
    scale, causal, threshold, boost = settings[:4]
    made, lines = squares(query, key._shape[1], mask, *settings), peak._numel
    log_sums, saved = scratch(g, float32, *peak._shape), (dense(peak), dense(total))
    backend_of(g).launch(
        _LOG_SUMS, lines, made.shifts, lines, address(log_sums), *[mixed(x, float32) for x in saved]
    )
    key, value = (_for_each_head(x, query._shape[2]) for x in (key, value))
    narrow = [x if x.dtype is g.dtype else scratch(g, g.dtype, *x._shape) for x in gradients]
    factors = (float(boost), 1 / boost) if threshold else (None, None)
    inputs = *map(heads_second, (query, key, value, out, g)), log_sums, made.bias, made.kept, *factors
    options = float(scale), bool(causal), flags.get("FLAGS_cudnn_deterministic")
    if not execute(_GRAPH, [heads_second(x) for x in narrow], inputs, *options):
        return False
    for gradient, computed in zip(gradients, narrow):
        if computed is not gradient:
            copy(gradient, computed)
    return True


def _fallback(own: Launch, *args: Any) -> None:
    """The own kernel adds a mask without shifting it, so it cannot use what cuDNN saved for a row of -1e9."""
    mask, saved = args[8], args[9:12]
    if mask is not None and mask.dtype is not bool_:
        saved = tuple([scratch(x, x.dtype, *x._shape) for x in saved])
        own_kernel("attention", args[5].dtype)(*saved, *args[5:9], *args[13:])
    own(*args[:9], *saved, *args[12:])


route("attention_grad", Library(HALVES, _kind, _example, _run, fallback=_fallback))
