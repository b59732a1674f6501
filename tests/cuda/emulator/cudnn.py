"""Stands in for cuDNN's frontend. It computes a graph in NumPy, from its sizes, strides and pointers.

It shares no code with dygrad's kernels. It refuses what the real engines refuse, where dygrad relies on that.
"""

import ctypes
import enum
import itertools
from collections import deque

import numpy as np

from dygrad.kernels.core.dtype import as_dtype
from tests.cuda.emulator import runtime

data_type = enum.Enum("data_type", {"HALF": "float16", "BFLOAT16": "bfloat16", "FLOAT": "float32"})
heur_mode = enum.Enum("heur_mode", "A FALLBACK")
numerical_note = enum.Enum(
    "numerical_note", "TENSOR_CORE DOWN_CONVERT_INPUTS REDUCED_PRECISION_REDUCTION NONDETERMINISTIC"
)
WORKSPACE = 1000

built, executed = deque(maxlen=10_000), deque(maxlen=10_000)


class cudnnGraphNotSupportedError(Exception):
    pass


def backend_version():
    return 91900


def create_handle():
    return 7


def create_kernel_cache():
    return object()


def supports(graph):
    """For a test to replace."""
    return True


class Tensor:
    def __init__(self, graph, dim=None, stride=None, kind=None, by_value=False, source=None):
        self.dim, self.stride, self.kind, self.by_value, self.source = dim, stride, kind, by_value, source
        self.is_output, self.uid = False, None
        graph.tensors.append(self)

    def _set(self, **attributes):
        vars(self).update(attributes)
        return self

    def set_output(self, value):
        return self._set(is_output=value)

    def set_dim(self, dim):
        return self._set(dim=dim)

    def set_stride(self, stride):
        return self._set(stride=stride)

    def set_data_type(self, kind):
        return self._set(kind=kind)

    def set_uid(self, uid):
        return self._set(uid=uid)

    def is_dense(self, order):
        sizes = [self.dim[axis] for axis in order]
        return [self.stride[axis] for axis in order] == [np.prod(sizes[i + 1 :]) for i in range(len(sizes))]

    @property
    def is_channels_last(self):
        return self.is_dense([0, *range(2, len(self.dim)), 1])

    def memory(self, pointer):
        if self.by_value:
            return np.full(self.dim, ctypes.c_float.from_address(pointer).value)
        assert pointer % 16 == 0
        return runtime.strided(pointer, as_dtype(self.kind.value).numpy, self.dim, self.stride)


def taps(image, weight, result, pre_padding, post_padding, stride, dilation):
    """The padded image's shape, where the image lies in it, and what each tap reads of it."""
    assert len(image) in (4, 5) and min(*pre_padding, *post_padding) >= 0
    padded = [size + before + after for size, before, after in zip(image[2:], pre_padding, post_padding)]
    counts = [(n - (k - 1) * d - 1) // s + 1 for n, k, d, s in zip(padded, weight[2:], dilation, stride)]
    assert list(result) == [image[0], weight[0], *counts] and image[1] % weight[1] == 0
    inside = (..., *[slice(before, before + size) for before, size in zip(pre_padding, image[2:])])
    reads = [
        ((..., *tap), (..., *[slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in axes]))
        for tap in itertools.product(*map(range, weight[2:]))
        for axes in [zip(tap, dilation, counts, stride)]
    ]
    return [*image[:2], *padded], inside, reads


def convolution(wanted, shape, settings, **given):
    """Any one of image, weight and result from the other two."""
    arrays = {**given, wanted: np.zeros(shape)}
    image, weight, result = arrays["image"], arrays["weight"], arrays["result"]
    size, inside, reads = taps(image.shape, weight.shape, result.shape, **settings)
    groups, padded = image.shape[1] // weight.shape[1], np.zeros(size)
    padded[inside] = image
    x, y = (
        each.reshape(len(each), groups, -1, *each.shape[2:]) for each in (padded, np.array(result, order="C"))
    )
    w, axes = np.array(weight, order="C").reshape(groups, -1, *weight.shape[1:]), "xyz"[: image.ndim - 2]
    for tap, read in reads:
        if wanted == "result":
            y += np.einsum(f"ngi{axes},goi->ngo{axes}", x[read], w[tap])
        elif wanted == "image":
            x[read] += np.einsum(f"ngo{axes},goi->ngi{axes}", y, w[tap])
        else:
            w[tap] = np.einsum(f"ngi{axes},ngo{axes}->goi", x[read], y)
    return [padded[inside] if wanted == "image" else (y if wanted == "result" else w).reshape(shape)]


def normalize(x, scale, bias, epsilon):
    mean = x.mean((0, 2, 3), keepdims=True)
    inverse = (x.var((0, 2, 3), keepdims=True) + epsilon) ** -0.5
    return [(x - mean) * inverse * scale + bias, mean, inverse]


def normalize_backward(g, x, scale, mean, inverse):
    standard, count = (x - mean) * inverse, x.size / x.shape[1]
    scale_grad, bias_grad = (each.sum((0, 2, 3), keepdims=True) for each in (g * standard, g))
    return [scale * inverse * (g - (bias_grad + standard * scale_grad) / count), scale_grad, bias_grad]


def scores(q, k, bias, scale, causal):
    """In float32, in which a large bias swallows a score."""
    found = scale * q @ k.repeat(q.shape[1] // k.shape[1], 1).swapaxes(2, 3)
    found = found if bias is None else (found + bias).astype(np.float32).astype(np.float64)
    return np.where(np.tri(*found.shape[2:], dtype=bool) | (not causal), found, -np.inf)


class pygraph:
    def __init__(self, io_data_type, intermediate_data_type, compute_data_type, handle, **options):
        assert intermediate_data_type is compute_data_type is data_type.FLOAT and handle == create_handle()
        self.kind, self.options = io_data_type, options
        self.tensors, self.names, self.barred, self.stages = [], [], [], []

    def tensor(self, dim, stride, data_type, is_pass_by_value):
        return Tensor(self, dim, stride, data_type, is_pass_by_value)

    def _node(self, name, function, count, *inputs):
        self.names.append(name)
        return [Tensor(self, source=(function, inputs, position)) for position in range(count)]

    def _convolution(self, name, wanted, settings, **given):
        def function(*arrays):
            return convolution(wanted, out.dim, settings, **dict(zip(given, arrays)))

        (out,) = self._node(name, function, 1, *given.values())
        self.settings = settings
        return out

    def conv_fprop(self, image, weight, **settings):
        return self._convolution("conv_fprop", "result", settings, image=image, weight=weight)

    def conv_dgrad(self, loss, filter, **settings):
        return self._convolution("conv_dgrad", "image", settings, result=loss, weight=filter)

    def conv_wgrad(self, image, loss, **settings):
        return self._convolution("conv_wgrad", "weight", settings, image=image, result=loss)

    def add(self, a, b):
        return self._node("add", lambda a, b: [a + b], 1, a, b)[0]

    def relu(self, input):
        return self._node("relu", lambda x: [np.maximum(x, 0)], 1, input)[0]

    def batchnorm(self, input, scale, bias, in_running_mean, in_running_var, epsilon, momentum):
        assert in_running_mean is in_running_var is momentum is None and epsilon.by_value
        return [*self._node("batchnorm", normalize, 3, input, scale, bias, epsilon), None, None]

    def batchnorm_backward(self, grad, input, scale, mean, inv_variance):
        return self._node("batchnorm_backward", normalize_backward, 3, grad, input, scale, mean, inv_variance)

    def sdpa(self, q, k, v, *, attn_scale, bias, use_causal_mask, dropout, generate_stats):
        def function(q, k, v, bias, mask=1, boost=1):
            found = scores(q, k, bias, attn_scale, use_causal_mask)
            stats = np.logaddexp.reduce(found, 3, keepdims=True)
            return [np.exp(found - stats) * mask * boost @ v.repeat(q.shape[1] // v.shape[1], 1), stats]

        assert generate_stats
        return self._node("sdpa", function, 2, q, k, v, bias, *dropout or ())

    def sdpa_backward(self, *inputs, attn_scale, bias, use_causal_mask, dropout, use_deterministic_algorithm):
        def function(q, k, v, o, g, stats, bias, mask=1, boost=1, inverse=1):
            assert k.shape[1] == q.shape[1]
            weights = np.exp(scores(q, k, bias, attn_scale, use_causal_mask) - stats)
            rows = (g * o).sum(3, keepdims=True) * inverse
            grad = weights * (g @ v.swapaxes(2, 3) * mask - rows) * boost * attn_scale
            return [grad @ k, grad.swapaxes(2, 3) @ q, (weights * mask * boost).swapaxes(2, 3) @ g]

        self.is_deterministic = use_deterministic_algorithm
        return self._node("sdpa_backward", function, 3, *inputs, bias, *dropout or ())

    @property
    def stored(self):
        return [tensor for tensor in self.tensors if tensor.is_output or tensor.source is None]

    def _stage(self, name, after):
        assert self.stages[-1:] == after, f"{name} comes after {after}"
        self.stages.append(name)

    def validate(self):
        self._stage("validate", [])
        assert len({tensor.uid for tensor in self.stored} - {None}) == len(self.stored)

    def build_operation_graph(self):
        self._stage("graph", ["validate"])

    def create_execution_plans(self, modes):
        self._stage("plans", ["graph"])

    def deselect_numeric_notes(self, notes):
        assert self.stages[-1] == "plans", "a filter marks only the plans that are there"
        self.barred += notes

    def deselect_workspace_greater_than(self, limit):
        assert limit >= WORKSPACE

    def check_support(self):
        self._stage("support", ["plans"])
        name, tensors = self.names[0], [tensor for tensor in self.stored if not tensor.by_value]
        if name.startswith("conv"):
            fits = all(t.is_channels_last for t in tensors) or all(
                t.is_dense(range(len(t.dim))) for t in tensors
            )
        elif name.startswith("batchnorm"):
            fits = all(t.is_channels_last and t.dim[1] % 8 == 0 for t in tensors) and self.names[-1] != "add"
        else:
            rows = [t for t in tensors if t.kind is self.kind]
            fits = all(t.stride[3] == 1 and not any(step % 8 for step in t.stride[:3]) for t in rows)
        if not (fits and supports(self)) or (name != "sdpa" and self.options):
            raise cudnnGraphNotSupportedError(f"no engine for {self.names}")

    def build_plans(self):
        self._stage("built", ["support"])
        built.append(self)

    def get_workspace_size(self):
        return WORKSPACE

    def execute(self, pointers, workspace, handle):
        assert self.stages[-1] == "built" and handle == create_handle()
        assert set(pointers) == {tensor.uid for tensor in self.stored}
        runtime.device_bytes(workspace, WORKSPACE)[:] = 0xFF
        results = {}

        def value(tensor):
            if tensor is None or tensor.source is None:
                return tensor and tensor.memory(pointers[tensor.uid]).astype(np.float64)
            function, inputs, position = tensor.source
            if function not in results:
                results[function] = function(*map(value, inputs))
            return results[function][position]

        with np.errstate(all="ignore"):
            for tensor, array in [(tensor, value(tensor)) for tensor in self.tensors if tensor.is_output]:
                assert list(array.shape) == tensor.dim
                tensor.memory(pointers[tensor.uid])[...] = array
        executed.append(self)
