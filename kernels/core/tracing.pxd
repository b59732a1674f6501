cdef class Symbol:
    pass


cdef int tracing_threads
cdef object thread_tracer()


cdef inline object tracer_or_none():
    return thread_tracer() if tracing_threads else None
