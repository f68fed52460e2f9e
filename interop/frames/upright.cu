// Copies a caller's pixels to an upright, opaque RGBA plane. It must match upright() in upright.py.
#include "common.cuh"

constexpr float HUGE_VALUE = 1e9f;

// Bytes stay bytes. Both kinds of float become float32. Steps are in bytes.
extern "C" __global__ void upright(
    void* plane, i64 width, i64 height,
    const u8* pixels, i64 row_step, i64 pixel_step, i64 channel_step, i64 value_bytes,
    i64 flip, i64 bgr) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    i64 at = y * width + x, to_blue = bgr ? -channel_step : channel_step;
    const u8* g = pixels + (flip ? height - 1 - y : y) * row_step + x * pixel_step + channel_step;
    const u8 *r = g - to_blue, *b = g + to_blue;
    if (value_bytes == 1) {
        ((uchar4*)plane)[at] = make_uchar4(*r, *g, *b, 255);
        return;
    }
    auto value = [=](const u8* address) {
        float given = value_bytes == 2 ? (float)*(const Half*)address : *(const float*)address;
        return fabsf(given) <= HUGE_VALUE ? given : given > 0 ? 1.0f : 0.0f;
    };
    ((float4*)plane)[at] = make_float4(value(r), value(g), value(b), 1.0f);
}
