"""Which nodes one backward pass runs, and in what order. Nothing is stored on the nodes themselves,
so several passes can share a graph."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from libc.stdint cimport UINT64_MAX, uint64_t
from libc.string cimport memset

from dygrad.eager.grad_node cimport Edge, GradNode


cdef void* resized(void* memory, size_t size) except NULL:
    memory = PyMem_Realloc(memory, size)
    if memory == NULL:
        raise MemoryError()
    return memory


cdef inline size_t first_cell(PyObject* node, size_t mask) noexcept:
    return (<uint64_t>node * 0x9E3779B97F4A7C15ULL >> 32) & mask


@cython.final
cdef class Schedule:
    def __cinit__(self):
        self.grow()

    def __dealloc__(self):
        PyMem_Free(self.steps)
        PyMem_Free(self.targets)
        PyMem_Free(self.table)
        PyMem_Free(self.ready)

    cdef int find(self, PyObject* node) noexcept:
        """The node's step, or the complement of the free cell where it belongs in the hash table."""
        cdef size_t mask = 2 * <size_t>self.step_capacity - 1
        cdef size_t cell = first_cell(node, mask)
        while self.table[cell] >= 0:
            if self.steps[self.table[cell]].node == node:
                return self.table[cell]
            cell = (cell + 1) & mask
        return ~<int>cell

    cdef int grow(self) except -1:
        cdef int index
        if self.step_capacity >= 1 << 28:
            raise MemoryError()
        cdef size_t capacity = max(4 * self.step_capacity, 64)
        self.steps = <Step*>resized(self.steps, capacity * sizeof(Step))
        self.table = <int*>resized(self.table, 2 * capacity * sizeof(int))
        self.step_capacity = capacity
        memset(self.table, -1, 2 * capacity * sizeof(int))
        for index in range(self.step_count):
            self.table[~self.find(self.steps[index].node)] = index
        return 0

    cdef int step_of(self, GradNode node) except -1:
        cdef int found = self.find(<PyObject*>node)
        if found >= 0:
            return found
        if self.step_count == self.step_capacity:
            self.grow()
            found = self.find(<PyObject*>node)
        cdef Step* step = &self.steps[self.step_count]
        step.node = <PyObject*>node
        # A leaf has no edges, and runs as soon as its gradient is complete.
        step.priority = node.sequence if node.edge_count else UINT64_MAX
        step.waiting, step.first_place, step.runs, step.is_captured = 0, self.place_count, True, False
        self.place_count += node.slot_count
        self.table[~found] = self.step_count
        self.step_count += 1
        return self.step_count - 1

    cdef int explore(self, uint64_t earliest, set blocked) except -1:
        """Add all that the roots lead to, but no node before `earliest` and no blocked (node, slot)."""
        cdef int index = 0, i, target
        cdef GradNode node
        cdef Edge* edge
        while index < self.step_count:
            node = <GradNode>self.steps[index].node
            self.steps[index].first_target = self.target_count
            self.most_edges = max(self.most_edges, node.edge_count)
            if self.target_count + node.edge_count >= self.target_capacity:
                self.target_capacity = 2 * (self.target_count + node.edge_count) + 128
                self.targets = <int*>resized(self.targets, self.target_capacity * sizeof(int))
            for i in range(node.edge_count):
                edge, target = &node.edges[i], -1
                if edge.node != NULL and (<GradNode>edge.node).sequence >= earliest:
                    if blocked is None or (<object>edge.node, edge.slot) not in blocked:
                        target = self.step_of(<GradNode>edge.node)
                        self.steps[target].waiting += 1
                self.targets[self.target_count] = target
                self.target_count += 1
            index += 1
        self.ready = <int*>resized(self.ready, (self.step_count + 1) * sizeof(int))
        return 0

    cdef int prune(self, dict captured) except -1:
        """Keep only the edges that lead to a captured (node, slot)."""
        cdef int index, i, position = 0, ordered = 0
        cdef int* target
        cdef Step* step
        cdef GradNode node
        cdef int* order = self.ready
        for node, _ in captured:
            index = self.find(<PyObject*>node)
            if index >= 0:
                self.steps[index].is_captured = True
        for index in range(self.step_count):
            if self.steps[index].waiting == 0:
                order[ordered] = index
                ordered += 1
        while position < ordered:
            step = &self.steps[order[position]]
            position += 1
            for i in range((<GradNode>step.node).edge_count):
                index = self.targets[step.first_target + i]
                if index >= 0:
                    self.steps[index].waiting -= 1
                    if self.steps[index].waiting == 0:
                        order[ordered] = index
                        ordered += 1
        for position in range(ordered - 1, -1, -1):
            step = &self.steps[order[position]]
            node, step.runs = <GradNode>step.node, False
            for i in range(node.edge_count):
                target = &self.targets[step.first_target + i]
                if target[0] < 0:
                    continue
                if self.steps[target[0]].runs or (
                    self.steps[target[0]].is_captured
                    and (<object>node.edges[i].node, node.edges[i].slot) in captured
                ):
                    step.runs = True
                    self.steps[target[0]].waiting += 1
                else:
                    target[0] = -1
        return 0

    cdef int start(self) except -1:
        cdef int index
        for index in range(self.step_count):
            if self.steps[index].waiting == 0 and (self.steps[index].runs or self.steps[index].is_captured):
                self.push(index)
        return 0

    # The ready steps form a heap, latest first, so that backward retraces forward and frees as it goes.
    cdef void push(self, int step) noexcept:
        cdef int position = self.ready_count, parent
        self.ready_count += 1
        while position:
            parent = (position - 1) >> 1
            if self.steps[self.ready[parent]].priority >= self.steps[step].priority:
                break
            self.ready[position] = self.ready[parent]
            position = parent
        self.ready[position] = step

    cdef int pop(self) noexcept:
        cdef int top = self.ready[0], position = 0, child = 1
        self.ready_count -= 1
        cdef int last = self.ready[self.ready_count]
        while child < self.ready_count:
            if child + 1 < self.ready_count:
                child += self.steps[self.ready[child + 1]].priority > self.steps[self.ready[child]].priority
            if self.steps[last].priority >= self.steps[self.ready[child]].priority:
                break
            self.ready[position] = self.ready[child]
            position, child = child, 2 * child + 1
        self.ready[position] = last
        return top
