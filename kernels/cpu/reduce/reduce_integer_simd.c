/* Reductions of integers and bools. These are associative, so the compiler vectorises plain loops. */
#include "reduce/reduce.h"

#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) ((a) * (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define EQUAL(element, value) ((element) == (value))

#define DEFINE_TILE(name, T, Total, identity, combine)                                                  \
    static void name(const dg_tile *tile) {                                                             \
        const int64_t length = tile->reduced.size, stride = tile->reduced.stride;                       \
        const dg_tile_axis lanes = tile->lanes, sheets = tile->sheets;                                  \
        for (int64_t sheet = 0; sheet < sheets.size; sheet++) {                                         \
            const T *restrict x = (const T *)tile->x + sheet * sheets.stride;                           \
            Total *restrict out = (Total *)tile->out + sheet * sheets.out_stride;                       \
            if (tile->continues || (lanes.stride == 1 && lanes.out_stride == 1 && lanes.size >= 8)) {   \
                for (int64_t j = 0; j < lanes.size && !tile->continues; j++) out[j] = identity;         \
                for (int64_t i = 0; i < length; i++, x += stride)                                       \
                    for (int64_t j = 0; j < lanes.size; j++) out[j] = combine(out[j], (Total)x[j]);     \
                continue;                                                                               \
            }                                                                                           \
            for (int64_t j = 0; j < lanes.size; j++, x += lanes.stride) {                               \
                Total total = identity;                                                                 \
                if (stride == 1)                                                                        \
                    for (int64_t i = 0; i < length; i++) total = combine(total, (Total)x[i]);           \
                else                                                                                    \
                    for (int64_t i = 0; i < length; i++) total = combine(total, (Total)x[i * stride]);  \
                out[j * lanes.out_stride] = total;                                                      \
            }                                                                                           \
        }                                                                                               \
    }

/* Sums and products are unsigned, so that they wrap around and never overflow. */
#define DEFINE_KERNELS(S, dtypes, lowest, highest)                                      \
    DEFINE_TILE(sum_tile_##S, S##_t, uint64_t, 0, ADD)                                  \
    DEFINE_TILE(max_tile_##S, S##_t, S##_t, lowest, LARGER)                             \
    DEFINE_TILE(min_tile_##S, S##_t, S##_t, highest, SMALLER)                           \
    DG_DEFINE_SEARCH(search_tile_##S, S##_t, EQUAL)                                     \
    DG_REDUCE_KERNEL("sum", dtypes, sum_##S, sum_tile_##S, sum_tile_int64)              \
    DG_REDUCE_KERNEL("max", dtypes, max_##S, max_tile_##S, max_tile_##S)                \
    DG_REDUCE_KERNEL("min", dtypes, min_##S, min_tile_##S, min_tile_##S)                \
    DG_LOCATE_KERNEL("argmax", dtypes, argmax_##S, max_tile_##S, search_tile_##S)       \
    DG_LOCATE_KERNEL("argmin", dtypes, argmin_##S, min_tile_##S, search_tile_##S)

DEFINE_KERNELS(int64, DG_BIT(DG_INT64), INT64_MIN, INT64_MAX)

/* Memory bounds these loops, so AVX-512 runs the AVX2 ones. Rare dtypes have only the baseline. */
#if DG_ISA != DG_ISA_AVX512
DEFINE_KERNELS(int32, DG_BIT(DG_INT32), INT32_MIN, INT32_MAX)
DEFINE_KERNELS(uint8, DG_BIT(DG_UINT8) | DG_BIT(DG_BOOL), 0, UINT8_MAX)
#endif

#if DG_ISA == DG_ISA_BASELINE
DEFINE_KERNELS(int16, DG_BIT(DG_INT16), INT16_MIN, INT16_MAX)
DEFINE_KERNELS(int8, DG_BIT(DG_INT8), INT8_MIN, INT8_MAX)
DEFINE_TILE(prod_tile_int64, int64_t, uint64_t, 1, MULTIPLY)
DG_REDUCE_KERNEL("prod", DG_BIT(DG_INT64), prod_int64, prod_tile_int64, prod_tile_int64)
#endif
