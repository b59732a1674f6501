// Index tensors, and how a bad index reaches the host without a round trip.
#pragma once
#include "runtime/layout.cuh"

// One for each card. It keeps the first bad index until the host next waits for the card.
struct Fault {
    Unsigned op;  // 0 while there is none
    Int index, size, failed_call;
};

struct Indices {
    const void *data;
    Int is_int64, size, lowest;  // `lowest` is -size where an index may count from the end, and else 0
    Fault *fault;
    Int op, call;

    DEVICE Int given(Int i) const { return is_int64 ? ((const Int *)data)[i] : ((const int *)data)[i]; }

    // The position that an index names, or -1 after reporting it.
    DEVICE Int position(Int index) const {
        if (index >= lowest && index < size) return index < 0 ? index + size : index;
        if (atomicCAS(&fault->op, 0ULL, (Unsigned)op) == 0) {
            fault->index = index;
            fault->size = size;
        }
        fault->failed_call = call;
        return -1;
    }

    DEVICE Int at(Int i) const { return position(given(i)); }

    // Whether an earlier launch of the same call met a bad index.
    DEVICE bool failed() const { return fault->failed_call == call; }
};
