# cython: auto_pickle=False
"""The `with` blocks that change a setting of the calling thread.

They are compiled because Ctrl-C lands at the start of a Python `__exit__`, which would leave the setting on.
"""

from cpython.pythread cimport PyThread_get_thread_ident
from cpython.version cimport PY_MINOR_VERSION


cdef class Scope:
    """A subclass gives `_setting()`, a dict `_outer`, and a compiled `_swap` that returns the old setting."""

    def __enter__(self):
        setting, swap = self._setting(), self._swap
        # By thread, since one object may be entered again, or by several threads.
        self._outer.setdefault(PyThread_get_thread_ident(), []).append(swap(setting))

    def __exit__(self, *exception):
        thread = PyThread_get_thread_ident()
        cdef list outer = self._outer.get(thread)
        if outer:
            self._swap(outer.pop())
            if not outer:
                del self._outer[thread]


cdef class Swapped:
    """A block for one use, from pairs of a compiled swap function and the setting to give it."""

    cdef tuple changes
    cdef list undo

    def __init__(self, *changes):
        self.changes = changes

    def __enter__(self):
        self.undo = [(swap, swap(setting)) for swap, setting in self.changes]

    def __exit__(self, *exception):
        for swap, setting in self.undo:
            swap(setting)


cdef object entered_from_python(block):
    """Python 3.14 skips `__exit__` if Ctrl-C comes during a compiled `__enter__` (CPython's gh-148874).

    It looks for signals neither after reading a property nor after a Python function has returned.
    """
    enter = eval("lambda self: self._entered", {})
    members = {"__module__": __name__, "__slots__": (), "_entered": property(block.__enter__)}
    return type(block.__name__, (block,), {**members, "__enter__": enter})


if PY_MINOR_VERSION == 14:
    globals().update(Scope=entered_from_python(Scope), Swapped=entered_from_python(Swapped))


def attribute_swap(owner, str name):
    """The swap function for a setting that is an attribute."""

    def swap(setting):
        previous = getattr(owner, name)
        setattr(owner, name, setting)
        return previous

    return swap
