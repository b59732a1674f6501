// Two kinds of argument that the fused kernels share.
#pragma once
#include "runtime/layout.cuh"

template <class I> struct Division { I quotient, remainder; };

// Divides a number that is not negative by multiplying it, since a card has no instruction that divides.
struct Divisor {
    Int value, shift;
    Unsigned long_factor, short_factor;

    DEVICE Division<Int> divide(Int n) const {
        Int quotient = (__umul64hi(n, long_factor) + n) >> (int)shift;
        return {quotient, n - quotient * value};
    }

    // For a value below 2^31.
    DEVICE Division<int> divide(int n) const {
        unsigned high = (Unsigned)(unsigned)n * (unsigned)short_factor >> 32;
        int quotient = (high + n) >> (int)shift;
        return {quotient, n - quotient * (int)value};
    }
};

// An optional operand. Beside a half type it may be float32, as mixed precision leaves it.
template <class T> struct Mixed {
    const void *data;
    Int is_wide, stride;

    DEVICE Value<T> at(Int i) const {
        if (is_half<T> && is_wide) return ((const Value<T> *)data)[i * stride];
        return widen(((const T *)data)[i * stride]);
    }

    DEVICE Value<T> at(Int i, Value<T> if_absent) const { return data ? at(i) : if_absent; }
};
