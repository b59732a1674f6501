"""The transforms of dygrad.func as loops of backward passes, which share no code with them."""

import math

import dygrad
from dygrad.kernels.core.nesting import leaves, map_leaves


def _variable(x):
    """A tensor of its own to differentiate by, which keeps the history that x has."""
    return x.clone().requires_grad_()


def _call(function, args):
    """The arguments as they were before any write, and the result."""
    with dygrad.enable_grad():
        sources = map_leaves(_variable, args)
        copies = map_leaves(dygrad.clone, sources)
        versions = [x._version for x in leaves(copies)]
        result = function(*copies)
    for x, copy, version in zip(leaves(args), leaves(copies), versions):
        if copy._version != version:
            x[...] = copy
    return sources, result


def _backward(outputs, inputs, seeds):
    with dygrad.enable_grad():
        total = sum((y * seed).sum() for y, seed in zip(leaves(outputs), leaves(seeds), strict=True))
    found = iter(dygrad.grad(total, leaves(inputs), create_graph=True, allow_unused=True))
    return map_leaves(lambda x: dygrad.zeros_like(x) if (g := next(found)) is None else g, inputs)


def _result(value):
    return value if dygrad.is_grad_enabled() else map_leaves(dygrad.Tensor.detach, value)


def vjp(function, *primals):
    sources, output = _call(function, primals)
    return _result(output), lambda seeds: _result(_backward(output, sources, seeds))


def grad_and_value(function, has_aux=False):
    def both(x, *others):
        (source,), result = _call(lambda x: function(x, *others), (x,))
        return _result((_backward(result[0] if has_aux else result, source, 1.0), result))

    return both


def grad(function):
    return lambda *args: grad_and_value(function)(*args)[0]


def jvp(function, primals, tangents):
    sources, output = _call(function, primals)
    with dygrad.enable_grad():
        seeds = map_leaves(lambda y: _variable(dygrad.zeros(y.shape, y.dtype)), output)
    return _result((output, _backward(_backward(output, sources, seeds), seeds, tangents)))


def jacrev(function, chunk_size=None):
    def jacobian(x):
        y, pull = vjp(function, x)
        units = dygrad.eye(math.prod(y.shape), dtype=y.dtype)
        return dygrad.stack([pull(unit.reshape(y.shape))[0] for unit in units]).reshape(y.shape + x.shape)

    return jacobian


jacfwd = jacrev


def hessian(function):
    return jacrev(jacrev(function))


def vmap(function, in_dims=0, out_dims=0, chunk_size=None):
    """`in_dims` is an int, or has an entry for every leaf."""

    def mapped(*args):
        axes = map_leaves(lambda _: in_dims, args) if isinstance(in_dims, int) else in_dims
        size = next(x.shape[axis] for x, axis in zip(leaves(args), leaves(axes)) if axis is not None)

        def example(i):
            return map_leaves(lambda x, axis: x if axis is None else x.moveaxis(axis, 0)[i], args, axes)

        results = [function(*example(i)) for i in range(size)]
        return map_leaves(lambda *ys: dygrad.stack(ys, out_dims), *results)

    return mapped
