/* Shared by every program. Layouts and integer dtypes are arguments, so that few kernels are compiled. */
#pragma OPENCL FP_CONTRACT OFF
#if HAS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define MAX_RANK 12
#define FOR_EACH(i, count) for (long i = get_global_id(0); i < count; i += get_global_size(0))

/* Each axis is its size and then a stride for each array. The last axis comes first. */
typedef struct { long offsets[4], rank, axes[MAX_RANK][5]; } Walk;
typedef struct { long rank, axes[MAX_RANK][3]; } InnerWalk;

/* The position of element i in each of the walk's arrays. */
static long4 locate(const Walk *walk, long i) {
    long4 at = vload4(0, walk->offsets);
    for (long axis = 0; axis < walk->rank; axis++) {
        long size = walk->axes[axis][0], rest = axis + 1 < walk->rank ? i / size : 0;
        at += (i - rest * size) * vload4(0, &walk->axes[axis][1]);
        i = rest;
    }
    return at;
}

static long2 locate_inner(const InnerWalk *walk, long i) {
    long2 at = 0;
    for (long axis = 0; axis < walk->rank; axis++) {
        long size = walk->axes[axis][0], rest = axis + 1 < walk->rank ? i / size : 0;
        at += (i - rest * size) * vload2(0, &walk->axes[axis][1]);
        i = rest;
    }
    return at;
}

static long load_integer(global const void *data, long dtype, long at) {
    switch (dtype) {
        case INT64: return ((global const long *)data)[at];
        case INT32: return ((global const int *)data)[at];
        case INT16: return ((global const short *)data)[at];
        case INT8: return ((global const char *)data)[at];
        default: return ((global const uchar *)data)[at];
    }
}

static void store_integer(global void *data, long dtype, long at, long value) {
    switch (dtype) {
        case INT64: ((global long *)data)[at] = value; break;
        case INT32: ((global uint *)data)[at] = (uint)value; break;
        case INT16: ((global ushort *)data)[at] = (ushort)value; break;
        default: ((global uchar *)data)[at] = dtype == BOOL ? value != 0 : (uchar)value;
    }
}

/* An index that check_index has passed. */
static long load_index(global const void *index, long dtype, long at, long size) {
    long value = load_integer(index, dtype, at);
    return value < 0 ? value + size : value;
}

/* The words of the status buffer. */
enum { FAILED_CHECK, FAILED_OP, FAILED_INDEX, FAILED_SIZE, FIRST_FAILED_CHECK };
