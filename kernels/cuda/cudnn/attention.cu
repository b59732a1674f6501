// What cuDNN's attention needs before and after it. Rows of its square inputs are `pitch` elements apart.
#include "cudnn/attention.cuh"
#include "elementwise/random.cuh"
#include "runtime/team.cuh"

template <class T> struct Mask {
    Mixed<T> values;
    Int is_bool, causal, strides[4];
    Divisor queries, heads;
};

template <class T>
__global__ void mask_as_bias(const Mask<T> mask, const Teams teams, Int lines, Int keys, Int pitch, T *bias,
                             float *shifts) {
    // Finite, so that a tile of hidden keys never makes cuDNN subtract one infinity from another.
    constexpr float LOWEST = is_same<T, Float16> ? -65504.0f : -1e30f;
    teams.for_each_line(lines, [&](Int line, bool live) {
        const auto query = mask.queries.divide(line), head = mask.heads.divide(query.quotient);
        const Int start = head.quotient * mask.strides[0] + head.remainder * mask.strides[1] +
                          query.remainder * mask.strides[2];
        auto read = [&](Int key) -> float {
            const Int offset = start + key * mask.strides[3];
            if (mask.causal && key > query.remainder) return -INFINITY;
            if (mask.is_bool) return ((const bool *)mask.values.data)[offset] ? 0 : -INFINITY;
            return mask.values.at(offset);
        };
        const float shift = teams.reduce<Extreme<float, true>>(live ? keys : 0, read);
        if (!live) return;
        if (teams.member() == 0) shifts[line] = shift;
        for (Int key = teams.member(); key < pitch; key += teams.size) {
            const bool is_plain = key >= keys || shift == -INFINITY;
            bias[line * pitch + key] = convert<T>(is_plain ? 0 : greater(read(key) - shift, LOWEST));
        }
    });
}

// 1 for each weight that dygrad's own dropout keeps.
template <class T>
__global__ void kept_weights(const Draw draw, const Divisor keys, Int pitch, Int threshold, T *out) {
    FOR_EACH(block, (draw.count + 3) / 4) {
        const Quad<unsigned> words = draw.words(block);
        Quad<float> kept;
        for (int k = 0; k < 4; k++) kept.at[k] = words.at[k] >= threshold;
        if (pitch == keys.value) {
            store_quad(out + 4 * block, 1, 4, kept);
            continue;
        }
        for (int k = 0; k < 4; k++) {
            const auto key = keys.divide(4 * block + k);
            if (4 * block + k < draw.count)
                out[key.quotient * pitch + key.remainder] = convert<T>(kept.at[k]);
        }
    }
}

// Turns the log-sum-exp in `peak` into the op's peak and total, and zeroes the rows that see no key.
template <class T>
__global__ void finish_attention(const Shifts shifts, Int lines, Int width, float *peak, float *total,
                                 T *out) {
    FOR_EACH(line, lines) {
        const float shift = shifts.at(line), log_sum = peak[line], sum = shift + log_sum;
        if (shift != -INFINITY) {
            peak[line] = sum, total[line] = exp(lesser(greater(log_sum - (sum - shift), -87.0f), 87.0f));
            continue;
        }
        peak[line] = 0, total[line] = 1;
        const auto query = shifts.queries.divide(line), head = shifts.heads.divide(query.quotient);
        const Int row = (head.quotient * shifts.queries.value + query.remainder) * shifts.heads.value;
        for (Int k = 0; k < width; k++) out[(row + head.remainder) * width + k] = convert<T>(0.0f);
    }
}
