// cuDNN gets a mask as a bias whose rows have been shifted so that each one's largest value is 0. That
// changes no weight, and keeps a mask such as -1e9 out of the log-sum-exp that cuDNN saves.
#pragma once
#include "runtime/operands.cuh"

// For each row of scores, what was taken from its mask: -inf if it sees no key, and 0 if there is no mask.
struct Shifts {
    const float *data;
    Int batch_step, head_step;
    Divisor queries, heads;

    DEVICE float at(Int line) const {
        const auto query = queries.divide(line), head = heads.divide(query.quotient);
        return data ? data[head.quotient * batch_step + head.remainder * head_step + query.remainder] : 0;
    }
};
