/* Kernels that move, convert or make elements of any dtype. */
#if HAS_FLOAT64
typedef double Widest;
#else
typedef float Widest;
#endif

static void move(global void *out, long to, global const void *x, long from, long itemsize) {
    switch (itemsize) {
        case 8: ((global ulong *)out)[to] = ((global const ulong *)x)[from]; break;
        case 4: ((global uint *)out)[to] = ((global const uint *)x)[from]; break;
        case 2: ((global ushort *)out)[to] = ((global const ushort *)x)[from]; break;
        default: ((global uchar *)out)[to] = ((global const uchar *)x)[from];
    }
}

static Widest load_real(global const void *data, long dtype, long at) {
    switch (dtype) {
        case FLOAT16: return vload_half(at, (global const half *)data);
        case BFLOAT16: return as_float((uint)((global const ushort *)data)[at] << 16);
        case FLOAT32: return ((global const float *)data)[at];
        default: return ((global const Widest *)data)[at];
    }
}

/* `nearest` is the closest float to the value, and `overshot` and `inexact` say how it missed. Rounding
 * that to odd first makes the rounding to a half type the only one that counts. */
static void store_half(global void *data, long dtype, long at, float nearest, bool overshot, bool inexact) {
    uint bits = (as_uint(nearest) - overshot) | inexact;
    if (dtype == FLOAT16)
        vstore_half_rte(as_float(bits), at, (global half *)data);
    else
        ((global ushort *)data)[at] =
            isnan(nearest) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static void store_whole(global void *data, long dtype, long at, long value) {
    if (dtype <= INT64) {
        store_integer(data, dtype, at, value);
    } else if (dtype == FLOAT64) {
        ((global Widest *)data)[at] = value;
    } else if (dtype == FLOAT32) {
        ((global float *)data)[at] = value;
    } else {
        ulong exact = abs(value), rounded = (ulong)fabs((float)value);
        store_half(data, dtype, at, value, rounded > exact, rounded != exact);
    }
}

/* To an integer, a real truncates and saturates at the ends of int64, or else of int32. NaN becomes 0. */
static void store_real(global void *data, long dtype, long at, Widest value) {
    if (dtype == BOOL) {
        store_integer(data, dtype, at, value != 0);
    } else if (dtype <= INT64) {
        long whole = fabs(value) < 0x1p63f ? (long)value : isnan(value) ? 0 : value > 0 ? LONG_MAX : LONG_MIN;
        store_integer(data, dtype, at, dtype == INT64 ? whole : clamp(whole, (long)INT_MIN, (long)INT_MAX));
    } else if (dtype == FLOAT64) {
        ((global Widest *)data)[at] = value;
    } else if (dtype == FLOAT32) {
        ((global float *)data)[at] = value;
    } else {
        float nearest = value;
        store_half(data, dtype, at, nearest, fabs(nearest) > fabs(value), nearest != value);
    }
}

/* With no x, `whole` or `real` is the value, as x_dtype says. */
kernel void copy(long count, Walk walk, global void *out, long dtype, global const void *x, long x_dtype,
                 long whole, Widest real) {
    FOR_EACH(i, count) {
        long4 at = locate(&walk, i);
        if (x && x_dtype == dtype && dtype > INT64)
            move(out, at.s0, x, at.s1, dtype == FLOAT64 ? 8 : dtype == FLOAT32 ? 4 : 2);
        else if (x_dtype <= INT64)
            store_whole(out, dtype, at.s0, x ? load_integer(x, x_dtype, at.s1) : whole);
        else
            store_real(out, dtype, at.s0, x ? load_real(x, x_dtype, at.s1) : real);
    }
}

kernel void arange(long count, global void *out, long dtype) {
    FOR_EACH(i, count) store_whole(out, dtype, i, i);
}

/* Philox4x32-10. Each item makes four words. */
kernel void random_words(long blocks, global long *out, long count, ulong seed, ulong stream) {
    FOR_EACH(block, blocks) {
        uint4 c = (uint4)((uint)block, (uint)(block >> 32), (uint)stream, (uint)(stream >> 32));
        uint2 key = (uint2)((uint)seed, (uint)(seed >> 32));
        for (int step = 0; step < 10; step++) {
            ulong a = 0xD2511F53UL * c.s0, b = 0xCD9E8D57UL * c.s2;
            c = (uint4)((uint)(b >> 32) ^ c.s1 ^ key.s0, (uint)b, (uint)(a >> 32) ^ c.s3 ^ key.s1, (uint)a);
            key += (uint2)(0x9E3779B9u, 0xBB67AE85u);
        }
        uint words[4] = {c.s0, c.s1, c.s2, c.s3};
        for (long k = 0; k < 4 && 4 * block + k < count; k++) out[4 * block + k] = words[k];
    }
}

/* Items that race here write the same words, except for the index, where any bad one will do. */
kernel void check_index(long count, Walk walk, global const void *index, long dtype, long size, long op,
                        volatile global long *status, long check) {
    FOR_EACH(i, count) {
        long value = load_integer(index, dtype, locate(&walk, i).s0);
        if (value >= -size && value < size) continue;
        status[FAILED_CHECK] = check;
        if (status[FIRST_FAILED_CHECK]) continue;
        status[FAILED_OP] = op;
        status[FAILED_INDEX] = value;
        status[FAILED_SIZE] = size;
        status[FIRST_FAILED_CHECK] = check;
    }
}

kernel void take(long count, Walk walk, global void *out, global const void *x, long itemsize,
                 global const void *index, long index_dtype, long size, long stride,
                 global const long *status, long check) {
    const long dtype = itemsize == 8 ? INT64 : itemsize == 4 ? INT32 : itemsize == 2 ? INT16 : INT8;
    FOR_EACH(i, count) {
        long4 at = locate(&walk, i);
        if (status[FAILED_CHECK] == check)
            store_integer(out, dtype, at.s0, 0);
        else
            move(out, at.s0, x, at.s1 + load_index(index, index_dtype, at.s2, size) * stride, itemsize);
    }
}

kernel void index_put(long count, Walk walk, InnerWalk along, long length, global void *out,
                      global const void *values, long itemsize, global const void *index, long index_dtype,
                      long size, long stride, global const long *status, long check) {
    if (status[FAILED_CHECK] == check) return;
    FOR_EACH(i, count) {
        long4 at = locate(&walk, i);
        for (long j = 0; j < length; j++) {
            long2 step = locate_inner(&along, j);
            long to = at.s0 + load_index(index, index_dtype, at.s2 + step.s0, size) * stride;
            move(out, to, values, at.s1 + step.s1, itemsize);
        }
    }
}
