/* Kernels that compute in the type T: float, double, or long for all the integer dtypes and bool. */
#define JOIN(a, b) a##b
#define VECTOR(type, width) JOIN(type, width)
typedef VECTOR(T, 4) T4;

#if IS_FLOAT
#define LOAD(data, dtype, at) (((global const T *)(data))[at])
#define STORE(data, dtype, at, value) (((global T *)(data))[at] = (value))

static T floor_divide(T a, T b) {
    if (b == 0) return a / b;
    T rest = fmod(a, b), quotient = rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return quotient == 0 ? copysign((T)0, a / b) : quotient;
}

static T apply_to_kind(long op, T a, T b) {
    switch (op) {
        case OP_ADD: return a + b;
        case OP_SUBTRACT: return a - b;
        case OP_MULTIPLY: return a * b;
        case OP_DIVIDE: return a / b;
        case OP_NEGATIVE: return -a;
        case OP_ABS: return fabs(a);
        case OP_POW: return b == 2 ? a * a : pow(a, b);
        case OP_FLOOR: return floor(a);
        case OP_SQRT: return sqrt(a);
        case OP_EXP: return exp(a);
        case OP_LOG: return log(a);
        case OP_SIN: return sin(a);
        case OP_COS: return cos(a);
        case OP_TANH: return tanh(a);
        default: return erfc(a);
    }
}
#else
#define LOAD load_integer
#define STORE store_integer

static long floor_divide(long a, long b) {
    if (b == 0 || b == -1) return b ? -(ulong)a : 0;
    return a / b - (a % b != 0 && (a ^ b) < 0);
}

static long power(long a, long b) {
    if (b < 0) return a == 1 || a == -1 ? (b & 1 ? a : 1) : 0;
    ulong result = 1;
    for (ulong square = a; b; b >>= 1, square *= square)
        if (b & 1) result *= square;
    return result;
}

/* Unsigned, so that overflow wraps. */
static long apply_to_kind(long op, ulong a, ulong b) {
    switch (op) {
        case OP_ADD: return a + b;
        case OP_SUBTRACT: return a - b;
        case OP_MULTIPLY: return a * b;
        case OP_NEGATIVE: return -a;
        case OP_ABS: return (long)a < 0 ? -a : a;
        case OP_POW: return power(a, b);
        case OP_BITWISE_AND: return a & b;
        case OP_BITWISE_OR: return a | b;
        case OP_BITWISE_XOR: return a ^ b;
        default: return a;
    }
}
#endif

static T plus(T a, T b) { return apply_to_kind(OP_ADD, a, b); }

/* NaN wins. */
static T larger(T a, T b) { return a < b || b != b ? b : a; }

static T apply(long op, T a, T b) {
    switch (op) {
        case OP_EQUAL: return a == b;
        case OP_NOT_EQUAL: return a != b;
        case OP_LESS_THAN: return a < b;
        case OP_LESS_EQUAL: return a <= b;
        case OP_GREATER_THAN: return a > b;
        case OP_GREATER_EQUAL: return a >= b;
        case OP_MAXIMUM: return larger(a, b);
        case OP_MINIMUM: return b < a || b != b ? b : a;
        case OP_FLOOR_DIVIDE: return floor_divide(a, b);
        default: return apply_to_kind(op, a, b);
    }
}

/* An operand with no buffer is the number beside it. */
kernel void map(long count, long op, long dtype, Walk walk, global void *out, long out_dtype,
                global const void *a, T a_number, global const void *b, T b_number, global const void *c,
                T c_number) {
    FOR_EACH(i, count) {
        long4 at = locate(&walk, i);
        T result = b ? LOAD(b, dtype, at.s2) : b_number;
        if (op != OP_WHERE)
            result = apply(op, a ? LOAD(a, dtype, at.s1) : a_number, result);
        else if (!((global const uchar *)a)[at.s1])
            result = c ? LOAD(c, dtype, at.s3) : c_number;
        if (out_dtype == BOOL)
            ((global uchar *)out)[at.s0] = result != 0;
        else
            STORE(out, out_dtype, at.s0, result);
    }
}

/* Kahan's addition: `lost` carries what earlier additions rounded away. */
static T compensated(T total, T value, T *lost) {
#if IS_FLOAT
    T term = value - *lost, next = total + term;
    *lost = isfinite(next - total) ? (next - total) - term : 0;
    return next;
#else
    return plus(total, value);
#endif
}

/* Cuts each line into `parts` of up to 64 elements, and reduces each to one. */
kernel void reduce(long count, long is_max, Walk walk, InnerWalk along, long length, long parts,
                   global void *out, long out_dtype, global const void *x, long dtype) {
    FOR_EACH(i, count) {
        long line = locate(&walk, i / parts).s0, first = i % parts * 64, end = min(first + 64, length);
        T result = 0, lost = 0;
        for (long j = first; j < end; j++) {
            T value = LOAD(x, dtype, line + locate_inner(&along, j).s0);
            result = j == first ? value : is_max ? larger(result, value) : compensated(result, value, &lost);
        }
        STORE(out, out_dtype, i, result);
    }
}

kernel void argmax(long count, Walk walk, long length, long stride, global long *out, global const void *x,
                   long dtype) {
    FOR_EACH(i, count) {
        long line = locate(&walk, i).s1, position = 0;
        T best = LOAD(x, dtype, line);
        for (long j = 1; j < length && best == best; j++) {
            T value = LOAD(x, dtype, line + j * stride);
            if (!(value <= best)) best = value, position = j;
        }
        out[i] = position;
    }
}

kernel void cumsum(long count, Walk walk, long length, long stride, global T *out, long out_stride,
                   global const T *x) {
    FOR_EACH(i, count) {
        long4 at = locate(&walk, i);
        T total = 0, lost = 0;
        for (long j = 0; j < length; j++)
            out[at.s0 + j * out_stride] = total = compensated(total, x[at.s1 + j * stride], &lost);
    }
}

kernel void index_add(long count, Walk walk, InnerWalk along, long length, global void *out,
                      global const void *values, long dtype, global const void *index, long index_dtype,
                      long size, long stride, global const long *status, long check) {
    if (status[FAILED_CHECK] == check) return;
    FOR_EACH(i, count) {
        long4 at = locate(&walk, i);
        for (long j = 0; j < length; j++) {
            long2 step = locate_inner(&along, j);
            long to = at.s0 + load_index(index, index_dtype, at.s2 + step.s0, size) * stride;
            STORE(out, dtype, to, plus(LOAD(out, dtype, to), LOAD(values, dtype, at.s1 + step.s1)));
        }
    }
}

/* The sizes of a product, then the strides along the rows and the columns of x, y and the addend. */
typedef struct { long rows, columns, depth, x[2], y[2], addend[2]; } Product;

static T4 gather(global const void *data, long dtype, long4 at) {
    return (T4)(LOAD(data, dtype, at.s0), LOAD(data, dtype, at.s1), LOAD(data, dtype, at.s2),
                LOAD(data, dtype, at.s3));
}

/* Each item computes a tile of 4 by 4. Past an edge it repeats the last row or column, unstored. */
kernel void matmul(long count, Walk walk, Product p, global void *out, global const void *x,
                   global const void *y, global const void *addend, long dtype, T alpha, T beta) {
    const long across = (p.columns + 3) / 4, tiles = (p.rows + 3) / 4 * across;
    FOR_EACH(i, count) {
        long4 at = locate(&walk, i / tiles);
        long top = i % tiles / across * 4, left = i % across * 4;
        long4 rows = at.s1 + min(top + (long4)(0, 1, 2, 3), p.rows - 1) * p.x[0];
        long4 columns = at.s2 + min(left + (long4)(0, 1, 2, 3), p.columns - 1) * p.y[1];
        T4 total[4] = {0, 0, 0, 0};
        for (long start = 0; start < p.depth; start += 128) {
            T4 block[4] = {0, 0, 0, 0};
            for (long k = start; k < min(start + 128, p.depth); k++) {
                T4 a = gather(x, dtype, rows + k * p.x[1]), b = gather(y, dtype, columns + k * p.y[0]);
                block[0] += a.s0 * b, block[1] += a.s1 * b, block[2] += a.s2 * b, block[3] += a.s3 * b;
            }
            for (int r = 0; r < 4; r++) total[r] += block[r];
        }
        for (long r = 0; r < min(4L, p.rows - top); r++) {
            T values[4];
            vstore4(alpha * total[r], 0, values);
            for (long c = 0; c < min(4L, p.columns - left); c++) {
                long term = at.s3 + (top + r) * p.addend[0] + (left + c) * p.addend[1];
                T value = addend ? values[c] + beta * LOAD(addend, dtype, term) : values[c];
                STORE(out, dtype, at.s0 + (top + r) * p.columns + left + c, value);
            }
        }
    }
}
