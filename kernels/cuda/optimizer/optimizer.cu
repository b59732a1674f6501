// Training only.
// Optimizer steps and the gradient norm, over many tensors in one launch. The list travels in the launch's
// own arguments, so nothing is uploaded. A block takes one chunk of one tensor at a time.
#include "runtime/indices.cuh"
#include "runtime/team.cuh"

constexpr int MAX_JOBS = 32, CHUNK = 4096;

template <class Job> struct Jobs {
    Int chunks, count;
    Job at[MAX_JOBS];

    DEVICE int owner(Int chunk) const {
        int found = 0;
        for (int step = MAX_JOBS / 2; step > 0; step /= 2)
            if (found + step < count && at[found + step].first_chunk <= chunk) found += step;
        return found;
    }
};

struct Update {
    Int first_chunk, size;
    void *param;
    const void *grad;
    float *master;
    void *moments[3];
    int bfloat16_moments;  // a bit for each
    int wide_grad;         // float, though the parameter is of a half type
    double rate, l1, l2, epsilon, decay, step;
};

// GradScaler's decision, and how many of the steps that the host has counted were skipped. Both may be null.
struct Gate {
    const bool *skip;
    const double *skipped;
};

// One element of a parameter, in the type of the arithmetic.
template <class V> struct Element { V weight, grad, moments[3]; };

// A zero coefficient is skipped: 0 * inf would be NaN.
template <class V> DEVICE V regularized(V grad, V weight, const Update &job) {
    if (job.l2 != 0) grad = fma((V)job.l2, weight, grad);
    if (job.l1 != 0) grad = fma((V)job.l1, weight > 0 ? (V)1 : weight < 0 ? (V)-1 : weight, grad);
    return grad;
}

struct Sgd {
    Int unused;
    template <class V> DEVICE void apply(Element<V> &e, const Update &job) const {
        e.weight = fma((V)-job.rate, regularized(e.grad, e.weight, job), e.weight);
    }
};

struct Momentum {
    double momentum, rescale;
    Int nesterov;
    template <class V> DEVICE void apply(Element<V> &e, const Update &job) const {
        V grad = regularized(e.grad * (V)rescale, e.weight, job);
        V velocity = e.moments[0] = fma((V)momentum, e.moments[0], grad);
        e.weight = fma((V)-job.rate, nesterov ? fma((V)momentum, velocity, grad) : velocity, e.weight);
    }
};

// The bias corrections are in the job's rate and epsilon. Behind a gate, only the card can put them there.
struct Adam {
    double beta1, beta2, log_beta1, log_beta2;
    template <class V> DEVICE void correct(Update &job, double skipped) const {
        V root_bias = sqrt(-expm1((V)((job.step - skipped) * log_beta2)));
        job.rate *= root_bias / -expm1((V)((job.step - skipped) * log_beta1));
        job.epsilon *= root_bias;
    }
    template <class V> DEVICE void apply(Element<V> &e, const Update &job) const {
        V grad = regularized(e.grad, e.weight, job);
        V mean = e.moments[0] = fma((V)beta1, e.moments[0], grad * (V)(1 - beta1));
        V square = e.moments[1] = fma((V)beta2, e.moments[1], grad * (V)(1 - beta2) * grad);
        if (job.moments[2]) square = e.moments[2] = greater(square, e.moments[2]);
        V change = mean / (sqrt(square) + (V)job.epsilon) * (V)job.rate;
        if (job.decay != 0) change = fma((V)job.decay, e.weight, change);
        e.weight -= change;
    }
};

template <class T> DEVICE Quad<Value<T>> load_moment(const Update &job, int slot, Int first, int count) {
    if (!job.moments[slot]) return {};
    if constexpr (is_half<T>)
        if (job.bfloat16_moments >> slot & 1)
            return load_quad((BFloat16 *)job.moments[slot] + first, 1, count);
    return load_quad((Value<T> *)job.moments[slot] + first, 1, count);
}

// Subnormal moments are stored as zero, as on the CPU.
template <class T>
DEVICE void store_moment(const Update &job, int slot, Int first, int count, Quad<Value<T>> values) {
    if (!job.moments[slot]) return;
    for (Value<T> &value : values.at)
        if (fabs(value) < (Value<T>)(is_same<T, double> ? 0x1p-1022 : 0x1p-126)) value = 0;
    if (is_half<T> && job.bfloat16_moments >> slot & 1)
        store_quad((BFloat16 *)job.moments[slot] + first, 1, count, values);
    else
        store_quad((Value<T> *)job.moments[slot] + first, 1, count, values);
}

template <class T, class Rule>
DEVICE void update_quad(const Rule rule, const Update &job, Int first, int count) {
    using V = Value<T>;
    Quad<V> weights = load_quad((T *)job.param + first, 1, count), moments[3];
    Quad<V> grads = is_half<T> && job.wide_grad ? load_quad((const V *)job.grad + first, 1, count)
                                                : load_quad((const T *)job.grad + first, 1, count);
    for (int slot = 0; slot < 3; slot++) moments[slot] = load_moment<T>(job, slot, first, count);
    if (is_half<T> && job.master) {
        // An element whose master does not round to it was set by the user.
        Quad<float> masters = load_quad(job.master + first, 1, count);
        for (int k = 0; k < 4; k++)
            if (widen(convert<T>(masters.at[k])) == weights.at[k]) weights.at[k] = masters.at[k];
    }
    for (int k = 0; k < 4; k++) {
        Element<V> e = {weights.at[k], grads.at[k], {moments[0].at[k], moments[1].at[k], moments[2].at[k]}};
        rule.apply(e, job);
        weights.at[k] = e.weight;
        for (int slot = 0; slot < 3; slot++) moments[slot].at[k] = e.moments[slot];
    }
    store_quad((T *)job.param + first, 1, count, weights);
    if (is_half<T> && job.master) store_quad(job.master + first, 1, count, weights);
    for (int slot = 0; slot < 3; slot++) store_moment<T>(job, slot, first, count, moments[slot]);
}

// While an error waits to be reported, the gradients are wrong, and the weights are left as they are.
template <class Rule, class T>
__global__ void update(const Jobs<Update> jobs, const Rule rule, const Fault *fault, const Gate gate) {
    if (fault->op || (gate.skip && *gate.skip)) return;
    for (Int chunk = blockIdx.x; chunk < jobs.chunks; chunk += gridDim.x) {
        Update job = jobs.at[jobs.owner(chunk)];
        if constexpr (is_same<Rule, Adam>)
            if (gate.skipped) rule.template correct<Value<T>>(job, *gate.skipped);
        Int start = (chunk - job.first_chunk) * CHUNK, end = lesser(start + CHUNK, job.size);
        for (Int first = start + 4 * threadIdx.x; first < end; first += 4 * blockDim.x)
            update_quad<T>(rule, job, first, (int)lesser(end - first, 4LL));
    }
}

struct Span {
    Int first_chunk, size;
    const void *data;
};

// Each chunk's sum of squares, in double, where those of float32 cannot overflow.
template <class T> __global__ void sum_squares(const Jobs<Span> jobs, double *sums) {
    const Teams block = {(Int)blockDim.x, 1};
    for (Int chunk = blockIdx.x; chunk < jobs.chunks; chunk += gridDim.x) {
        const Span job = jobs.at[jobs.owner(chunk)];
        Int start = (chunk - job.first_chunk) * CHUNK;
        double total = block.reduce<Add<double>>(lesser(job.size - start, (Int)CHUNK), [&](Int i) {
            double value = convert<double>(((const T *)job.data)[start + i]);
            return value * value;
        });
        if (threadIdx.x == 0) sums[chunk] = total;
    }
}

template <class T> __global__ void root_of_sum(T *out, const double *sums, Int count) {
    double total = Teams{(Int)blockDim.x, 1}.reduce<Add<double>>(count, [&](Int i) { return sums[i]; });
    if (threadIdx.x == 0) *out = (T)sqrt(total);
}
