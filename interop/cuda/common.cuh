// Shared by all kernels. It includes nothing, so NVRTC needs no CUDA toolkit.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
// Stream.launch passes every Python int as 64 bits.
typedef long long i64;

struct Half {
    u16 bits;

    __device__ operator float() const {
        float wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
        return wide;
    }
};

struct __align__(16) Taps {
    int low, high;
    float low_weight, high_weight;
};

// Half-pixel bilinear sampling along one axis. It must match taps() in sampling.py.
__device__ inline Taps taps(int at, int source_size, int target_size) {
    int span = 2 * target_size;
    int position = min(max((2 * at + 1) * source_size - target_size, 0), (source_size - 1) * span);
    int low = position / span, rest = position - low * span;
    if (rest == 0) return {low, low, 0.5f, 0.5f};
    float weight = (float)rest / (float)span;
    return {low, low + 1, 1.0f - weight, weight};
}

__device__ inline float blend(const Taps& t, float low, float high) {
    return low * t.low_weight + high * t.high_weight;
}
