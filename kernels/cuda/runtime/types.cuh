// The element types, and the casts between them, which give the same values as the CPU's.
#pragma once
#include "runtime/platform.cuh"

using Int = long long;
using Unsigned = unsigned long long;
constexpr Int LARGEST_INT = 0x7fffffffffffffffLL;

struct Float16 { unsigned short bits; };
struct BFloat16 { unsigned short bits; };
template <class T> struct alignas(2 * sizeof(T)) Complex { T real, imaginary; };

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_half = is_same<T, Float16> || is_same<T, BFloat16>;
template <class T> constexpr bool is_float = is_half<T> || is_same<T, float> || is_same<T, double>;
template <class T> constexpr bool is_complex = is_same<T, Complex<float>> || is_same<T, Complex<double>>;

template <bool first, class A, class B> struct Choice { using Type = A; };
template <class A, class B> struct Choice<false, A, B> { using Type = B; };
template <bool first, class A, class B> using Either = typename Choice<first, A, B>::Type;

// What an element is computed in.
template <class T> using Value = Either<is_half<T>, float, Either<(sizeof(T) < 4), int, T>>;

// Rounds to odd, so that a later rounding to a half type is the only one that counts.
DEVICE float odd_float(double value) {
    float rounded = (float)value;
    if (rounded == value || value != value) return rounded;
    return bit_cast<float>((bit_cast<unsigned>(rounded) - (fabs((double)rounded) > fabs(value))) | 1);
}

DEVICE double odd_double(Int x) {
    bool exact = (x >= -(1LL << 53) && x <= 1LL << 53) || !(x & 0x7ff);
    return (double)(exact ? x : (x & ~0x7ffLL) | 0x800);
}

// Floats become integers by truncation. They saturate at the ends of int64, or of int32 for the other
// integer types, and NaN becomes 0. A complex number loses its imaginary part.
template <class To, class From> DEVICE To convert(From x) {
    if constexpr (is_same<To, From>) {
        return x;
    } else if constexpr (is_complex<To>) {
        using Part = decltype(To::real);
        if constexpr (is_complex<From>) return {(Part)x.real, (Part)x.imaginary};
        else return {convert<Part>(x), 0};
    } else if constexpr (is_complex<From>) {
        if constexpr (is_same<To, bool>) return x.real != 0 || x.imaginary != 0;
        else return convert<To>(x.real);
    } else if constexpr (is_same<From, Float16>) {
        return convert<To>(float16_value(x.bits));
    } else if constexpr (is_same<From, BFloat16>) {
        return convert<To>(bit_cast<float>((unsigned)x.bits << 16));
    } else if constexpr (is_same<To, bool>) {
        return x != 0;
    } else if constexpr (is_half<To> && !is_same<From, float>) {
        if constexpr (is_same<From, Int>) return convert<To>(odd_float(odd_double(x)));
        else return convert<To>(odd_float((double)x));
    } else if constexpr (is_same<To, Float16>) {
        return {float16_bits(x)};
    } else if constexpr (is_same<To, BFloat16>) {
        unsigned bits = bit_cast<unsigned>(x);
        return {(unsigned short)((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
    } else if constexpr (is_float<From> && !is_float<To>) {
        using Whole = Either<sizeof(To) == 8, Int, int>;
        constexpr Whole largest = (Whole)(sizeof(To) == 8 ? LARGEST_INT : 0x7fffffff);
        constexpr From limit = sizeof(To) == 8 ? 9223372036854775808.0 : 2147483648.0;
        return (To)(x != x ? 0 : x >= limit ? largest : x <= -limit ? -largest - 1 : (Whole)x);
    } else {
        return (To)x;
    }
}

template <class T> DEVICE Value<T> widen(T x) { return convert<Value<T>>(x); }
template <class T> DEVICE T lesser(T a, T b) { return b < a || b != b ? b : a; }
template <class T> DEVICE T greater(T a, T b) { return a < b || b != b ? b : a; }
