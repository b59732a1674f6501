# What a kernel that is written in Python may use. Part of native.pyx.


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
