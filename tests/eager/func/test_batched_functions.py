"""vmap of the public functions and the layers, on the samples of the op suite and of the parity suite."""

import traceback
import warnings

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core.errors import PreconditionNotMetError
from tests.batches import as_function_of_tensors, assert_same, check_batching, small_calls, subsets
from tests.ops.harness import flatten, for_each_case, is_variable, map_nest, tensors_in
from tests.ops.table import Constant
from tests.parity import table as parity

pytestmark = pytest.mark.training

# The functions that may refuse a batch, by their reason.
REFUSALS = {
    "cannot be read": """
        nonzero argwhere masked_select unique unique_consecutive bincount repeat_interleave _select
        segment_sum segment_mean segment_max segment_min sequence_mask _edges viterbi_decode dynamic_decode
        nms matrix_nms multiclass_nms3 generate_proposals distribute_fpn_proposals yolo_loss check_numerics
        to_sparse_coo to_sparse_csr tolist equal interpolate pad cond while_loop switch_case
    """,
    "running statistics": "update_running",
    "not batched": "vector_to_parameters",
}
NOT_FUNCTIONS_OF_TENSORS = ("data", "devices", "framework", "loops", "models", "optimizers", "sparse")


def check(function, tensors, choices, variables):
    for chosen in choices:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                check_batching(function, tensors, chosen, 2, variables)
        except PreconditionNotMetError as error:
            callers = {frame.name for frame in traceback.extract_tb(error.__traceback__)}
            if not any(why in str(error) and callers & set(names.split()) for why, names in REFUSALS.items()):
                raise


def afresh(function):
    """With the same random numbers in each call, and inputs that it may write to."""

    def call(arguments):
        dygrad.seed(0)
        return function(*map_nest(lambda x: x.clone() if isinstance(x, dygrad.Tensor) else x, arguments))

    return call


@for_each_case(lambda case: not case.is_op)
def test_functions_of_the_op_suite(case, device):
    for call in small_calls(case, device):
        with call.labelled():
            run = afresh(lambda args, kwargs: case.function(*args, **kwargs))
            function, tensors = as_function_of_tensors(run, call.tensors())
            arrays = [x for x in call.items if isinstance(x, np.ndarray | Constant)]
            has_gradient = case.order > 0 and call.sample.gradient
            variables = [i for i, x in enumerate(arrays) if has_gradient and is_variable(x)]
            check(function, tensors, subsets(len(tensors)), variables)


def inputs_of(case):
    """The case's inputs with tensors for its arrays, and which of those are differentiated."""

    def convert(value):
        array = value.array if isinstance(value, parity.Fixed) else value
        if not isinstance(array, np.ndarray):
            return value
        return dygrad.to_tensor(array.astype(case.dtype) if array.dtype == np.float64 else array)

    arrays = [x for x in flatten(case.inputs) if isinstance(x, np.ndarray | parity.Fixed)]
    variables = [i for i, x in enumerate(arrays) if case.gradient and isinstance(x, np.ndarray)]
    return map_nest(convert, case.inputs), variables


def for_each_parity_case(is_layer):
    cases = [
        case
        for case in parity.load()
        if case.is_layer == is_layer
        and not case.name.startswith(NOT_FUNCTIONS_OF_TENSORS)
        and any(isinstance(x, np.ndarray | parity.Fixed) for x in flatten(case.inputs))
    ]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


@for_each_parity_case(is_layer=False)
def test_functions_of_the_parity_suite(case):
    inputs, variables = inputs_of(case)
    function, tensors = as_function_of_tensors(afresh(lambda *xs: case.function(dygrad, *xs)), inputs)
    choices = subsets(len(tensors))
    check(function, tensors, choices[:-1], ())
    check(function, tensors, choices[-1:], variables)


class Calling(dygrad.nn.Layer):
    def __init__(self, case):
        super().__init__()
        self.layer, self.call = case.function(dygrad), case.call

    def forward(self, *inputs):
        return self.call(self.layer, *inputs) if self.call else self.layer(*inputs)


@for_each_parity_case(is_layer=True)
def test_layers(case):
    """Per-sample gradients of shared weights, and ensembles on shared and on separate inputs."""
    dygrad.seed(0)
    layer = Calling(case)
    layer.train() if case.training else layer.eval()
    inputs, variables = inputs_of(case)
    state = dict([*layer.named_parameters(), *layer.named_buffers()])
    run = afresh(lambda inputs, state: dygrad.func.functional_call(layer, state, tuple(inputs)))
    function, tensors = as_function_of_tensors(run, (inputs, {key: x.detach() for key, x in state.items()}))
    count = len(tensors_in(inputs))
    variables += [i for i, x in enumerate(state.values(), count) if case.gradient and not x.stop_gradient]
    choices = {range(count), range(count, len(tensors)), range(len(tensors))} - {range(0)}
    if len(state) > 50:  # Whole networks take seconds, and hold only layers that are checked here.
        choices, variables = [range(count)], ()
    check(function, tensors, choices, variables)


KEYS = {
    "row": lambda i, j, mask: i,
    "element": lambda i, j, mask: (i, j, -1),
    "column": lambda i, j, mask: (..., j),
    "apart": lambda i, j, mask: (i, slice(1, None), j),
    "with a list": lambda i, j, mask: (None, i, [0, 2]),
    "with a vector": lambda i, j, mask: (slice(None), dygrad.stack([i, j]), j),
}
MASKS = {"mask": lambda i, j, mask: mask, "mask of rows": lambda i, j, mask: mask[:, :, 0]}


@pytest.mark.parametrize("name", [*KEYS, *MASKS])
def test_indexing_by_each_example_s_key(name):
    key_of = (KEYS | MASKS)[name]

    def function(x, i, j, mask, value):
        written = x.clone()
        written[key_of(i, j, mask)] = value
        return [written] if name in MASKS else [written, x[key_of(i, j, mask)]]

    dygrad.seed(0)
    x, mask = dygrad.randn([3, 4, 4, 4], "float64"), dygrad.rand([3, 4, 4, 4]) < 0.5
    batches = x, dygrad.to_tensor([0, 3, -2]), dygrad.to_tensor([1, 1, 0]), mask, dygrad.randn([3], "float64")
    expected = [dygrad.stack(column) for column in zip(*map(function, *batches))]
    assert_same(dygrad.func.vmap(function)(*batches), expected, "result")
    if name in KEYS:
        read = dygrad.func.grad(lambda x, *key: x[key_of(*key)].sin().sum())
        expected = dygrad.stack([read(x[0], *key) for key in zip(*batches[1:4])])
        assert_same([dygrad.func.vmap(read, (None, 0, 0, 0))(x[0], *batches[1:4])], [expected], "gradient")
