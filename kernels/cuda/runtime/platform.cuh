// All that differs between CUDA and ROCm. No source includes a system header, so NVRTC alone compiles them.
#pragma once

#define DEVICE __device__ __forceinline__

#ifdef __HIP_DEVICE_COMPILE__
#define WARP warpSize
#define SHUFFLE_XOR(word, offset) __shfl_xor(word, offset)
#else
#define WARP 32
#define SHUFFLE_XOR(word, offset) __shfl_xor_sync(0xffffffffu, word, offset)
#endif

#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#endif

template <class To, class From> DEVICE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From), "bit_cast keeps the size");
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// The value of the lane whose index differs in the bit `offset`. The whole warp must call this.
template <class T> DEVICE T shuffle(T value, int offset) {
    struct Words { int at[sizeof(T) / 4]; } words = bit_cast<Words>(value);
    for (int &word : words.at) word = SHUFFLE_XOR(word, offset);
    return bit_cast<T>(words);
}

#ifdef __CUDA_ARCH__
DEVICE float float16_value(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE unsigned short float16_bits(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#else
DEVICE float float16_value(unsigned short bits) { return (float)bit_cast<_Float16>(bits); }
DEVICE unsigned short float16_bits(float value) { return bit_cast<unsigned short>((_Float16)value); }
#endif
