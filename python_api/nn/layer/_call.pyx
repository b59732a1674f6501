# cython: auto_pickle=False
"""Calling a layer, with no Python frame between the caller and `forward`."""


cdef class CallableLayer:
    cdef public dict _forward_pre_hooks, _forward_post_hooks

    def __cinit__(self):
        self._forward_pre_hooks = {}
        self._forward_post_hooks = {}

    def __call__(self, *inputs, **kwargs):
        if self._forward_pre_hooks or self._forward_post_hooks:
            return self._call_with_hooks(inputs, kwargs)
        if len(inputs) == 1 and not kwargs:
            return self.forward(inputs[0])  # spares the bound method
        return self.forward(*inputs, **kwargs)
