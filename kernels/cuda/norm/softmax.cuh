// What the softmax family and its gradients share.
#pragma once
#include "norm/lines.cuh"
#include "runtime/indices.cuh"

template <class T> DEVICE Quad<Value<T>> largest(const Bundle &lines, const T *x) {
    return lines.reduce<Extreme<Value<T>, true>>([&](Spot spot) { return spot.read(x); });
}

template <class T> DEVICE Quad<Value<T>> exp_sum(const Bundle &lines, const T *x, Quad<Value<T>> shift) {
    return lines.reduce<Add<T>>([&](Spot spot) { return exp(spot.read(x) - shift); });
}

// The class of a line, or -1 if its label is ignored or bad.
DEVICE Int class_of(const Indices labels, Int line, Int ignored) {
    Int label = labels.given(line);
    return label == ignored ? -1 : labels.position(label);
}
