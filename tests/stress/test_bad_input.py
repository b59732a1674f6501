"""One example of each kind of bad input, with the error that it must give."""

import io
import pickle

import numpy as np
import pytest

import dygrad
from dygrad import errors, nn
from dygrad.kernels.core import memory
from dygrad.kernels.dispatch.op import OPS


def containing_itself():
    loop = []
    loop += [loop, loop]
    return loop


X = dygrad.ones([2, 3])


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (
            lambda: dygrad.eye(3, requires_grad=np.arange(2)),
            ValueError,
            "eye: requires_grad must be True or False",
        ),
        (
            lambda: dygrad.metric.Accuracy(topk=3),
            TypeError,
            "Accuracy: topk must be a list in which each item",
        ),
        (lambda: dygrad.ones([2], "junk"), TypeError, "ones: dtype must be one of"),
        (
            lambda: nn.Linear(2, 2).apply("junk"),
            TypeError,
            r"Linear\.apply: fn must be a function, but it is 'junk'",
        ),
        (lambda: nn.Linear(2, 2).set_sublayer({1}, nn.ReLU()), AttributeError, "target must be a string"),
        (lambda: nn.initializer.Uniform(0, 10**400), ValueError, "Uniform: high is an integer too large"),
        (lambda: len(dygrad.io.SubsetRandomSampler(1)), TypeError, "indices must be a list"),
        (lambda: dygrad.io.TensorDataset([3, 1]), TypeError, r"TensorDataset: tensors cannot be \[3, 1\]"),
        (lambda: float(dygrad.to_tensor(1j)), TypeError, "float: the tensor is complex64"),
        (
            lambda: dygrad.to_tensor(containing_itself()),
            ValueError,
            "data is nested deeper, or contains itself",
        ),
        (lambda: X[containing_itself()], ValueError, "an index is nested deeper"),
        (lambda: containing_itself() > X + 1, ValueError, "contains itself"),
        (
            lambda: dygrad.to_tensor([[[[0.0] * 10**4] * 10**4] * 10**4] * 10**4),
            MemoryError,
            "to_tensor: data",
        ),
        (lambda: dygrad.sum(X, 0, True, True), TypeError, "sum: dtype must be one of"),
        (lambda: nn.GRUCell(3, 2).get_initial_states(containing_itself()), ValueError, "contains itself"),
        (lambda: dygrad.ones([2**50]), MemoryError, "ones: cannot allocate"),
        (lambda: dygrad.ones([2**40, 2**40]), MemoryError, "too large to exist"),
        (
            lambda: dygrad.vsplit(X, 2**40),
            MemoryError,
            "vsplit: num_or_indices calls for 1,099,511,627,776 items",
        ),
        (lambda: dygrad.split(X[:0], 2**40), MemoryError, "split: num_or_sections calls for"),
        (lambda: dygrad.ones([2**40, 0]).unbind(), MemoryError, "unbind: the axis calls for"),
        (lambda: dygrad.roll(X, 1, range(2**62)), MemoryError, "roll: axis calls for"),
        (lambda: nn.LSTM(2, 2, 2**40), MemoryError, "LSTM: num_layers calls for"),
        (lambda: OPS["arange"](3, dygrad.int64, "cpu"), TypeError, "arange: one of these has the wrong type"),
        (lambda: OPS["layer_norm"](X, None, None, "1", 0.0), TypeError, "axis='1', epsilon=0.0"),
        (lambda: OPS["subscript"](X, 1), TypeError, "subscript: key"),
        (lambda: OPS["embed"](X, (2, 3), True), TypeError, "embed: key"),
        (lambda: OPS["bitcast"](X, 7), TypeError, "dtype must be one of"),
    ],
)
def test_the_error_is_typed_and_names_the_argument(call, kind, text):
    with pytest.raises(kind, match=text) as caught:
        call()
    assert isinstance(caught.value, errors.DygradError)


def test_a_wrong_signature_is_pythons_own_error():
    with pytest.raises(TypeError, match=r"tanh\(\) takes") as caught:
        dygrad.tanh(X, 1, 2)
    assert type(caught.value) is TypeError


@pytest.mark.parametrize("error", [TypeError("mine"), errors.InvalidArgumentError("mine")])
def test_an_error_from_the_users_code_passes_unchanged(error):
    def fail(*_):
        raise error

    layer = nn.Linear(3, 3)
    layer.register_forward_pre_hook(fail)
    with pytest.raises(type(error)) as caught:
        nn.Sequential(layer)("not a tensor")
    assert caught.value is error
    assert error.args == ("mine",)


def test_public_functions_and_methods_still_pickle():
    for function in (dygrad.to_tensor, dygrad.amp.decorate, dygrad.io.random_split, nn.Linear.forward):
        assert pickle.loads(pickle.dumps(function)) is function


def test_more_memory_than_the_machine_has_is_refused_even_if_the_system_would_grant_it(monkeypatch):
    monkeypatch.setattr(memory, "_machine_bytes", lambda: 1 << 26)
    dygrad.device.empty_cache()
    assert dygrad.empty([1 << 25], "uint8").size == 1 << 25
    with pytest.raises(MemoryError, match="cannot allocate 134,217,728 bytes"):
        dygrad.empty([1 << 27], "uint8")


def checkpoint(*opcodes):
    return io.BytesIO(b"".join([pickle.PROTO, b"\4", *opcodes, pickle.STOP]))


def as_key(*opcodes):
    return checkpoint(pickle.EMPTY_DICT, pickle.EMPTY_TUPLE, *opcodes, pickle.NONE, pickle.SETITEM)


def copies_of_bytes(count):
    call = pickle.BINGET + b"\0" + pickle.BINGET + b"\1" + pickle.REDUCE
    data = pickle.BINBYTES + (1 << 16).to_bytes(4, "little") + bytes(1 << 16)
    stored = [b"cbuiltins\nbytearray\n", pickle.MEMOIZE, data, pickle.TUPLE1, pickle.MEMOIZE]
    return checkpoint(*stored, pickle.MARK, call * count, pickle.LIST)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (lambda: as_key(pickle.TUPLE1 * 5000), "nested more than 100 deep"),
        (lambda: as_key((pickle.DUP + pickle.TUPLE2) * 60), "unfolds to far more data"),
        (lambda: copies_of_bytes(10_000), "unfolds to far more data"),
        (lambda: checkpoint(pickle.EMPTY_TUPLE, pickle.TUPLE1 * 5000), "RecursionError"),
        (lambda: checkpoint(pickle.BINBYTES8, (2**50).to_bytes(8, "little")), "bytes too early"),
    ],
)
def test_a_small_checkpoint_cannot_ask_for_much(file, text):
    with pytest.raises(errors.InvalidArgumentError, match=text):
        dygrad.load(file())


def test_an_array_with_many_names_is_copied_once():
    array = np.arange(1 << 16, dtype="float32")
    content = pickle.dumps([(f"w{number}", array) for number in range(100)], 4)
    before = dygrad.device.memory_allocated("cpu")
    tensors = dygrad.load(io.BytesIO(content))
    assert dygrad.device.memory_allocated("cpu") - before < 2 * array.nbytes
    assert [(tensor.name, tensor[7].item()) for tensor in tensors] == [(f"w{n}", 7) for n in range(100)]


def test_attention_with_an_empty_result_does_not_visit_its_keys():
    query, keys = dygrad.zeros([1, 2, 1, 0]), dygrad.zeros([1, 2**36, 1, 0])
    mask = dygrad.zeros([1])
    assert dygrad.nn.functional.scaled_dot_product_attention(query, keys, keys, mask).shape == [1, 2, 1, 0]
