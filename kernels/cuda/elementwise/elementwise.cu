// Elementwise ops, copies and casts. A thread takes four neighbours along the innermost axis.
#include "runtime/layout.cuh"

// Operand K of the layout. A null pointer stands for its number.
template <int K, class T> struct Input {
    using Element = T;
    using Number = Either<is_float<T>, double, Int>;

    static DEVICE Quad<Value<T>> repeated(Number number) {
        Value<T> value = convert<Value<T>>(number);
        return {{value, value, value, value}};
    }

    static DEVICE Quad<Value<T>> load(const T *data, Number number, Int offset, Int stride, int count) {
        return data ? load_quad(data + offset, stride, count) : repeated(number);
    }

    static constexpr int operand = K;
};

struct Copy {
    template <class V> static DEVICE V apply(V x) { return x; }
};

template <class Op, class... V> DEVICE auto apply_to_quads(Quad<V>... inputs) {
    Quad<decltype(Op::apply(inputs.at[0]...))> results;
    for (int k = 0; k < 4; k++) results.at[k] = Op::apply(inputs.at[k]...);
    return results;
}

template <class Op, class Out, class... In>
__global__ void map(const Layout<1 + sizeof...(In)> layout, Int quads, Out *out,
                    const typename In::Element *...data, typename In::Number... numbers) {
    const Unsigned quads_in_row = (layout.sizes[0] + 3) / 4;
    FOR_EACH(quad, quads) {
        Int row = layout.rank > 1 ? quad / quads_in_row : 0, column = (quad - row * quads_in_row) * 4;
        int count = (int)lesser(layout.sizes[0] - column, 4LL);
        auto start = layout.offsets(row, 1);
        for (int k = 0; k <= (int)sizeof...(In); k++) start.of[k] += column * layout.strides[0][k];
        auto results = apply_to_quads<Op>(
            In::load(data, numbers, start.of[In::operand], layout.strides[0][In::operand], count)...);
        store_quad(out + start.of[0], layout.strides[0][0], count, results);
    }
}

template <class T> __global__ void arange(T *out, Int count) {
    FOR_EACH(i, count) out[i] = convert<T>(i);
}
