"""What the engine knows of tracing: sizes that are symbols, and who watches reads of values."""

read_watchers = []


def report_read(tensor):
    """The values leave for Python. Tracers are told on any thread, since a program would freeze them."""
    for watcher in read_watchers[:]:
        watcher(tensor)


cdef class Symbol:
    """A number that is known only when a traced program runs. Argument checks let it through to the op.

    A subclass gives it arithmetic, `apply(kind, *operands)`, and `sample`, the number at the traced sizes.
    """


def typical(size):
    """A plain number for a choice that changes no result, such as the cheapest order of some products."""
    return size.sample if isinstance(size, Symbol) else size


# The built-in max and min compare, and each way that a comparison goes needs a trace of its own.
def larger(one, other):
    return extreme("max", one, other)


def smaller(one, other):
    return extreme("min", one, other)


cdef object extreme(str kind, object one, object other):
    if isinstance(one, Symbol) or isinstance(other, Symbol):
        return (one if isinstance(one, Symbol) else other).apply(kind, one, other)
    return max(one, other) if kind == "max" else min(one, other)
