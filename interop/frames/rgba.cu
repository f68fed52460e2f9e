// Converts a picture's planes to upright RGBA. It must match to_rgba() in rgba.py.
#include "common.cuh"

constexpr int TOP = 4095;

__device__ inline float clamped(float x, float top) { return fminf(fmaxf(x, 0.0f), top); }

// Mirrors Tables and for_screen() in tone_mapping.py.
struct Tones {
    float light[TOP + 1], system_gain[TOP + 1], tone_gain[TOP + 1], level[TOP + 1], weights[4][3];

    __device__ uchar4 for_screen(int red, int green, int blue) const {
        float r = light[red], g = light[green], b = light[blue];
        auto mixed = [=](const float* w) { return w[0] * r + w[1] * g + w[2] * b; };
        auto at = [](float x) { return (int)(sqrtf(clamped(x, 1.0f)) * TOP + 0.5f); };
        float gain = system_gain[at(mixed(weights[0]))];
        gain *= tone_gain[at(gain * fmaxf(fmaxf(r, g), b))];
        auto shown = [&](int n) { return (u8)level[at(gain * mixed(weights[n]))]; };
        return make_uchar4(shown(1), shown(2), shown(3), 255);
    }
};

struct Planes {
    const u8 *first, *u, *v;
    int sample_bytes;  // 1 or 2 for YUV; 4 or 16 when `first` is RGBA
    int width, height, chroma_width, chroma_height;
    int pitch, chroma_pitch, chroma_step, shift;  // the strides are in bytes
    const Tones* tones;  // null if no tone mapping is needed
    float top, luma_gain, luma_offset, chroma_zero, red_v, green_u, green_v, blue_u;

    __device__ float sample(const u8* plane, int at) const {
        return sample_bytes == 1 ? plane[at] : *(const u16*)(plane + at) >> shift;
    }

    __device__ float chroma(const u8* plane, int x, int y) const {
        int left = x, right = x, near = y, far = y;
        if (chroma_width != width) {
            left = x / 2;
            right = min(left + x % 2, chroma_width - 1);
        }
        if (chroma_height != height) {
            near = y / 2;
            far = min(max(near + y % 2 * 2 - 1, 0), chroma_height - 1);
        }
        near *= chroma_pitch, far *= chroma_pitch, left *= chroma_step, right *= chroma_step;
        return 3 * (sample(plane, near + left) + sample(plane, near + right)) +
               sample(plane, far + left) + sample(plane, far + right) - chroma_zero;
    }

    __device__ uchar4 pixel(int x, int y) const {
        if (sample_bytes == 4) return ((const uchar4*)first)[y * width + x];
        if (sample_bytes == 16) {
            float4 rgba = ((const float4*)first)[y * width + x];
            auto level = [](float value) { return (u8)(clamped(value, 1.0f) * 255 + 0.5f); };
            return make_uchar4(level(rgba.x), level(rgba.y), level(rgba.z), 255);
        }
        float luma = sample(first, y * pitch + x * sample_bytes) * luma_gain + luma_offset;
        float cb = chroma(u, x, y), cr = chroma(v, x, y);
        auto level = [&](float tint) { return (int)clamped(tint + luma, top); };
        int r = level(cr * red_v), g = level(cb * green_u + cr * green_v), b = level(cb * blue_u);
        return tones ? tones->for_screen(r, g, b) : make_uchar4(r, g, b, 255);
    }
};

extern "C" __global__ void to_rgba(
    uchar4* rgba, i64 width, i64 height,
    const u8* first, const u8* u, const u8* v, i64 sample_bytes,
    i64 stored_width, i64 stored_height, i64 chroma_width, i64 chroma_height,
    i64 pitch, i64 chroma_pitch, i64 chroma_step, i64 shift,
    i64 transpose, i64 flip_x, i64 flip_y,
    const Tones* tones, float top, float luma_gain, float luma_offset, float chroma_zero,
    float red_v, float green_u, float green_v, float blue_u) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    Planes planes{first, u, v, (int)sample_bytes,
                  (int)stored_width, (int)stored_height, (int)chroma_width, (int)chroma_height,
                  (int)pitch, (int)chroma_pitch, (int)chroma_step, (int)shift,
                  tones, top, luma_gain, luma_offset, chroma_zero, red_v, green_u, green_v, blue_u};

    int across = flip_x ? width - 1 - x : x, down = flip_y ? height - 1 - y : y;
    int column = transpose ? down : across, row = transpose ? across : down;
    int square_width = transpose ? height : width;
    if (square_width == stored_width) {
        rgba[y * width + x] = planes.pixel(column, row);
        return;
    }
    Taps t = taps(column, stored_width, square_width);
    uchar4 low = planes.pixel(t.low, row), high = planes.pixel(t.high, row);
    auto mix = [t](u8 a, u8 b) { return (u8)(blend(t, a, b) + 0.5f); };
    rgba[y * width + x] =
        make_uchar4(mix(low.x, high.x), mix(low.y, high.y), mix(low.z, high.z), 255);
}
