# What a kernel that is written in Python may use. Part of native.pyx.


@cython.final
@cython.auto_pickle(False)
cdef class Routine:
    """The C kernel called `name`, which is no op's but does part of the work of `op`. It checks nothing."""

    cdef Op op
    cdef NativeKernel kernel

    def __cinit__(self, Op op not None, str name not None):
        cdef const dg_kernel* entry = dg_kernels()
        cdef bytes wanted = name.encode()
        self.op, self.kernel = op, NativeKernel()
        while entry != NULL:
            if entry.isa <= dg_selected_isa and strcmp(entry.op, wanted) == 0:
                if self.kernel.entry == NULL or entry.isa > self.kernel.entry.isa:
                    self.kernel.entry, self.kernel.letters = entry, strlen(entry.signature)
            entry = entry.next
        if self.kernel.entry == NULL:
            raise KeyError(name)

    def __call__(self, *args):
        launch(self.kernel, self.op, items_of(args), len(args))


cdef void run_in_python(void* job, int64_t begin, int64_t end) noexcept with gil:
    task, failures = <tuple>job
    try:
        task(begin, end)
    except BaseException as failure:
        failures.append(failure)


def parallel_for(int64_t count, int64_t grain, task):
    """Call `task(begin, end)` on the pool's threads, as pool.h describes. It should release the GIL."""
    cdef list failures = []
    cdef tuple job = (task, failures)
    with nogil:
        dg_parallel_for(count, grain, run_in_python, <void*>job)
    if failures:
        raise failures.pop()
