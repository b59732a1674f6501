"""Decides which ops wait, and runs them when their values are needed.

Note: threads. A chain is computed into memory of its own, without the GIL, and published under it. So two
threads may both compute a value, and the child of a fork finds it still waiting. A write first runs the
expressions that read its target, and then waits for the chains that other threads are running on it.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport INT64_MAX, int64_t

from dygrad.kernels.core.array cimport (
    DG_COMPLEX64,
    dg_array,
    dg_copy_layout,
    dg_itemsize,
    dg_make_contiguous,
    dg_update_layout,
)
from dygrad.kernels.core.axes cimport dg_broadcast_like, dg_compose, dg_streams_well
from dygrad.kernels.core.capi cimport items_of, pack, refcount
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.storage cimport Scheduler, Storage, allocated_storage, fusion_size, set_scheduler
from dygrad.kernels.core.tensor cimport Tensor, is_tensor, is_waiting, new_tensor, tensor_over
from dygrad.kernels.dispatch.fusion.chain cimport Chain, Value
from dygrad.kernels.dispatch.fusion.expression cimport (
    MOST_OPS,
    Expression,
    count_ops,
    is_held,
    sample_of_waiting,
    waiting_tensor,
    wastes_memory,
)
from dygrad.kernels.dispatch.op cimport Kernel, Op, copy_op, kernel_for, launch, launch_into
from dygrad.kernels.dispatch.snapshot cimport Snapshot

import os

from dygrad.kernels.core import flags
from dygrad.kernels.core.errors import ResourceExhaustedError
from dygrad.kernels.core.memory import host_limit
from dygrad.kernels.dispatch import nan_check


cdef extern from "unistd.h" nogil:
    int usleep(unsigned microseconds)

cdef extern from *:
    """
    static inline int dg_is_only_thread(void) {
        PyThreadState *first = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
        return PyThreadState_Next(first) == NULL;
    }
    """
    bint dg_is_only_thread()

cdef enum:
    SAMPLE = 32  # expressions that one allocation looks at, twice over
    MOST_RESULTS = 4  # that are computed in one chain because they are needed together

cdef list running = []
cdef bint is_relieving = False
cdef int64_t possible_bytes = 1 << 24
cdef object timer = None


def set_timer(function):
    """Run each chain inside the context manager `function(chain)`."""
    global timer
    timer = function


cdef bint can_join(Kernel kernel, const dg_array* shape, PyObject** args, Py_ssize_t count) noexcept:
    cdef dg_array view
    cdef Py_ssize_t i
    if kernel.chain_runner is None or shape.dtype >= DG_COMPLEX64:
        return False
    for i in range(count):
        if is_tensor(args[i]):
            dg_broadcast_like(&view, &(<Tensor>args[i]).array, shape)
            if view.dtype >= DG_COMPLEX64 or not dg_streams_well(&view):
                return False
        elif type(<object>args[i]) not in (float, int, bool):
            return False
    return True


cdef bint is_possible(int64_t nbytes) except -1:
    """A result that could never be stored is refused at the call, since reducing it might take days."""
    global possible_bytes
    if nbytes > possible_bytes:
        possible_bytes = max(possible_bytes, min(host_limit(), 2 * nbytes))
    return nbytes <= possible_bytes


cdef Tensor deferred(Kernel kernel, Op op, const dg_array* layout, PyObject** args, Py_ssize_t count):
    cdef Py_ssize_t i
    while count_ops(args, count) >= MOST_OPS:
        compute(longest(args, count))
    if not can_join(kernel, layout, args, count):
        return None
    for i in range(count):
        if is_tensor(args[i]) and (<Tensor>args[i]).storage.exposed:
            return None
    return waiting_tensor(kernel, op, layout, args, count)


include "reordering.pxi"


@cython.final
cdef class Fusion(Scheduler):
    cdef object defer(self, kernel, op, const dg_array* shape, int dtype, PyObject** args, Py_ssize_t count):
        cdef dg_array layout
        cdef Py_ssize_t i
        dg_copy_layout(&layout, shape)
        dg_make_contiguous(&layout)
        layout.dtype, layout.offset = dtype, 0
        if kernel is None or not is_possible(layout.numel * dg_itemsize(dtype)):
            return None
        cdef list seen = looked_through(args, count)
        for i in range(count if seen else 0):
            if items_of(seen)[i] != args[i] and (<Tensor>args[i]).array.numel == layout.numel:
                return in_order_of(seen[i], <Kernel>kernel, <Op>op, &layout, seen)
        return deferred(<Kernel>kernel, <Op>op, &layout, args, count)

    cdef int run_kernel(self, given, op, PyObject** args, Py_ssize_t count) except -1:
        cdef Kernel kernel = <Kernel>given
        cdef Chain chain
        cdef Py_ssize_t i
        cdef int last
        if (kernel.takes_chains or type(kernel) is AnyLayout) and (seen := looked_through(args, count)):
            return launch(kernel, <Op>op, items_of(seen), count)
        while waiting := [(<Tensor>args[i]).storage for i in range(count) if is_waiting(args[i])]:
            if is_waiting(args[0]) or not is_fused_launch(kernel, args, count):
                compute_together(waiting)
                continue
            waiting = None
            if kernel.takes_chains:
                chain = Chain((<Tensor>args[1]).array.numel)
                last = chain.add_argument(<Tensor>args[1], &(<Tensor>args[1]).array)
                chain.consumer, chain.consumer_op, chain.consumer_args = kernel, op, pack(args, count)
            else:
                chain = Chain((<Tensor>args[0]).array.numel)
                last = chain.add_launch(kernel, <Op>op, args, count)
            if last < 0:
                obstacle, chain = chain.obstacle, None
                compute(obstacle)
            elif run(chain):
                return 0
        return launch(kernel, <Op>op, args, count)

    cdef int compute(self, Storage storage) except -1:
        return compute(storage)

    cdef int compute_all(self, list storages) except -1:
        return compute_together(storages)

    cdef int run_readers(self, Storage storage, list snapshots) except -1:
        cdef Snapshot snapshot
        cdef Chain chain
        for snapshot in snapshots_of(storage) if snapshots is None else snapshots:
            while snapshot.reader != NULL:
                compute(first_held(snapshot.reader))
        for chain in [chain for chain in running if reads(chain, storage)]:
            while chain in running and chain.thread != PyThread_get_thread_ident():
                with nogil:
                    usleep(20)
        return 0

    cdef int relieve(self, bint all) except -1:
        global is_relieving
        if is_relieving:
            return 0
        is_relieving = True
        try:
            found = sample_of_waiting(INT64_MAX // 2 if all else SAMPLE)
            while found:
                if wastes_memory(storage := found.pop()):
                    source = reordered_source(storage)
                    compute(storage if source is None else source.storage)
        finally:
            is_relieving = False
        return 0


cdef list snapshots_of(Storage storage):
    cdef list found = []
    cdef void* snapshot = storage.snapshots
    while snapshot != NULL:
        found.append(<Snapshot>snapshot)
        snapshot = (<Snapshot>snapshot).next
    return found


cdef Storage longest(PyObject** args, Py_ssize_t count):
    cdef Py_ssize_t i, best = 0
    for i in range(1, count):
        if count_ops(args + i, 1) > count_ops(args + best, 1):
            best = i
    return (<Tensor>args[best]).storage


cdef bint is_fused_launch(Kernel kernel, PyObject** args, Py_ssize_t count) noexcept:
    if kernel.takes_chains:
        # A reduction's order follows the layout, which a chain can match only if that is contiguous.
        return (<Tensor>args[1]).array.contiguous and (<Tensor>args[1]).array.numel >= fusion_size
    return (
        kernel.chain_runner is not None
        and (<Tensor>args[0]).array.numel >= fusion_size
        and can_join(kernel, &(<Tensor>args[0]).array, args, count)
    )


cdef Storage first_held(void* expression):
    """Its storage or, if only other expressions read that, one of theirs, so that less is stored."""
    cdef void* storage = (<Expression>expression).storage
    cdef void* snapshot
    while not is_held(storage):
        snapshot = (<Storage>storage).snapshots
        if snapshot == NULL or (<Snapshot>snapshot).reader == NULL:
            break
        storage = (<Expression>(<Snapshot>snapshot).reader).storage
    return <Storage>storage


cdef bint reads(Chain chain, Storage storage) except -1:
    cdef Value value
    for value in chain.values:
        if value.tensor is not None and value.tensor.storage is storage:
            return True
    return False


cdef int compute(Storage storage) except -1:
    return compute_together([storage])


cdef int compute_together(list storages) except -1:
    """Neighbours of the same size share a chain, so that what they have in common is done once."""
    cdef Storage storage
    cdef Chain chain
    cdef Py_ssize_t first = 0, i
    while first < len(storages):
        if (<Storage>storages[first]).expression is None:
            first += 1
            continue
        chain = Chain((<Expression>(<Storage>storages[first]).expression).layout.numel)
        for i in range(first, min(first + MOST_RESULTS, len(storages))):
            storage = storages[i]
            if storage.expression is None:
                continue
            if not suits(chain, storage) or chain.add_storage(storage) < 0:
                break
        if chain.obstacle is None:
            run(chain)
        else:
            storage, chain = chain.obstacle, None
            compute(storage)
    return 0


cdef inline bint suits(Chain chain, Storage storage) noexcept:
    return not chain.values or (
        (<Expression>storage.expression).layout.numel == chain.numel
        and storage.device is (<Value>chain.values[-1]).tensor.storage.device
    )


cdef bint run(Chain chain) except -1:
    """False, with nothing done, if another thread or a finalizer has meanwhile computed a part of it."""
    cdef Value value, last = chain.values[-1] if chain.values else None
    cdef Tensor spare = None
    if last is None or last.op is None:
        return False
    cdef Device device = last.tensor.storage.device
    cdef int64_t peak = device.allocator.peak_allocated
    chain.choose_stored()
    # While the result replaces an input, neither can be had. So no other thread may look, or fork.
    if last.is_stored and last.op is not copy_op and device.is_host and dg_is_only_thread():
        spare = chain.spare_input()
    for value in chain.values:
        if value.is_stored and value is last and spare is not None:
            value.output, chain.keeps_gil = tensor_over(spare.storage, &value.tensor.array), True
        elif value.is_stored:
            value.output = tensor_over(memory_for(value), &value.tensor.array)
    if timer is None:
        is_done = run_and_publish(chain)
    else:
        with timer(chain):
            is_done = run_and_publish(chain)
    if device.allocator.peak_allocated > peak:
        chain.values.clear()
        value = last = spare = None
        fusion.relieve(False)
    return is_done


cdef Storage memory_for(Value value):
    try:
        return allocated_storage(value.tensor.storage.nbytes, value.tensor.storage.device)
    except ResourceExhaustedError as error:
        raise ResourceExhaustedError(
            f"{value.op.name}, which waited until its result was needed: {error}"
        ) from None


cdef bint run_and_publish(Chain chain) except -1:
    cdef Value value
    cdef Storage storage
    for value in chain.values:
        if not (value.op is None or value.tensor is value.output or is_waiting(<PyObject*>value.tensor)):
            return False
    chain.thread = PyThread_get_thread_ident()
    running.append(chain)
    count_as_reader(chain, 1)
    try:
        launch_chain(chain)
    finally:
        count_as_reader(chain, -1)
        if chain in running:
            running.remove(chain)
    for value in chain.values:
        if value.is_stored and value.tensor.storage.expression is not None:
            storage = value.tensor.storage
            storage.block, value.output.storage.block = value.output.storage.block, NULL
            (<Expression>storage.expression).release()
            storage.expression = None
    return True


cdef void count_as_reader(Chain chain, int change) noexcept:
    cdef Value value
    for value in chain.values:
        if value.op is None and value.tensor is not None:
            value.tensor.storage.readers += change


cdef bint has_short_rows(Chain chain) except -1:
    """Whether a column is spread over rows of a few whole vectors, where a kernel pays a call for each."""
    cdef Value value = chain.values[-1]
    cdef const dg_array* array = &value.tensor.array
    cdef int64_t width = array.shape[array.rank - 1] if array.rank else 0
    if not value.tensor.storage.device.is_host or width % 16 or not 32 <= width <= 128:
        return False
    for value in chain.values:
        if value.op is None and value.tensor is not None and value.tensor.array.numel > 1:
            array = &value.tensor.array
            if array.shape[array.rank - 1] == 1 or array.strides[array.rank - 1] == 0:
                return True
    return False


cdef int launch_chain(Chain chain) except -1:
    cdef Value operand, last = chain.values[-1]
    cdef PyObject* pointer = <PyObject*>chain
    cdef int i
    if chain.op_count > 1 or chain.consumer is not None or chain.keeps_gil or has_short_rows(chain):
        return last.kernel.chain_runner.run(last.op, &pointer, 1)
    args = [last.output]
    for i in range(last.count):
        operand = chain.values[last.args[i]]
        args.append(operand.number if operand.tensor is None else operand.tensor)
    return launch(last.kernel, last.op, items_of(args), len(args))


def compute_visible(device):
    """Compute what waits on a device, except what only backward can ask for."""
    cdef Storage storage
    visible = []
    for storage in reversed(sample_of_waiting(INT64_MAX // 2)):
        # Two references are the list's and the loop's.
        if refcount(<PyObject*>storage) - 2 > len(snapshots_of(storage)) and storage.device is device:
            visible.append(storage)
    compute_together(visible)


def free_memory():
    """Compute whatever keeps more memory alive than its result takes."""
    fusion.relieve(True)


def _after_fork():
    global is_relieving
    running.clear()
    is_relieving = False


cdef Fusion fusion = Fusion()
# Waiting costs an op under a microsecond, which a chain of smaller tensors does not repay.
cdef dict settings = {"is_on": True, "size": 1 << 16, "checks": flags.get("FLAGS_check_nan_inf")}


def _change(**changed):
    settings.update(changed)
    waits = settings["is_on"] and not settings["checks"]
    set_scheduler(fusion, max(settings["size"], 1) if waits else INT64_MAX)


_change()
os.register_at_fork(after_in_child=_after_fork)
nan_check.listeners.append(lambda enabled: _change(checks=enabled))
flags.define("FLAGS_fusion", True, "Run chains of large ops as one loop.", lambda on: _change(is_on=on))
flags.define(
    "FLAGS_fusion_min_size",
    settings["size"],
    "The fewest elements for which an op waits to be fused.",
    lambda size: _change(size=size),
)
