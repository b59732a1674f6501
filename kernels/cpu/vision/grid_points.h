/* Where the points of a grid read an image, as kernels/ops/grid.py defines it. A template: define T, I as
 * the integer type of its width, and TYPED(name).
 *
 * A point's corners are moved inside the image, so one offset finds them all and no read needs a check. */

/* A span of points. A weight with its sign bit set marks a corner that the point does not read. */
typedef struct {
    T points[3][SPAN], weights[8][SPAN], values[8][SPAN], dots[8][SPAN];
    I offsets[SPAN];
} TYPED(span);

/* The two pixels of some points along one axis. `slope` is that of the second weight, by the point. */
typedef struct {
    VEC(I) first, reads[2];
    VEC(T) weights[2], slope;
} TYPED(sides);

static __attribute__((noinline)) TYPED(sides) TYPED(sides_at)(const sampling *job, const T *points, int axis) {
    const I size = (I)job->sizes[axis];
    const T span = (T)(size - job->aligns), last = (T)(size - 1);
    const VEC(T) zero = v_splat(T, 0);
    VEC(T) at = (v_load(points) + 1) * (span / 2), slope = v_splat(T, span / 2);
    if (job->padding == REFLECTION && span) {
        at = v_fma(v_floor(at / (2 * span)), v_splat(T, -2 * span), at) - span;
        slope = v_select(at > 0, -slope, slope);
        at = span - v_abs(at);
    }
    if (!job->aligns) at -= (T)0.5;
    const T margin = job->padding == ZEROS ? 2 : 0;
    if (!margin) slope = v_select((at > 0) & (at < last), slope, zero);
    at = v_min_or_second(v_splat(T, last + margin), v_max_or_second(v_splat(T, -margin), at));
    const VEC(T) whole = job->is_nearest ? v_rint(at) : v_floor(at), share = at - whole;
    const VEC(I) pixel = __builtin_convertvector(v_select(at == at, whole, zero), VEC(I));
    const I has_two = !job->is_nearest && size > 1;
    const VEC(I) first = v_min(v_max(pixel, v_splat(I, 0)), v_splat(I, size - 1 - has_two));
    const VEC(I) stays = pixel == first;
    if (job->is_nearest) return (TYPED(sides)){first, {stays}, {share * 0 + 1}, zero};
    return (TYPED(sides)){first,
                          {stays | (pixel == first - 1), (stays | (pixel == first + 1)) & -has_two},
                          {v_select(stays, 1 - share, share), v_select(stays, share, 1 - share)},
                          v_select(stays, slope, -slope)};
}

DG_INLINE VEC(T) TYPED(if_read)(VEC(T) values, VEC(T) weights) {
    return (VEC(T))((VEC(I))values & ((VEC(I))weights >= 0));
}

DG_INLINE void TYPED(weigh_corners)(const sampling *job, TYPED(span) *s, const T *grid, int64_t count, int rank) {
    int64_t done = 0;
    for (; sizeof(T) == 4 && rank == 2 && done + LANES(T) <= count; done += LANES(T)) {
        VEC(T) xs, ys;
        v_unzip(v_load(grid + 2 * done), v_load(grid + 2 * done + LANES(T)), &xs, &ys);
        v_store(s->points[0] + done, xs);
        v_store(s->points[1] + done, ys);
    }
    ROLLED for (; done < WHOLE_VECTORS(count); done++)
        for (int axis = 0; axis < rank; axis++) s->points[axis][done] = done < count ? grid[done * rank + axis] : 0;
    for (int64_t i = 0; i < count; i += LANES(T)) {
        TYPED(sides) sides[3];
        VEC(I) offsets = v_splat(I, 0);
        UNROLLED for (int axis = 0; axis < rank; axis++) {
            sides[axis] = TYPED(sides_at)(job, s->points[axis] + i, axis);
            offsets += sides[axis].first * (I)job->steps[axis];
        }
        v_store(s->offsets + i, offsets);
        UNROLLED for (int corner = 0; corner < 1 << rank; corner++) {
            if (corner && job->is_nearest) break;
            VEC(T) weight = sides[0].weights[corner & 1];
            VEC(I) reads = sides[0].reads[corner & 1];
            UNROLLED for (int axis = 1; axis < rank; axis++)
                weight *= sides[axis].weights[corner >> axis & 1], reads &= sides[axis].reads[corner >> axis & 1];
            v_store(s->weights[corner] + i, v_select(reads, v_abs(weight), -v_abs(weight * 0)));
        }
    }
}

/* Fills in the points, weights and offsets of span `number` in an image, and gives how many it has. */
static __attribute__((noinline)) int64_t TYPED(locate)(const sampling *job, TYPED(span) *s, int64_t image,
                                                       int64_t number) {
    const int64_t count = least(job->points - number * SPAN, SPAN);
    const T *grid = (const T *)job->grid->data + (image * job->points + number * SPAN) * job->rank;
    if (job->rank == 2) TYPED(weigh_corners)(job, s, grid, count, 2);
    else TYPED(weigh_corners)(job, s, grid, count, 3);
    return count;
}

/* Gather instructions are slower than loads, and one load brings two floats that lie side by side. */
static void TYPED(read_corners)(const sampling *job, TYPED(span) *s, const T *plane, int64_t count) {
    ROLLED for (int corner = 0; corner < job->corners; corner++) {
        const T *from = plane + job->shifts[corner];
        T *restrict to = s->values[corner];
        if (sizeof(T) == 4 && job->shifts[1] == 1) {
            for (int64_t i = 0; i < count; i += LANES(T)) {
#define PAIR_AT(lane, first) *(const unaligned_pair *)(from + s->offsets[first + lane])
                const VEC(T) low = (VEC(T))(vf64){EACH_DOUBLE(PAIR_AT, i)};
                const VEC(T) high = (VEC(T))(vf64){EACH_DOUBLE(PAIR_AT, i + LANES(double))};
                VEC(T) lefts, rights;
                v_unzip(low, high, &lefts, &rights);
                v_store(s->values[corner] + i, lefts);
                v_store(s->values[corner + 1] + i, rights);
            }
            corner++;
        } else
            _Pragma("GCC unroll 2") for (int64_t i = 0, end = WHOLE_VECTORS(count); i < end; i++) {
                int64_t offset = s->offsets[i];
                __asm__("" : "+r"(offset)); /* or the compiler gathers */
                to[i] = from[offset];
            }
    }
}
