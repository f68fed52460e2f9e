// Values are float16 in memory and float32 in registers. Every row's width is a multiple of eight.
#pragma once
#include "common.cuh"

typedef unsigned int u32;
typedef u16 half;

__device__ inline float infinity() { return __int_as_float(0x7f800000); }

__device__ inline float2 widened(u32 pair) {
    float2 both;
    asm("{.reg .b16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b;}"
        : "=f"(both.x), "=f"(both.y) : "r"(pair));
    return both;
}

__device__ inline u32 paired(float first, float second) {
    u32 pair;
    asm("{.reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
        : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}

__device__ inline float two_to(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ inline float to_float(half value) { return widened(value).x; }
__device__ inline half to_half(float value) { return (half)paired(value, 0); }

// Eight consecutive values of a row, which load or store in one 16-byte access.
struct Eight {
    float at[8];

    __device__ static Eight load(const half* from) {
        uint4 bits = *(const uint4*)from;
        float2 a = widened(bits.x), b = widened(bits.y), c = widened(bits.z), d = widened(bits.w);
        return {{a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y}};
    }

    __device__ void store(half* to) const {
        *(uint4*)to = make_uint4(paired(at[0], at[1]), paired(at[2], at[3]),
                                 paired(at[4], at[5]), paired(at[6], at[7]));
    }

    __device__ void add(const half* from) {
        Eight other = load(from);
        for (int n = 0; n < 8; n++) at[n] += other.at[n];
    }

    // Rotates each pair of values by the cosine and sine at the same position in `angles`.
    __device__ void rotate(const half* angles) {
        Eight by = load(angles);
        for (int n = 0; n < 8; n += 2) {
            float first = at[n], second = at[n + 1];
            at[n] = fmaf(first, by.at[n], -second * by.at[n + 1]);
            at[n + 1] = fmaf(second, by.at[n], first * by.at[n + 1]);
        }
    }
};

// Returns x Φ(x), with Φ as a logistic function of an odd polynomial.
// That is accurate to 3e-5 and much cheaper than erff.
__device__ inline float gelu(float x) {
    float square = fminf(x * x, 49.0f);
    float slope = fmaf(fmaf(1.0142630e-3f, square, -0.10677572f), square, -2.3011213f);
    return __fdividef(x, 1.0f + two_to(x * slope));
}

__device__ inline int thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }
