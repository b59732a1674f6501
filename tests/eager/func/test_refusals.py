"""What cannot work raises, with the reason."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dygrad
from dygrad.func import grad, hessian, jacfwd, jacrev, jvp, vjp, vmap
from dygrad.kernels.core.errors import DygradError
from tests.support import assert_values, const, leaf


def batch():
    return const([[1.0, -2.0], [3.0, 4.0]])


def forward(f):
    return lambda x: jvp(f, (x,), (dygrad.ones_like(x),))[1]


READS = {
    "item": lambda x: x[0].item(),
    "float": lambda x: float(x[0]),
    "branch": lambda x: x if x[0] > 0 else -x,
    "numpy": lambda x: x.numpy(),
    "asarray": np.asarray,
    "tolist": lambda x: x.tolist(),
    "pickle": pickle.dumps,
    "mask": lambda x: x[x > 0],
    "masked_select": lambda x: dygrad.masked_select(x, x > 0),
    "nonzero": dygrad.nonzero,
    "unique": dygrad.unique,
    "size": lambda x: dygrad.zeros([x.argmax()]),
    "slice": lambda x: x[: x.argmax()],
    "repeats": lambda x: x.repeat_interleave((x > 0).astype("int64")),
}


@pytest.mark.parametrize("name", READS)
@pytest.mark.parametrize("inner", [lambda f: f, forward, jacrev])
def test_the_values_of_a_batch_cannot_be_read(name, inner):
    with pytest.raises(RuntimeError, match="batched|each example"):
        vmap(inner(READS[name]))(batch())


@pytest.mark.parametrize("transform", [grad, forward, jacfwd, hessian])
def test_a_derivative_may_branch_on_values(transform):
    found = transform(lambda x: x * x if x > 0 else x * float(x))
    assert [found(const(1.0)).item(), found(const(-3.0)).item()] == [2, 0 if transform is hessian else -3]


WRITES = {
    "index": lambda target, x: target.__setitem__(0, x[0]),
    "in place": lambda target, x: target.add_(x),
    "view": lambda target, x: target[:1].multiply_(x[:1]),
    "indices": lambda target, x: target.__setitem__(dygrad.to_tensor([1, 0]), x),
    "assign": lambda target, x: dygrad.assign(x, target),
    "copy": lambda target, x: target.copy_(x),
    "out": lambda target, x: dygrad.add(x, x, out=target),
}


@pytest.mark.parametrize("name", WRITES)
@pytest.mark.parametrize(("transform", "reason"), [(vmap, "not batched"), (forward, "from outside")])
@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_tensor_from_outside_takes_no_batch_and_no_tangent(name, transform, reason, is_recorded):
    target = dygrad.ones([2])

    def write(x):
        WRITES[name](target, x)
        return x * target

    with dygrad.set_grad_enabled(is_recorded), pytest.raises(RuntimeError, match=reason):
        transform(write)(batch() if transform is vmap else batch()[0])
    assert_values(target, [1, 1])


def test_a_batch_of_indices_cannot_write_into_one_tensor():
    target = dygrad.ones([2])
    with pytest.raises(RuntimeError, match="not batched"):
        vmap(lambda i: target.__setitem__(i, 0.0) or i)(dygrad.to_tensor([[0], [1]]))


USES = {
    "op": lambda x: x + 1,
    "read": lambda x: x.numpy(),
    "write": lambda x: x.zero_(),
    "source": lambda x: dygrad.zeros(x.shape).copy_(x),
    "detach": lambda x: x.detach(),
    "another vmap": lambda x: vmap(lambda y: x * y)(batch()),
    "another jvp": lambda x: forward(lambda y: x * y)(batch()),
    "result of vmap": lambda x: vmap(lambda y: x)(batch()),
    "result of jvp": lambda x: forward(lambda y: x)(batch()),
    "argument of vmap": lambda x: vmap(dygrad.sin)(x),
    "argument of grad": lambda x: grad(dygrad.sum)(x),
}


@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize("transform", [vmap, forward])
def test_a_tensor_cannot_be_used_after_its_transform(name, transform):
    kept = []
    transform(lambda x: kept.append(x * 2) or x)(batch())
    with pytest.raises(RuntimeError, match="outside the (vmap|jvp) that made it"):
        USES[name](kept[0])


@pytest.mark.parametrize("transform", [vmap, forward])
def test_a_tensor_cannot_be_used_on_another_thread(transform):
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="another thread"):
        transform(lambda x: pool.submit(dygrad.sin, x).result())(batch())


def test_backward_inside_vmap_cannot_fill_a_shared_gradient():
    weight = leaf([1.0, 1.0])
    with pytest.raises(RuntimeError, match="func.grad"):
        vmap(lambda x: (weight * x).sum().backward() or x)(batch())
    assert weight.grad is None


def test_grad_cannot_give_its_argument_a_history_by_writing_to_it():
    weight = leaf(2.0)
    with pytest.raises(RuntimeError, match="modified an argument"):
        grad(lambda x: x.sin_())(weight * 1)
    with pytest.raises(RuntimeError, match="modified an argument"):
        grad(lambda x: x.multiply_(weight))(const(1.0))


X = const([1.0, 2.0])
BAD_CALLS = {
    "must be callable": lambda: vmap(3),
    "jvp: func must be": lambda: jvp(3, (X,), (X,)),
    "vjp: func must be": lambda: vjp(None, X),
    "draws random numbers": lambda: vmap(dygrad.nn.functional.dropout)(X),
    "randomness must be": lambda: vmap(abs, randomness="any"),
    "randomness must": lambda: jacfwd(abs, randomness="any")(X),
    "vmap: chunk_size": lambda: vmap(abs, chunk_size=0),
    "jacrev: chunk_size": lambda: jacrev(abs, chunk_size=1.0),
    r"sizes \[1, 2\]": lambda: vmap(dygrad.add)(X, X[:1]),
    "names none": lambda: vmap(abs, None)(X),
    "in_dims names none": lambda: vmap(dygrad.ones)(),
    "0-d tensor has no axis": lambda: vmap(abs)(X[0]),
    "Give it None": lambda: vmap(dygrad.add)(X, 1.0),
    "vmap: in_dims": lambda: vmap(abs, 1)(X),
    "vmap: out_dims": lambda: vmap(abs, 0, 1)(X),
    "only ints and None": lambda: vmap(abs, "0")(X),
    "nested like the arguments": lambda: vmap(abs, (0, 0))(X),
    "nested like the function's output": lambda: vmap(abs, 0, (0, 0))(X),
    "cannot be None": lambda: vmap(abs, 0, None)(X),
    "must return tensors": lambda: vmap(lambda x: 1.0)(X),
    "real 0-d tensor": lambda: grad(abs)(X),
    "returned complex64": lambda: grad(lambda x: x.sum() * 1j)(X),
    r"return \(output, aux\)": lambda: grad(dygrad.sum, has_aux=True)(X),
    "a tensor of int64": lambda: grad(dygrad.sum)(dygrad.arange(2)),
    "only floating-point": lambda: grad(abs)(1.0),
    "function's output": lambda: vjp(dygrad.argmax, X),
    "sparse tensor": lambda: grad(dygrad.sum)(X.to_sparse_coo(1)),
    "at least one": lambda: vjp(lambda: X),
    "argnums must be": lambda: grad(dygrad.sum, [0])(X),
    "distinct": lambda: grad(dygrad.dot, (0, -2))(X, X),
    "there are 1": lambda: jacrev(abs, 1)(X),
    "primals must be a tuple": lambda: jvp(abs, X, X),
    "nested like the primals": lambda: jvp(abs, (X,), (X, X)),
    "tangents must have the shapes": lambda: jvp(abs, (X,), (X[:1],)),
    "nested like the output": lambda: vjp(abs, X)[1]((X,)),
    "cotangents must have the shapes": lambda: vjp(abs, X)[1](X[0]),
    "tangents must be real": lambda: jvp(abs, (X,), (X * 1j,)),
    "no single Jacobian": lambda: jacrev(abs)(X * 1j),
    "jacfwd: a complex": lambda: jacfwd(lambda x: x * 1j)(X),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_arguments(message):
    with pytest.raises(DygradError, match=message):
        BAD_CALLS[message]()


def test_a_view_from_no_grad_cannot_take_a_recorded_write_that_its_base_would_miss():
    def f(x):
        with dygrad.no_grad():
            view = x[:]
        return view.multiply_(x)

    with pytest.raises(RuntimeError, match="clone"):
        vmap(f)(leaf([[1.0]]) * 1)


PICKS = {
    "row": lambda x, i: x[i],
    "column": lambda x, i: x[:, i],
    "element": lambda x, i: x[i, i],
    "view of a row": lambda x, i: x[i][None],
}


@pytest.mark.parametrize("name", PICKS)
@pytest.mark.parametrize("inner", [lambda f: f, forward, jacrev])
def test_what_a_batched_integer_picks_cannot_part_from_its_tensor(name, inner):
    def run(f):
        x, indices = dygrad.stack([batch(), batch()]), dygrad.to_tensor([1, 0])
        return vmap(lambda x, i: inner(lambda x: f(x * 1, i))(x))(x, indices)

    def write_to_the_part(x, i):
        PICKS[name](x, i).add_(x.sum())
        return x

    def write_to_the_whole(x, i):
        part = PICKS[name](x, i)
        x.multiply_(x)
        return part + 1

    with pytest.raises(RuntimeError, match="cannot reach x"):
        run(write_to_the_part)
    with pytest.raises(RuntimeError, match="misses a later write"):
        run(write_to_the_whole)


def test_what_a_batched_integer_picks_can_be_written_back():
    def f(x, i):
        x = x * 1
        old = x[i].clone()
        x[i] = x[i] * x[i]
        x[i] += old.add_(1)
        return x.sum()

    assert_values(vmap(grad(f))(batch(), dygrad.to_tensor([1, 0])), [[1, -3], [7, 1]])


@pytest.mark.parametrize("rows", [None, 3])
def test_vmap_cannot_be_saved(rows, tmp_path):
    with pytest.raises(DygradError, match="vmap cannot be saved"):
        dygrad.jit.save(
            lambda x: vmap(dygrad.add)(x, x), tmp_path / "a", [dygrad.static.InputSpec([rows, 4])]
        )
