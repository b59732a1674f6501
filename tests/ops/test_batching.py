"""vmap of every line in the table, against a loop over the examples."""

import numpy as np
import pytest

from dygrad.kernels.core.dtype import complex128, float64, int64
from dygrad.kernels.ops.attention import attention
from tests.batches import check_batching, subsets
from tests.ops.harness import calls, flatten, for_each_case, map_nest, tensors_in

pytestmark = pytest.mark.training


def function_of_tensors(call):
    """The call as a function of its tensors alone, and those."""
    arguments = call.tensors()
    tensors = tensors_in(arguments)

    def function(*given):
        replacements = dict(zip(map(id, tensors), given))
        args, kwargs = map_nest(lambda x: replacements.get(id(x), x), arguments)
        if call.case.name == "attention_grad":  # Its out, peak and total must follow from the other inputs.
            args = (*args[:5], *attention(*args[1:5], *args[9:]), *args[8:])
        return tensors_in(call.case.function(*args, **kwargs))

    return function, tensors


def small_calls(case, device):
    """In the most exact dtype. Large samples are there for the kernels, which a rule only calls."""
    dtype = next((each for each in (float64, complex128, int64) if each in case.dtypes), case.dtypes[0])
    found = [
        (sum(x.size for x in flatten(call._values) if isinstance(x, np.ndarray)), call)
        for call in calls(case, device, dtypes=[dtype, float64])
    ]
    limit = max(3000, min([size for size, _ in found], default=0))
    return [call for size, call in found if size <= limit]


def takes_tensors(case):
    return bool(case.function.inputs and case.function.outputs) if case.is_op else False


@for_each_case(takes_tensors)
def test_vmap_matches_a_loop(case, device):
    for number, call in enumerate(small_calls(case, device)):
        with call.labelled():
            function, tensors = function_of_tensors(call)
            has_gradient = case.order > 0 and call.sample.gradient and not case.function.constant
            for chosen in subsets(len(tensors)):
                check_batching(function, tensors, chosen, 3, has_gradient)
                if number < 2:
                    check_batching(function, tensors, chosen, 1, False)
                    check_batching(function, tensors, chosen, 0, False)
