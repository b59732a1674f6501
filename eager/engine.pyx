"""The backward engine: one task per call, on the caller's thread, with no recursion."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.ref cimport Py_CLEAR
from libc.stdint cimport UINT64_MAX, uint64_t

from dygrad.eager.accumulation.accumulate cimport as_private
from dygrad.eager.accumulation.node cimport AccumulationNode
from dygrad.eager.grad_node cimport Edge, GradNode, SlotMeta, give
from dygrad.eager.grad_tensor_holder cimport GradTensorHolder, conform, finish, replace
from dygrad.eager.schedule cimport Schedule, Step
from dygrad.kernels.core.capi cimport items_of
from dygrad.kernels.core.modes cimport swap_autocast
from dygrad.kernels.core.state cimport ThreadState, thread_state
from dygrad.kernels.core.storage cimport scheduler
from dygrad.kernels.core.tensor cimport Tensor, is_waiting

from dygrad.eager.history import edge_of
from dygrad.eager.hooks import final
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.ops.copy import full, zeros_like

cdef object watcher = None, timer = None, pending = final.pending


def set_watcher(function):
    """Have `function(node, gradient)` see what each node computes, or what a leaf is about to get."""
    global watcher
    watcher = function


def set_timer(function):
    """Run each node inside the context manager `function(node)`."""
    global timer
    timer = function


@cython.final
cdef class Task:
    cdef Schedule schedule
    cdef GradTensorHolder holder
    cdef list roots
    cdef list waiting  # accumulation nodes whose gradients have not been computed
    cdef dict captured  # (node, slot) -> gradient, for grad(); None for backward()
    cdef set retained
    cdef bint retain_graph

    cdef int plan(self, list outputs, list seeds, set blocked) except -1:
        cdef uint64_t earliest = 0 if self.captured is None else UINT64_MAX
        cdef GradNode node
        cdef int slot, index
        cdef Schedule schedule = Schedule()
        self.schedule, self.roots = schedule, []
        for output, seed in zip(outputs, seeds):
            edge = edge_of(output)
            if edge is not None and (blocked is None or edge not in blocked):
                if seed is None:
                    seed = full(output._shape, 1, output.dtype, output._device)
                self.roots.append((edge, seed))
                schedule.step_of(edge[0])
        for node, _ in self.captured or ():
            earliest = min(earliest, node.sequence)
        schedule.explore(earliest, blocked)
        if self.captured is not None:
            schedule.prune(self.captured)
        # Before anything accumulates, so that the error leaves every gradient as it was.
        for index in range(schedule.step_count):
            if schedule.steps[index].runs and (<GradNode>schedule.steps[index].node).released:
                raise (<GradNode>schedule.steps[index].node)._released_error()
        self.holder = GradTensorHolder()
        self.holder.reserve(schedule.place_count + schedule.most_edges + 1)
        cdef PyObject** incoming = self.results()
        for (node, slot), seed in self.roots:
            give(incoming, seed)
            conform(incoming, &node.slots[slot], "the caller", False)
            self.holder.add(schedule.steps[schedule.find(<PyObject*>node)].first_place + slot, incoming)
        return schedule.start()

    cdef inline PyObject** results(self) noexcept:
        """Room for what one node returns. It is part of the holder, which frees it after an error."""
        return self.holder.gradients + self.schedule.place_count

    cdef int run(self) except -1:
        cdef Step* step
        while self.schedule.ready_count:
            step = &self.schedule.steps[self.schedule.pop()]
            if timer is None:
                self.visit(step)
            else:
                with timer(<object>step.node):
                    self.visit(step)
            PyErr_CheckSignals()
        return 0

    cdef inline int visit(self, Step* step) except -1:
        cdef GradNode node = <GradNode>step.node
        cdef PyObject** gradients = self.holder.gradients + step.first_place
        cdef PyObject** results = self.results()
        cdef const int* targets = self.schedule.targets + step.first_target
        cdef bint has_gradient = False
        cdef int i
        for i in range(node.slot_count):
            if gradients[i] != NULL:
                has_gradient = True
                finish(&gradients[i], &node.slots[i], node.edge_count == 0)
                if node._hooks is not None and i in node._hooks:
                    self.run_hooks(node._hooks[i], &gradients[i], &node.slots[i], node)
                if step.is_captured and (node, i) in self.captured:
                    self.captured[node, i] = <object>gradients[i]
        if step.runs:
            if has_gradient:
                if watcher is not None and node.edge_count == 0:
                    watcher(node, <object>gradients[0])
                node.apply(gradients, results, targets)
                if type(node) is AccumulationNode:
                    self.note_if_waiting(<AccumulationNode>node)
            if not self.retain_graph:
                node.release()
        # Dropped first, so that a gradient that was passed through has one owner again.
        for i in range(node.slot_count):
            Py_CLEAR(gradients[i])
        for i in range(node.edge_count):
            if targets[i] < 0:
                Py_CLEAR(results[i])
        for i in range(node.edge_count):
            if targets[i] >= 0:
                self.deliver(node, &node.edges[i], &results[i], targets[i])
        return 0

    cdef inline int note_if_waiting(self, AccumulationNode node) except -1:
        if is_waiting(<PyObject*>node.gradient):
            self.waiting = self.waiting or []
            self.waiting.append(node)
        return 0

    cdef inline int deliver(self, GradNode giver, Edge* edge, PyObject** gradient, int index) except -1:
        cdef Step* target = &self.schedule.steps[index]
        if gradient[0] != NULL:
            conform(gradient, &(<GradNode>edge.node).slots[edge.slot], giver, giver.broadcasts)
            if watcher is not None:
                watcher(giver, <object>gradient[0])
            self.holder.add(target.first_place + edge.slot, gradient)
        target.waiting -= 1
        if target.waiting == 0:
            self.schedule.push(index)
        return 0

    cdef int run_hooks(self, hooks, PyObject** gradient, SlotMeta* meta, GradNode node) except -1:
        for function in list(hooks.functions.values()):
            # A hook may write to its argument or keep it, and neither may reach another gradient.
            replace(gradient, as_private(gradient[0]))
            result = function(<object>gradient[0])
            if result is not None:
                replace(gradient, result)
            result = None
            conform(gradient, meta, f"a hook before {node.name()}", False)
            finish(gradient, meta, node.edge_count == 0)
        if hooks.retainer is not None and self.captured is None:
            self.retain(hooks.retainer, <object>gradient[0])
        return 0

    cdef int retain(self, AccumulationNode retainer, object gradient) except -1:
        """A view is retained at each of its histories. The latest, which runs first, is the one to count."""
        if self.retained is None:
            self.retained = set()
        if retainer not in self.retained:
            self.retained.add(retainer)
            # The second reference makes the retainer copy a gradient that still has to flow on.
            flowing = [gradient]
            retainer.receive(items_of(flowing)[0])
        return 0

    cdef int check_reached(self, list edges) except -1:
        """Before the pass, so that the error leaves the graph usable."""
        if not self.roots and edges[0] is not None:
            raise InvalidArgumentError(
                "grad: the outputs have stop_gradient=True, so they depend on no input. If they come from "
                "grad(), pass create_graph=True there. If they are constants, pass allow_unused=True."
            )
        for position, edge in enumerate(edges):
            if edge is None or self.schedule.find(<PyObject*>(<tuple>edge)[0]) < 0:
                raise unused_error(position, edge is None)
        return 0

    cdef list collect(self, list edges, list inputs, bint allow_unused):
        self.holder = self.roots = None
        cdef list found = [self.captured.get(edge) for edge in edges]
        cdef Py_ssize_t i
        self.captured = None
        for i in range(len(found)):
            if found[i] is not None:
                found[i] = as_private(items_of(found)[i])
            elif not allow_unused:
                # It is in the graph, and every path to it gave None for zero.
                found[i] = zeros_like(inputs[i])
        if thread_state().no_grad:
            compute(found)
        return found


cdef int compute(list gradients) except -1:
    """Gradients that wait keep the saved tensors alive, and have much of their work in common."""
    waiting = [(<Tensor>gradient).storage for gradient in gradients if is_waiting(<PyObject*>gradient)]
    return scheduler.compute_all(waiting) if waiting else 0


cdef object unused_error(position, bint is_constant):
    reason = "has stop_gradient=True or is not a float" if is_constant else "was not used for the outputs"
    return InvalidArgumentError(
        f"grad: inputs[{position}] {reason}. Pass allow_unused=True to get None for it."
    )


def run_backward(
    list outputs,
    list seeds,
    bint retain_graph,
    bint create_graph,
    list inputs=None,
    list stops=None,
    bint allow_unused=False,
):
    """Accumulate gradients into the leaves or, given `inputs`, return theirs, with None for unused ones.

    No gradient flows through the tensors in `stops`.
    """
    cdef ThreadState* state = thread_state()
    cdef bint no_grad = state.no_grad
    cdef Task task = Task()
    task.retain_graph = retain_graph
    edges = None if inputs is None else [edge_of(tensor) for tensor in inputs]
    if edges is not None:
        task.captured = {edge: None for edge in edges if edge is not None}
    blocked = {edge_of(tensor) for tensor in stops} if stops else None
    outermost = state.backward_depth == 0
    postponed = None
    if outermost and inputs is not None:
        postponed, pending.hooks = pending.hooks, None
    state.no_grad, autocast = not create_graph, swap_autocast(None)
    state.backward_depth += 1
    try:
        task.plan(outputs, seeds, blocked)
        if edges is not None and not allow_unused:
            task.check_reached(edges)
        task.run()
        if task.waiting is not None:
            compute([(<AccumulationNode>node).gradient for node in task.waiting])
        if outermost and pending.hooks:
            final.run_pending()
        return None if edges is None else task.collect(edges, inputs, allow_unused)
    finally:
        state.no_grad = no_grad
        swap_autocast(autocast)
        state.backward_depth -= 1
        # A traceback may keep this frame alive, but need not keep the gradients.
        task.holder = None
        if outermost:
            pending.hooks = postponed
