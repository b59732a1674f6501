/* The update rules, over `count` elements. optimizer_simd.c includes this once for each T. */

/* The gradient with the regularizer's added. A zero coefficient is skipped: 0 * inf would be NaN. */
DG_INLINE VEC(T) NAMED(regularized)(VEC(T) gradient, VEC(T) weight, T l1, T l2) {
    if (l2 != 0) gradient = v_fma(v_splat(T, l2), weight, gradient);
    if (l1 != 0) {
        VEC(T) sign = v_select(v_abs(weight) > 0, v_copysign(v_splat(T, 1), weight), weight);
        gradient = v_fma(v_splat(T, l1), sign, gradient);
    }
    return gradient;
}

/* A moment that gets no gradient decays to a subnormal number and, by rounding, stays one for ever.
 * Arithmetic on those is a hundred times slower on many CPUs, so they are stored as zero. */
DG_INLINE VEC(T) NAMED(flushed)(VEC(T) moment) {
    return (VEC(T))((MASK(T))moment & ~(v_abs(moment) < SMALLEST_NORMAL));
}

/* Runs the statements on each vector. The tail uses the same statements, on fewer lanes. */
#define FOR_VECTORS(...)                                   \
    int64_t i = 0;                                         \
    for (; i + LANES(T) <= count; i += LANES(T)) {         \
        const int whole = 1;                               \
        __VA_ARGS__                                        \
    }                                                      \
    if (i < count) {                                       \
        const int whole = 0;                               \
        __VA_ARGS__                                        \
    }
/* A step waits on memory, and the hardware alone follows this many streams too slowly. */
#define LOAD(p) \
    (whole ? (__builtin_prefetch((const char *)((p) + i) + PREFETCH_BYTES), v_load((p) + i)) \
           : v_load_partial((p) + i, count - i, 0))
#define STORE(p, v) (whole ? v_store((p) + i, v) : v_store_partial((p) + i, v, count - i))

static void NAMED(sgd)(const coefficients *c, void *const *operands, int64_t count) {
    T *weights = operands[WEIGHTS];
    const T *gradients = operands[GRADIENTS];
    const T l1 = c->l1, l2 = c->l2;
    const VEC(T) descent = v_splat(T, -c->rate);
    FOR_VECTORS(
        VEC(T) weight = LOAD(weights);
        STORE(weights, v_fma(descent, NAMED(regularized)(LOAD(gradients), weight, l1, l2), weight));
    )
}

static void NAMED(momentum)(const coefficients *c, void *const *operands, int64_t count) {
    T *weights = operands[WEIGHTS], *velocities = operands[MOMENTS];
    const T *gradients = operands[GRADIENTS];
    const T l1 = c->l1, l2 = c->l2, rescale = c->rescale;
    const VEC(T) descent = v_splat(T, -c->rate), momentum = v_splat(T, c->beta1);
    const int nesterov = c->nesterov;
    FOR_VECTORS(
        VEC(T) weight = LOAD(weights);
        VEC(T) gradient = NAMED(regularized)(LOAD(gradients) * rescale, weight, l1, l2);
        VEC(T) velocity = v_fma(momentum, LOAD(velocities), gradient);
        STORE(velocities, NAMED(flushed)(velocity));
        STORE(weights, v_fma(descent, nesterov ? v_fma(momentum, velocity, gradient) : velocity, weight));
    )
}

static void NAMED(adam)(const coefficients *c, void *const *operands, int64_t count) {
    T *weights = operands[WEIGHTS], *means = operands[MOMENTS], *squares = operands[MOMENTS + 1];
    T *peaks = operands[MOMENTS + 2];
    const T *gradients = operands[GRADIENTS];
    const T l1 = c->l1, l2 = c->l2, rate = c->rate, epsilon = c->epsilon, decay = c->decay;
    const T fresh1 = 1 - c->beta1, fresh2 = 1 - c->beta2;
    const VEC(T) beta1 = v_splat(T, c->beta1), beta2 = v_splat(T, c->beta2);
    FOR_VECTORS(
        VEC(T) weight = LOAD(weights);
        VEC(T) gradient = NAMED(regularized)(LOAD(gradients), weight, l1, l2);
        VEC(T) mean = v_fma(beta1, LOAD(means), gradient * fresh1);
        VEC(T) square = v_fma(beta2, LOAD(squares), gradient * fresh2 * gradient);
        STORE(means, NAMED(flushed)(mean));
        STORE(squares, NAMED(flushed)(square));
        if (peaks) {
            square = v_max(square, LOAD(peaks));
            STORE(peaks, NAMED(flushed)(square));
        }
        VEC(T) change = mean / (v_sqrt(square) + epsilon) * rate;
        /* Not weight * (1 - decay): in float, 1 - decay keeps few of the digits of a small decay. */
        if (decay != 0) change = v_fma(v_splat(T, decay), weight, change);
        STORE(weights, weight - change);
    )
}

static void NAMED(adagrad)(const coefficients *c, void *const *operands, int64_t count) {
    T *weights = operands[WEIGHTS], *sums = operands[MOMENTS];
    const T *gradients = operands[GRADIENTS];
    const T l1 = c->l1, l2 = c->l2, rate = c->rate, epsilon = c->epsilon;
    FOR_VECTORS(
        VEC(T) weight = LOAD(weights);
        VEC(T) gradient = NAMED(regularized)(LOAD(gradients), weight, l1, l2);
        VEC(T) sum = v_fma(gradient, gradient, LOAD(sums));
        STORE(sums, NAMED(flushed)(sum));
        STORE(weights, weight - gradient / (v_sqrt(sum) + epsilon) * rate);
    )
}

static void NAMED(adadelta)(const coefficients *c, void *const *operands, int64_t count) {
    T *weights = operands[WEIGHTS], *squares = operands[MOMENTS], *changes = operands[MOMENTS + 1];
    const T *gradients = operands[GRADIENTS];
    const T l1 = c->l1, l2 = c->l2, rate = c->rate, epsilon = c->epsilon, fresh = 1 - c->beta2;
    const VEC(T) rho = v_splat(T, c->beta2);
    FOR_VECTORS(
        VEC(T) weight = LOAD(weights), earlier = LOAD(changes);
        VEC(T) gradient = NAMED(regularized)(LOAD(gradients), weight, l1, l2);
        VEC(T) square = v_fma(rho, LOAD(squares), gradient * fresh * gradient);
        VEC(T) change = v_sqrt((earlier + epsilon) / (square + epsilon)) * gradient;
        STORE(squares, NAMED(flushed)(square));
        STORE(changes, NAMED(flushed)(v_fma(rho, earlier, change * fresh * change)));
        STORE(weights, weight - change * rate);
    )
}

static void NAMED(rmsprop)(const coefficients *c, void *const *operands, int64_t count) {
    T *weights = operands[WEIGHTS], *velocities = operands[MOMENTS], *squares = operands[MOMENTS + 1];
    T *means = operands[MOMENTS + 2];
    const T *gradients = operands[GRADIENTS];
    const T l1 = c->l1, l2 = c->l2, rate = c->rate, epsilon = c->epsilon, fresh = 1 - c->beta2;
    const VEC(T) momentum = v_splat(T, c->beta1), rho = v_splat(T, c->beta2);
    FOR_VECTORS(
        VEC(T) weight = LOAD(weights);
        VEC(T) gradient = NAMED(regularized)(LOAD(gradients), weight, l1, l2);
        VEC(T) square = v_fma(rho, LOAD(squares), gradient * fresh * gradient);
        STORE(squares, NAMED(flushed)(square));
        if (means) {
            VEC(T) mean = v_fma(rho, LOAD(means), gradient * fresh);
            STORE(means, NAMED(flushed)(mean));
            square = v_max(square - mean * mean, v_splat(T, 0)); /* rounding can make it negative */
        }
        VEC(T) velocity = v_fma(momentum, LOAD(velocities), gradient / v_sqrt(square + epsilon) * rate);
        STORE(velocities, NAMED(flushed)(velocity));
        STORE(weights, weight - velocity);
    )
}

static void NAMED(adamax)(const coefficients *c, void *const *operands, int64_t count) {
    T *weights = operands[WEIGHTS], *means = operands[MOMENTS], *peaks = operands[MOMENTS + 1];
    const T *gradients = operands[GRADIENTS];
    const T l1 = c->l1, l2 = c->l2, rate = c->rate, fresh = 1 - c->beta1;
    const VEC(T) beta1 = v_splat(T, c->beta1), beta2 = v_splat(T, c->beta2), epsilon = v_splat(T, c->epsilon);
    FOR_VECTORS(
        VEC(T) weight = LOAD(weights);
        VEC(T) gradient = NAMED(regularized)(LOAD(gradients), weight, l1, l2);
        VEC(T) mean = v_fma(beta1, LOAD(means), gradient * fresh);
        VEC(T) peak = v_max(v_abs(gradient), v_fma(beta2, LOAD(peaks), epsilon));
        STORE(means, NAMED(flushed)(mean));
        STORE(peaks, NAMED(flushed)(peak));
        STORE(weights, weight - mean / peak * rate);
    )
}

static void NAMED(blended_adam)(const coefficients *c, void *const *operands, int64_t count) {
    T *weights = operands[WEIGHTS], *means = operands[MOMENTS], *squares = operands[MOMENTS + 1];
    const T *gradients = operands[GRADIENTS];
    const T l1 = c->l1, l2 = c->l2, fresh1 = 1 - c->beta1, fresh2 = 1 - c->beta2;
    const T of_mean = c->rate * c->of_mean, of_gradient = c->rate * c->of_gradient;
    const T of_root = c->of_root, epsilon = c->epsilon;
    const VEC(T) beta1 = v_splat(T, c->beta1), beta2 = v_splat(T, c->beta2);
    FOR_VECTORS(
        VEC(T) weight = LOAD(weights);
        VEC(T) gradient = NAMED(regularized)(LOAD(gradients), weight, l1, l2);
        VEC(T) mean = v_fma(beta1, LOAD(means), gradient * fresh1);
        VEC(T) square = v_fma(beta2, LOAD(squares), gradient * fresh2 * gradient);
        STORE(means, NAMED(flushed)(mean));
        STORE(squares, NAMED(flushed)(square));
        STORE(weights, weight - (mean * of_mean + gradient * of_gradient) / (v_sqrt(square) * of_root + epsilon));
    )
}

static void NAMED(asgd)(const coefficients *c, void *const *operands, int64_t count) {
    T *weights = operands[WEIGHTS], *sums = operands[MOMENTS], *oldest = operands[MOMENTS + 1];
    const T *gradients = operands[GRADIENTS];
    const T l1 = c->l1, l2 = c->l2, rate = c->rate;
    FOR_VECTORS(
        VEC(T) weight = LOAD(weights);
        VEC(T) gradient = NAMED(regularized)(LOAD(gradients), weight, l1, l2);
        VEC(T) sum = LOAD(sums) - LOAD(oldest) + gradient;
        STORE(sums, NAMED(flushed)(sum));
        STORE(oldest, NAMED(flushed)(gradient));
        STORE(weights, weight - sum * rate);
    )
}

static void NAMED(rprop)(const coefficients *c, void *const *operands, int64_t count) {
    T *weights = operands[WEIGHTS], *earlier = operands[MOMENTS], *sizes = operands[MOMENTS + 1];
    const T *gradients = operands[GRADIENTS];
    const T l1 = c->l1, l2 = c->l2, shrink = c->beta1, grow = c->beta2;
    const VEC(T) least = v_splat(T, c->least), most = v_splat(T, c->most), zero = v_splat(T, 0);
    FOR_VECTORS(
        VEC(T) weight = LOAD(weights), size = LOAD(sizes);
        VEC(T) gradient = NAMED(regularized)(LOAD(gradients), weight, l1, l2);
        VEC(T) sign = v_select(v_abs(gradient) > 0, v_copysign(v_splat(T, 1), gradient), gradient);
        VEC(T) agreement = sign * LOAD(earlier);
        size = v_select(agreement > 0, size * grow, v_select(agreement < 0, size * shrink, size));
        size = v_min(v_max(size, least), most);
        STORE(sizes, size);
        STORE(earlier, NAMED(flushed)(v_select(agreement < 0, zero, gradient)));
        STORE(weights, weight - v_select(agreement < 0, zero, sign * size));
    )
}

#undef FOR_VECTORS
#undef LOAD
#undef STORE
