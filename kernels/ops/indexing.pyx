"""`x[key]` and `x[key] = value`: basic keys give views, and the rest go to advanced indexing."""

from dygrad.kernels.core.tensor cimport Tensor
from dygrad.kernels.dispatch.interop cimport from_data
from dygrad.kernels.dispatch.op cimport as_number
from dygrad.kernels.dispatch.views cimport plain_key

from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops import advanced_indexing
from dygrad.kernels.ops.view import subscript


def get_item(Tensor self not None, key):
    cdef tuple items = key if type(key) is tuple else tuple(key) if isinstance(key, tuple) else (key,)
    cdef tuple plain = plain_key(items)
    return advanced_indexing.get(self, items) if plain is None else subscript(self, plain)


def set_item(Tensor self not None, key, value):
    cdef tuple items = tuple(key) if isinstance(key, tuple) else (key,)
    cdef tuple plain = plain_key(items)
    if plain is not None:
        assign(subscript(self, plain), value)
        return
    if not isinstance(value, Tensor):
        number = as_number(value)
        value = from_data(value, self.dtype, self.storage.device) if number is None else number
    advanced_indexing.put(self, items, value)
