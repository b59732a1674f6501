/* Stable ordering and binary search along the last axis. Every dtype becomes an int64 key, with NaN last and
 * the two zeros equal.
 *
 * A word holds the leading bits of a key above its position. A radix sort orders the words, and the few runs
 * that those bits leave tied are then sorted in the same way. */
#include <stdatomic.h>
#include <stdbool.h>

#include "runtime/pool.h"
#include "simd/simd.h"

enum {
    KEY_LANES = LANES(int64_t),
    FEW = 8 * KEY_LANES, /* up to here, comparing all pairs costs less than counting digits */
    BLOCK = 1024,        /* keys converted at a time */
    NARROW_DIGIT = 5,
    WIDE_DIGIT = 11,
    TASK_ELEMENTS = 4096,
    MOST_PARTS = 8, /* of one row, since each reads all of it */
    SAMPLES = 256,
    SEARCHES = 64, /* that advance together */
};
#define SORTED_DTYPES (DG_BIT(DG_BOOL) | DG_INTEGERS | DG_WIDE_FLOATS)

/* From the bits of a float, and those of infinity. */
#define FLOAT_KEY(bits, magnitude, infinity)              \
    (((bits) & (magnitude)) > (infinity) ? (infinity) + 1 \
                                         : (((bits) & (magnitude)) ^ -((bits) < 0)) + ((bits) < 0))

#define FOR_EACH_DTYPE(CASE)                                                  \
    case DG_BOOL:                                                             \
    case DG_UINT8: CASE(uint8_t, value);                                      \
    case DG_INT8: CASE(int8_t, value);                                        \
    case DG_INT16: CASE(int16_t, value);                                      \
    case DG_INT32: CASE(int32_t, value);                                      \
    case DG_INT64: CASE(int64_t, value);                                      \
    case DG_FLOAT32: CASE(int32_t, FLOAT_KEY(value, INT32_MAX, 0x7f800000));  \
    default: CASE(int64_t, FLOAT_KEY(value, INT64_MAX, 0x7ff0000000000000));

/* `flip` is all ones to descend. */
static void load_keys(int64_t *restrict keys, const dg_array *x, int64_t first, int64_t count, int64_t flip) {
    const char *data = x->data;
#define LOAD(T, key)                                  \
    for (int64_t i = 0; i < count; i++) {             \
        const T value = ((const T *)data)[first + i]; \
        keys[i] = (key) ^ flip;                       \
    }                                                 \
    break
    switch (x->dtype) { FOR_EACH_DTYPE(LOAD) }
}

/* Puts in `order` the places of the keys, from the least on. A key's rank is the number of smaller ones. */
static __attribute__((noinline)) void sort_few(int64_t *order, const int64_t *keys, int64_t count) {
    int64_t ranks[FEW];
    uint8_t ties[FEW] = {0};
    for (int64_t i = 0; i < count; i += KEY_LANES) {
        const vi64 own = v_load_partial(keys + i, least(count - i, KEY_LANES), 0);
        vi64 even = count & 1 ? own > keys[count - 1] : (vi64){0}, odd = {0};
        for (int64_t j = 1; j < count; j += 2) even += own > keys[j - 1], odd += own > keys[j];
        v_store(ranks + i, -(even + odd));
    }
    for (int64_t i = 0; i < count; i++) order[ranks[i] + ties[ranks[i]]++] = i;
}

typedef struct {
    const int64_t *keys;
    int position_bits;
    int slack; /* how many more bits than the count has are needed to tell most keys apart */
} sorter;

typedef struct {
    uint64_t low;
    int dropped, passes, digit, shift;
} plan;

static int bit_length(uint64_t x) { return x ? 64 - __builtin_clzll(x) : 0; }

static sorter sorter_of(const int64_t *keys, int64_t count, int dtype) {
    /* A float spends its leading bits on the exponent. */
    const int slack = dtype == DG_FLOAT64 ? 14 : dtype == DG_FLOAT32 ? 11 : 5;
    return (sorter){keys, bit_length((uint64_t)count), slack};
}

static plan plan_for(const sorter *by, int64_t count, int64_t low, int64_t high) {
    const int span = bit_length((uint64_t)high - (uint64_t)low), size = bit_length((uint64_t)count);
    int widest = (int)most(least(size - 2, WIDE_DIGIT), NARROW_DIGIT);
    if (span <= least(size, WIDE_DIGIT + 1)) widest = WIDE_DIGIT + 1;
    const int wanted = (int)divide_up(least(span, size + by->slack), widest) * widest;
    const int kept = (int)least(least(wanted, span), 64 - by->position_bits);
    const int passes = (int)divide_up(kept, widest);
    const int digit = passes ? (int)divide_up(kept, passes) : 0;
    return (plan){(uint64_t)low, span - kept, passes, digit, by->position_bits};
}

DG_INLINE int64_t word_of(plan how, int64_t key, int64_t position) {
    return (int64_t)(((uint64_t)key - how.low) >> how.dropped << how.shift) | position;
}

static __attribute__((noinline)) void radix_pass(int64_t *restrict to, const int64_t *restrict from,
                                                 int64_t count, int shift, int digit) {
    const uint64_t mask = (1u << digit) - 1;
    int64_t starts[2 << WIDE_DIGIT];
    memset(starts, 0, sizeof *starts << digit);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) starts[(uint64_t)from[i] >> shift & mask]++;
#pragma GCC unroll 4
    for (int64_t value = 0, total = 0; value <= (int64_t)mask; value++) {
        const int64_t size = starts[value];
        starts[value] = total;
        total += size;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) to[starts[(uint64_t)from[i] >> shift & mask]++] = from[i];
}

static void sort_listed(const sorter *by, int64_t *positions, int64_t *spare, int64_t count);

/* Turns `words` into their positions, in the order of the keys. */
static void sort_words(const sorter *by, plan how, int64_t *words, int64_t *spare, int64_t count) {
    const int64_t *sorted = words, mask = ((int64_t)1 << how.shift) - 1;
    for (int pass = 0; pass < how.passes; pass++) {
        int64_t *to = pass % 2 ? words : spare;
        radix_pass(to, sorted, count, how.shift + pass * how.digit, how.digit);
        sorted = to;
    }
    for (int64_t i = 0, end; i < count; i = end) {
        if ((end = i + KEY_LANES) < count) {
            const vi64 here = v_load(sorted + i);
            if (!how.dropped || !v_any(((here ^ v_load(sorted + i + 1)) & ~mask) == 0)) {
                v_store(words + i, here & mask);
                continue;
            }
        }
        const int64_t first = sorted[i];
        words[i] = first & mask;
        for (end = i + 1; how.dropped && end < count && !((sorted[end] ^ first) & ~mask); end++)
            words[end] = sorted[end] & mask;
        if (end - i > 1) sort_listed(by, words + i, spare + i, end - i);
    }
}

static void sort_listed(const sorter *by, int64_t *positions, int64_t *spare, int64_t count) {
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (int64_t i = 0; i < count; i++) {
        spare[i] = by->keys[positions[i]];
        low = least(low, spare[i]), high = most(high, spare[i]);
    }
    if (low == high) return;
    if (count <= FEW) {
        int64_t order[FEW];
        sort_few(order, spare, count);
        for (int64_t i = 0; i < count; i++) spare[i] = positions[order[i]];
        memcpy(positions, spare, (size_t)count * sizeof *spare);
        return;
    }
    const plan how = plan_for(by, count, low, high);
    for (int64_t i = 0; i < count; i++) positions[i] = word_of(how, spare[i], positions[i]);
    sort_words(by, how, positions, spare, count);
}

static void sort_all(int64_t *order, const int64_t *keys, int64_t *spare, int64_t count, int dtype) {
    if (count <= FEW) {
        sort_few(order, keys, count);
        return;
    }
    const sorter by = sorter_of(keys, count, dtype);
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (int64_t i = 0; i < count; i++) low = least(low, keys[i]), high = most(high, keys[i]);
    const plan how = plan_for(&by, count, low, high);
    for (int64_t i = 0; i < count; i++) order[i] = word_of(how, keys[i], i);
    sort_words(&by, how, order, spare, count);
}

typedef struct {
    int64_t *out;
    const dg_array *x;
    int64_t length, wanted, flip;
    atomic_bool out_of_memory;
} ranking;

static int64_t *task_memory(ranking *job, int64_t count) {
    int64_t *memory = dg_scratch(DG_SCRATCH_TASK, (size_t)count * sizeof *memory);
    if (!memory) job->out_of_memory = true;
    return memory;
}

static void sort_rows(void *context, int64_t row, int64_t end) {
    ranking *job = context;
    const int64_t length = job->length, wanted = job->wanted, together = most(BLOCK / length, 1);
    int64_t *spare = task_memory(job, (together + 2) * length);
    if (!spare) return;
    int64_t *keys = spare + length, *order = keys + together * length;
    while (row < end) {
        const int64_t rows = least(end - row, together);
        load_keys(keys, job->x, row * length, rows * length, job->flip);
        for (int64_t k = 0; k < rows; k++, row++) {
            int64_t *out = job->out + row * wanted;
            sort_all(wanted == length ? out : order, keys + k * length, spare, length, job->x->dtype);
            for (int64_t i = 0; wanted < length && i < wanted; i += KEY_LANES) {
                const int64_t lanes = least(wanted - i, KEY_LANES);
                v_store_partial(out + i, v_load_partial(order + i, lanes, 0), lanes);
            }
        }
    }
}

/* A key that at least `wanted` of these do not exceed, and not many more. A sample suggests it. */
static int64_t sampled_bar(const int64_t *keys, int64_t count, int64_t wanted) {
    int64_t samples[FEW], order[FEW];
    if (count < 4 * FEW) return INT64_MAX;
    for (int64_t i = 0; i < FEW; i++) samples[i] = keys[count / FEW * i + i % 3];
    sort_few(order, samples, FEW);
    for (int64_t rank = wanted * FEW / count; rank < FEW; rank++) {
        int64_t bar = samples[order[rank]], within = 0;
        for (int64_t i = 0; i < count; i++) within += keys[i] <= bar;
        if (within >= wanted) return bar;
    }
    return INT64_MAX;
}

/* The same for a few, from the least of each of some groups. */
static int64_t first_bar(const int64_t *keys, int64_t count, int64_t wanted) {
    const int64_t groups = divide_up(2 * wanted, KEY_LANES) * KEY_LANES;
    int64_t leasts[FEW], order[FEW];
    if (groups > least(FEW, count)) return sampled_bar(keys, count, wanted);
    for (int64_t group = 0; group < groups; group += KEY_LANES) {
        vi64 low = v_load(keys + group);
        for (int64_t i = group + groups; i + KEY_LANES <= count; i += groups)
            low = v_min(low, v_load(keys + i));
        v_store(leasts + group, low);
    }
    sort_few(order, leasts, groups);
    return leasts[order[wanted - 1]];
}

/* Keys up to a bar are candidates. When there are too many, the best stay, and the bar drops below those. */
static void select_rows(void *context, int64_t row, int64_t end) {
    ranking *job = context;
    const int64_t length = job->length, wanted = job->wanted;
    const int64_t limit = 2 * wanted + 16, room = limit + KEY_LANES;
    int64_t *held = task_memory(job, 4 * room), keys[BLOCK + KEY_LANES];
    if (!held) return;
    int64_t *places = held + room, *order = places + room, *spare = order + room;
    for (; row < end; row++) {
        int64_t *out = job->out + row * wanted, count = 0, bar = 0;
        for (int64_t first = 0; first < length; first += BLOCK) {
            const int64_t size = least(length - first, BLOCK);
            load_keys(keys, job->x, row * length + first, size, job->flip);
            v_store(keys + size, v_splat(int64_t, INT64_MAX));
            if (!first) bar = first_bar(keys, size, wanted);
            for (int64_t i = 0; i < size; i += KEY_LANES) {
                if (!v_any(v_load(keys + i) <= bar)) continue;
                for (int64_t k = i; k < least(i + KEY_LANES, size); k++) {
                    held[count] = keys[k], places[count] = first + k;
                    count += keys[k] <= bar;
                }
                if (count < limit) continue;
                sort_all(order, held, spare, count, job->x->dtype);
                for (count = 0; count < wanted; count++)
                    spare[count] = held[order[count]], out[count] = places[order[count]];
                memcpy(held, spare, (size_t)wanted * sizeof *held);
                memcpy(places, out, (size_t)wanted * sizeof *held);
                bar = most(held[wanted - 1], INT64_MIN + 1) - 1;
            }
        }
        sort_all(order, held, spare, count, job->x->dtype);
        for (int64_t i = 0; i < wanted; i++) out[i] = places[order[i]];
    }
}

/* One long row for several threads. Part k has the keys from bounds[k] up to the next bound. */
typedef struct {
    const ranking *job;
    int64_t row, parts, *keys, *order, *spare, bounds[MOST_PARTS];
} long_row;

static void load_task(void *context, int64_t begin, int64_t end) {
    const long_row *row = context;
    const ranking *job = row->job;
    load_keys(row->keys + begin, job->x, row->row * job->length + begin, end - begin, job->flip);
}

static void sort_parts(void *context, int64_t part, int64_t end) {
    const long_row *row = context;
    const int64_t *keys = row->keys, length = row->job->length;
    const sorter by = sorter_of(keys, length, row->job->x->dtype);
    for (; part < end; part++) {
        const bool is_last = part + 1 == row->parts;
        if (!is_last && row->bounds[part + 1] == row->bounds[part]) continue;
        const int64_t from = row->bounds[part], to = is_last ? INT64_MAX : row->bounds[part + 1] - 1;
        int64_t before = 0, after = 0, low = INT64_MAX, high = INT64_MIN;
        for (int64_t i = 0; i < length; i++) {
            before += keys[i] < from, after += keys[i] > to;
            low = least(low, keys[i]), high = most(high, keys[i]);
        }
        const int64_t count = length - before - after;
        if (!count) continue;
        low = most(low, from), high = least(high, to);
        const plan how = plan_for(&by, count, low, high);
        int64_t *words = row->order + before;
        for (int64_t i = 0, found = 0; found < count; i++) {
            const int64_t key = keys[i];
            words[found] = word_of(how, key, i);
            found += (uint64_t)key - (uint64_t)low <= (uint64_t)high - (uint64_t)low;
        }
        sort_words(&by, how, words, row->spare + before, count);
    }
}

static dg_status sort_long_rows(const ranking *job, int64_t rows, int64_t parts) {
    const int64_t length = job->length, wanted = job->wanted;
    long_row row = {.job = job, .parts = parts, .bounds = {INT64_MIN}};
    row.keys = dg_scratch(DG_SCRATCH_KERNEL, (size_t)length * (2 + (wanted < length)) * sizeof(int64_t));
    if (!row.keys) return DG_OUT_OF_MEMORY;
    for (row.spare = row.keys + length; row.row < rows; row.row++) {
        int64_t *out = job->out + row.row * wanted, samples[SAMPLES], order[SAMPLES];
        row.order = wanted < length ? row.spare + length : out;
        dg_parallel_for(length, TASK_ELEMENTS, load_task, &row);
        for (int64_t i = 0; i < SAMPLES; i++) samples[i] = row.keys[length / SAMPLES * i + i % 13];
        sort_all(order, samples, row.spare, SAMPLES, job->x->dtype);
        for (int64_t part = 1; part < parts; part++)
            row.bounds[part] = samples[order[SAMPLES * part / parts]];
        dg_parallel_for(parts, 1, sort_parts, &row);
        if (wanted < length) memcpy(out, row.order, (size_t)wanted * sizeof *out);
    }
    return DG_SUCCESS;
}

static dg_status rank(const dg_array *out, const dg_array *x, bool descending) {
    if (out->numel == 0) return DG_SUCCESS;
    const int64_t length = x->shape[x->rank - 1], rows = x->numel / length, threads = dg_num_threads();
    ranking job = {(int64_t *)out->data, x, length, out->shape[x->rank - 1], -(int64_t)descending, false};
    const bool bar_is_tight = 4 * FEW <= length && length <= BLOCK; /* since it has seen the whole row */
    const bool selects = length > FEW / 2 && job.wanted < length / (bar_is_tight ? 2 : 7);
    const int64_t parts = least(least(threads, MOST_PARTS), length / TASK_ELEMENTS);
    if (!selects && parts > rows) return sort_long_rows(&job, rows, parts);
    if (selects) dg_parallel_for(rows, 4 * TASK_ELEMENTS / length + 1, select_rows, &job);
    else dg_parallel_for(rows, TASK_ELEMENTS / length + 1, sort_rows, &job);
    return job.out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

static dg_status argsort(const dg_arg *args) { return rank(args[0].array, args[1].array, false); }
DG_KERNEL("argsort", "tc_", SORTED_DTYPES, argsort)

static dg_status top_positions(const dg_arg *args) {
    return rank(args[0].array, args[1].array, args[3].integer != 0);
}
DG_KERNEL("top_positions", "tc_i", SORTED_DTYPES, top_positions)

/* Searches for some values from `first` on. `keys` are those of their one row, or else NULL. */
static void search_some(const dg_arg *args, const int64_t *keys, int64_t first, int64_t count) {
    const dg_array *rows = args[1].array;
    const int64_t length = rows->shape[1], per_row = args[2].array->shape[1], right = args[3].integer != 0;
    int64_t sought[SEARCHES], starts[SEARCHES], middles[SEARCHES];
    int64_t *restrict found = (int64_t *)args[0].array->data + first;
    load_keys(sought, args[2].array, first, count, 0);
    for (int64_t j = 0; j < count; j++) found[j] = 0;
    for (int64_t j = 0; !keys && j < count; j++)
        starts[j] = (per_row == 1 ? first + j : (first + j) / per_row) * length;
    for (int64_t size = length; size > 0; size /= 2) {
        const int64_t half = size / 2, step = size - half;
#define PROBE(T, key)                                                         \
    for (int64_t j = 0; j < count; j++) {                                     \
        const T value = ((const T *)rows->data)[starts[j] + half + found[j]]; \
        middles[j] = key;                                                     \
    }                                                                         \
    break
        if (keys)
            for (int64_t j = 0; j < count; j++) middles[j] = keys[half + found[j]];
        else
            switch (rows->dtype) { FOR_EACH_DTYPE(PROBE) }
        for (int64_t j = 0; j < count; j++)
            found[j] += (right ? middles[j] <= sought[j] : middles[j] < sought[j]) ? step : 0;
    }
}

/* A row is converted whole if enough searches will read it. */
static void search_values(void *context, int64_t begin, int64_t end) {
    const dg_arg *args = context;
    const int64_t length = args[1].array->shape[1], per_row = args[2].array->shape[1];
    const bool converts = least(per_row, end - begin) >= most(length / 8, SEARCHES / 2);
    int64_t *keys = converts ? dg_scratch(DG_SCRATCH_TASK, (size_t)(length + 1) * sizeof *keys) : NULL;
    for (int64_t row = begin / per_row; begin < end; row++) {
        const int64_t stop = keys ? least(end, (row + 1) * per_row) : end;
        if (keys) load_keys(keys, args[1].array, row * length, length, 0);
        for (; begin < stop; begin = least(begin + SEARCHES, stop))
            search_some(args, keys, begin, least(stop - begin, SEARCHES));
    }
}

static dg_status insertion_points(const dg_arg *args) {
    dg_parallel_for(args[0].array->numel, 2048, search_values, (void *)args);
    return DG_SUCCESS;
}
DG_KERNEL("insertion_points", "tcci", SORTED_DTYPES, insertion_points)
