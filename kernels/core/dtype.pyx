"""The dtype table, and promotion."""

cimport cython

from dygrad.kernels.core.array cimport (
    DG_BOOL,
    DG_COMPLEX128,
    DG_COMPLEX64,
    DG_FLOAT16,
    DG_FLOAT32,
    DG_FLOAT64,
    DG_INT16,
    DG_INT64,
    DG_INT8,
    DG_UINT8,
    dg_is_half,
    dg_itemsize,
)

import numpy as np

from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.values import described


@cython.final
@cython.binding(False)
cdef class DType:
    """DType()\n--\n\nThe type of a tensor's elements. There is one object for each.

    It has a `name`, an `itemsize` in bytes, and `is_floating_point`, `is_complex` and `is_integer`.
    """

    def __init__(self):
        raise InvalidTypeError("dtype: there is no constructor. Use dygrad.float32 and its siblings.")

    @property
    def numpy(self):
        """The NumPy dtype with the same bits."""
        if self.numpy_dtype is None:
            if self.name == "bfloat16":
                import ml_dtypes
                self.numpy_dtype = np.dtype(ml_dtypes.bfloat16)
            else:
                self.numpy_dtype = np.dtype(self.name)
        return self.numpy_dtype

    def __repr__(self):
        # Scripts recover the name by cutting this prefix off.
        return f"paddle.{self.name}"

    def __reduce__(self):
        return as_dtype, (self.name,)


cdef list by_code = []
cdef dict by_spelling = {}


cdef DType declare(str name):
    cdef DType dtype = DType.__new__(DType)
    dtype.code = len(by_code)
    dtype.name = name
    dtype.itemsize = dg_itemsize(dtype.code)
    dtype.is_integer = kind_of(dtype.code) == INTEGER_KIND
    dtype.is_floating_point = kind_of(dtype.code) == FLOAT_KIND
    dtype.is_complex = kind_of(dtype.code) == COMPLEX_KIND
    by_code.append(dtype)
    by_spelling[name] = by_spelling[f"paddle.{name}"] = dtype
    if name != "bfloat16":
        by_spelling[dtype.numpy] = by_spelling[dtype.numpy.type] = dtype
    return dtype


# In the order of dg_dtype.
bool_ = declare("bool")
uint8 = declare("uint8")
int8 = declare("int8")
int16 = declare("int16")
int32 = declare("int32")
int64 = declare("int64")
float16 = declare("float16")
bfloat16 = declare("bfloat16")
float32 = declare("float32")
float64 = declare("float64")
complex64 = declare("complex64")
complex128 = declare("complex128")

INTEGERS = (uint8, int8, int16, int32, int64)
FLOATS = (float16, bfloat16, float32, float64)
COMPLEXES = (complex64, complex128)
NUMBERS = INTEGERS + FLOATS
REALS = (bool_,) + NUMBERS
ALL = REALS + COMPLEXES

cdef int default_float = DG_FLOAT32


cdef DType dtype_of(int code):
    return <DType>by_code[code]


cdef Kind kind_of(int code) noexcept:
    if code >= DG_FLOAT16:
        return COMPLEX_KIND if code >= DG_COMPLEX64 else FLOAT_KIND
    return BOOL_KIND if code == DG_BOOL else INTEGER_KIND


cdef int promote_codes(int a, int b) noexcept:
    cdef int low = min(a, b), high = max(a, b)
    if low == DG_UINT8 and high == DG_INT8:
        return DG_INT16
    if low != high and dg_is_half(low) and dg_is_half(high):
        return DG_FLOAT32
    if low == DG_FLOAT64 and high == DG_COMPLEX64:
        return DG_COMPLEX128
    return high


cdef int default_code(Kind kind) noexcept:
    """The dtype that a Python number of this kind gets."""
    if kind == FLOAT_KIND:
        return default_float
    if kind == COMPLEX_KIND:
        return DG_COMPLEX128 if default_float == DG_FLOAT64 else DG_COMPLEX64
    return DG_BOOL if kind == BOOL_KIND else DG_INT64


DTypeLike = DType | str | np.dtype | type


cpdef DType as_dtype(object value):
    """The DType that a DType, a name, a NumPy dtype or a Python type stands for."""
    if type(value) is DType:
        return <DType>value
    name = None
    try:
        found = by_spelling.get(value)
        if found is None and value is not None:
            name = np.dtype(value).name
            found = by_spelling.get(name)
    except (TypeError, ValueError, SyntaxError, RecursionError, OverflowError):
        found = None
    if name == "uint16":
        raise InvalidTypeError(
            "dtype is uint16, which no tensor has. Use int32 for whole numbers, or bfloat16, for which "
            "Paddle uses this name."
        )
    if found is None:
        names = ", ".join([dtype.name for dtype in ALL])
        raise InvalidTypeError(f"dtype must be one of {names}, but it is {described(value)}.")
    return <DType>found


def promote(DType a not None, DType b not None):
    """The dtype in which two tensors are combined. A float type wins over any integer type."""
    return dtype_of(promote_codes(a.code, b.code))


def default_dtype():
    return dtype_of(default_float)


def set_default_dtype(d):
    """Choose the float dtype that Python floats and new parameters get."""
    global default_float
    cdef DType dtype
    try:
        dtype = as_dtype(d)
    except InvalidTypeError as error:
        raise InvalidTypeError(f"set_default_dtype: {error.args[0]}") from None
    if not dtype.is_floating_point:
        raise InvalidTypeError(f"set_default_dtype: d must be a float dtype, but it is {dtype.name}.")
    default_float = dtype.code
