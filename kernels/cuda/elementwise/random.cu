// Random draws. kernels/ops/random.py says how words become values. A thread has one block of words.
#include "elementwise/random.cuh"

using Words = Quad<unsigned>;
template <class T> constexpr int floats_in_block = is_same<T, double> ? 2 : 4;

DEVICE Unsigned long_word(Words words, int k) {
    return (Unsigned)words.at[2 * k + 1] << 32 | words.at[2 * k];
}

// Float number k of a block, evenly spaced in [0, 1).
template <class V> DEVICE V unit(Words words, int k) {
    if constexpr (is_same<V, double>) return (double)(long_word(words, k) >> 12) * 0x1p-52;
    else return (float)(words.at[k] >> 8) * 0x1p-24f;
}

// In (0, 1], with steps fine enough near zero for the normal's tails.
template <class V> DEVICE V positive(Words words, int k) {
    if constexpr (is_same<V, double>) return 1 - unit<double>(words, k);
    else return (float)(words.at[k] >> 1 | 1) * 0x1p-31f;
}

template <class T> __global__ void random_words(const Draw draw, T *out) {
    draw.fill<4>(out, [](Words words, Int, int) { return words; });
}

// The span times a fraction of 128 bits, rounded down. A span of 0 stands for 2^64.
template <class T> __global__ void random_integers(const Draw draw, T *out, Int least, Int greatest) {
    const Unsigned span = (Unsigned)greatest - (Unsigned)least + 1;
    draw.fill<1>(out, [&](Words words, Int, int) {
        Unsigned high = long_word(words, 1), middle = high * span;
        Unsigned carry = middle + __umul64hi(long_word(words, 0), span) < middle;
        return Quad<Unsigned>{{(Unsigned)least + (span ? __umul64hi(high, span) + carry : high)}};
    });
}

// In halves, because high - low can overflow.
template <class T>
__global__ void random_uniform(const Draw draw, T *out, double low, double high, double least,
                               double greatest) {
    using V = Value<T>;
    const V start = (V)(low / 2), width = (V)(high / 2 - low / 2);
    draw.fill<floats_in_block<T>>(out, [&](Words words, Int, int) {
        Quad<V> values = {};
        for (int k = 0; k < floats_in_block<T>; k++)
            values.at[k] = lesser(greater((unit<V>(words, k) * width + start) * 2, (V)least), (V)greatest);
        return values;
    });
}

template <class T> __global__ void random_normal(const Draw draw, T *out, double mean, double deviation) {
    using V = Value<T>;
    draw.fill<floats_in_block<T>>(out, [&](Words words, Int, int) {
        Quad<V> values = {};
        for (int k = 0; k < floats_in_block<T>; k += 2) {
            V radius = sqrt(-2 * log(positive<V>(words, k))), sine, cosine;
            if constexpr (is_same<V, double>) sincospi(2 * unit<V>(words, k + 1), &sine, &cosine);
            else sincospif(2 * unit<V>(words, k + 1), &sine, &cosine);
            values.at[k] = radius * cosine * (V)deviation + (V)mean;
            values.at[k + 1] = radius * sine * (V)deviation + (V)mean;
        }
        return values;
    });
}

template <class T> __global__ void dropout(const Draw draw, T *out, const T *x, Int threshold, double scale) {
    draw.fill<4>(out, [&](Words words, Int first, int count) {
        Quad<Value<T>> values = load_quad(x + first, 1, count);
        for (int k = 0; k < 4; k++) values.at[k] *= words.at[k] >= threshold ? (Value<T>)scale : 0;
        return values;
    });
}
