from typing import Any, TypeAlias

import numpy as np

class DType:
    @property
    def name(self) -> str: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def is_floating_point(self) -> bool: ...
    @property
    def is_complex(self) -> bool: ...
    @property
    def is_integer(self) -> bool: ...
    @property
    def numpy(self) -> np.dtype[Any]: ...

DTypeLike: TypeAlias = DType | str | np.dtype[Any] | type

bool_: DType
uint8: DType
int8: DType
int16: DType
int32: DType
int64: DType
float16: DType
bfloat16: DType
float32: DType
float64: DType
complex64: DType
complex128: DType
INTEGERS: tuple[DType, ...]
FLOATS: tuple[DType, ...]
COMPLEXES: tuple[DType, ...]
NUMBERS: tuple[DType, ...]
REALS: tuple[DType, ...]
ALL: tuple[DType, ...]

def as_dtype(value: object) -> DType: ...
def promote(a: DType, b: DType) -> DType: ...
def default_dtype() -> DType: ...
def set_default_dtype(d: object) -> None: ...
