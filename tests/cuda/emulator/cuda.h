// What NVRTC gives a kernel for free, for a host C++ compiler. machine.c has the other side.
#include <math.h>
#include <string.h>

#include "simd/half.h"

#define __device__
#define __global__ static
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)

struct Index { unsigned x; };

extern "C" {
// Constant for as long as one thread runs, which is all that a kernel can see.
__attribute__((const)) Index emulated_thread(), emulated_block(), emulated_threads(), emulated_blocks();
void __syncthreads();
int __shfl_xor_sync(unsigned mask, int word, int offset);
}

#define threadIdx emulated_thread()
#define blockIdx emulated_block()
#define blockDim emulated_threads()
#define gridDim emulated_blocks()

// Not every host compiler has the type.
struct EmulatedFloat16 {
    unsigned short bits;
    EmulatedFloat16() = default;
    explicit EmulatedFloat16(float value) : bits(dg_float_to_float16(value)) {}
    explicit operator float() const { return dg_float16_to_float(bits); }
};
#define _Float16 EmulatedFloat16

// A thread runs until it waits, so plain updates are atomic.
template <class T> T atomicAdd(T *target, T value) {
    T old = *target;
    *target = old + value;
    return old;
}

template <class T> T atomicMax(T *target, T value) {
    T old = *target;
    *target = old < value ? value : old;
    return old;
}

template <class T> T atomicCAS(T *target, T expected, T value) {
    T old = *target;
    if (old == expected) *target = value;
    return old;
}

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

template <class T> void emulated_sincospi(T x, T *sine, T *cosine) {
    const long double angle = x * 3.14159265358979323846264338L;
    *sine = sinl(angle);
    *cosine = cosl(angle);
}
#define sincospi emulated_sincospi
#define sincospif emulated_sincospi

// A parameter as a number: the size of a structure, or one of these.
enum { INTEGER_OR_POINTER = -1, DOUBLE = -2 };
template <class T> constexpr int parameter_code = sizeof(T);
template <class T> constexpr int parameter_code<T *> = INTEGER_OR_POINTER;
template <> constexpr int parameter_code<long long> = INTEGER_OR_POINTER;
template <> constexpr int parameter_code<double> = DOUBLE;

struct Export {
    void (*run)(const char *arguments);
    int parameters[24];  // ends with 0
};

// Braces evaluate their items in order, so the arguments are read in order.
struct Call {
    template <class Kernel, class... T> Call(Kernel kernel, const T *...arguments) { kernel(*arguments...); }
};

template <class T> const T *next_argument(const char *&arguments) {
    return (const T *)((arguments += sizeof(T)) - sizeof(T));
}

template <auto kernel, class... T> void run_thread(const char *arguments) {
    Call{kernel, next_argument<T>(arguments)...};
}

template <auto kernel, class... T> constexpr Export describe(void (*)(T...)) {
    return {run_thread<kernel, T...>, {parameter_code<T>...}};
}

#define EXPORT(symbol, ...) \
    extern "C" __attribute__((visibility("default"))) const Export symbol = \
        describe<__VA_ARGS__>(__VA_ARGS__);
