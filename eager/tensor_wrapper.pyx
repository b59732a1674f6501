"""The tensor wrapper: a value saved for backward.

It holds memory and layout, never the tensor, which may own the node that holds the wrapper.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from dygrad.kernels.core.array cimport dg_copy_layout, dg_same_shape
from dygrad.kernels.core.capi cimport dg_keep_spares, dg_park, dg_reuse, dg_salvage, dg_spares
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.dtype cimport dtype_of
from dygrad.kernels.core.layout cimport shape_list
from dygrad.kernels.core.op cimport converted
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.storage cimport Storage
from dygrad.kernels.core.tensor cimport Tensor, tensor_over

import warnings

from dygrad.kernels.core import flags
from dygrad.kernels.core.errors import InvalidArgumentError, PreconditionNotMetError, StaleGradientWarning

flags.define(
    "FLAGS_strict_version_check",
    False,
    "Raise, not warn, when backward reads a tensor that an optimizer or set_value changed after forward.",
)


cpdef int check_version(Storage storage, uint64_t saved, str op, str name) except -1:
    if storage.version == saved:
        return 0
    needs = f"{op}: backward needs {name} as it was in the forward pass (version {saved}), but"
    if storage.hard_version > saved:
        raise PreconditionNotMetError(
            f"{needs} it was modified in place (version {storage.version}). Use the out-of-place form of "
            "that operation, or write to a clone()."
        )
    cure = "changed it since, so the gradient would come from the new values. Call backward() first."
    if flags.get("FLAGS_strict_version_check"):
        raise PreconditionNotMetError(f"{needs} an optimizer step or set_value {cure}")
    # No version in the text, so that a training loop warns once.
    warnings.warn(
        f"{op}: backward needs {name}, but an optimizer step or set_value {cure} "
        "FLAGS_strict_version_check makes this an error.",
        StaleGradientWarning,
    )
    return 0


cdef class TensorWrapper:
    cpdef Tensor unwrap(self, str op, str name):
        """The saved value, with no history. `op` and `name` are for the error if it has changed."""
        if self.storage.version != self.version:
            check_version(self.storage, self.version, op, name)
        return tensor_over(self.storage, &self.layout)


@cython.final
cdef class PackedWrapper(TensorWrapper):
    """Holds what a pack hook made of the tensor, in place of its memory."""

    cdef object packed, unpack
    cdef Device device
    cdef uint64_t serial

    cpdef Tensor unwrap(self, str op, str name):
        value = self.unpack(self.packed)
        if not (
            isinstance(value, Tensor)
            and dg_same_shape(&(<Tensor>value).array, &self.layout)
            and (<Tensor>value).array.dtype == self.layout.dtype
            and (<Tensor>value).storage.device is self.device
        ):
            got = (
                f"{value.dtype.name} {value.shape} on {value._device}"
                if isinstance(value, Tensor)
                else repr(value)
            )
            raise InvalidArgumentError(
                f"{op}: the unpack hook must give back {name} as {dtype_of(self.layout.dtype).name} "
                f"{shape_list(&self.layout)} on {self.device.name}, but it gave {got}."
            )
        if (<Tensor>value).storage.serial == self.serial:
            check_version((<Tensor>value).storage, self.version, op, name)
        return value.detach()


cdef dg_spares spares


cdef void recycle(PyObject* dying) noexcept:
    if dg_salvage(&spares, dying):
        (<TensorWrapper>dying).storage = None
        dg_park(&spares, dying)


dg_keep_spares(&spares, TensorWrapper, recycle)


cpdef TensorWrapper wrap(Tensor tensor, int slot, bint is_output):
    cdef TensorWrapper wrapper
    if tensor.storage.pending_writes:
        tensor = converted(tensor, tensor.array.dtype)
    if thread_state().saved_tensor_hooks == NULL:
        wrapper = <TensorWrapper>dg_reuse(&spares) if spares.count else TensorWrapper.__new__(TensorWrapper)
        wrapper.storage = tensor.storage
    else:
        wrapper = packed(tensor)
    dg_copy_layout(&wrapper.layout, &tensor.array)
    wrapper.version = tensor.storage.version
    wrapper.slot = slot
    wrapper.is_output = is_output
    return wrapper


cdef PackedWrapper packed(Tensor tensor):
    cdef PackedWrapper wrapper = PackedWrapper.__new__(PackedWrapper)
    cdef PyObject* hooks = thread_state().saved_tensor_hooks
    cdef uint64_t version = tensor.storage.version
    pack, wrapper.unpack = <tuple>hooks
    wrapper.device = tensor.storage.device
    wrapper.serial = tensor.storage.serial
    thread_state().saved_tensor_hooks = NULL
    try:
        wrapper.packed = pack(tensor.detach())
    finally:
        thread_state().saved_tensor_hooks = hooks
    if tensor.storage.version != version:
        raise PreconditionNotMetError(
            "saved_tensors_hooks: the pack hook must not modify its tensor in place."
        )
    return wrapper
