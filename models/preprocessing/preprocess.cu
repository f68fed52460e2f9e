// Crops, resizes, letterboxes and normalises, with the same results as preprocess.py and resize.py.
#include "common.cuh"

constexpr int WEIGHT_BITS = 22;
enum Mode { FILTERED_BYTES, FLOATS, OPENCV_BYTES };

__device__ uchar4 grey_if(uchar4 pixel, bool grey) {
    if (!grey) return pixel;
    u8 level = (pixel.x * 19595 + pixel.y * 38470 + pixel.z * 7471 + 32768) >> 16;
    return make_uchar4(level, level, level, 255);
}

__device__ float4 grey_if(float4 pixel, bool grey) {
    if (!grey) return pixel;
    float level = pixel.x * (19595 / 65536.f) + pixel.y * (38470 / 65536.f) + pixel.z * (7471 / 65536.f);
    return make_float4(level, level, level, 1);
}

// `filter` is a row of filter_table().
__device__ uchar4 resample(
    const uchar4* line, i64 step, int length, const int* filter, int entries, bool grey) {
    int r = 1 << (WEIGHT_BITS - 1), g = r, b = r;
    int first = filter[0], count = min(entries - 1, length - first);
    for (int n = 0; n < count; n++) {
        uchar4 pixel = grey_if(line[(first + n) * step], grey);
        int weight = filter[1 + n];
        r += pixel.x * weight, g += pixel.y * weight, b += pixel.z * weight;
    }
    auto level = [](int sum) { return (u8)min(max(sum >> WEIGHT_BITS, 0), 255); };
    return make_uchar4(level(r), level(g), level(b), 255);
}

__device__ float4 resample(
    const float4* line, i64 step, int length, const int* filter, int entries, bool grey) {
    float r = 0, g = 0, b = 0;
    int first = filter[0], count = min(entries - 1, length - first);
    for (int n = 0; n < count; n++) {
        if (!filter[1 + n]) continue;  // a zero weight would turn infinity into NaN
        float4 pixel = grey_if(line[(first + n) * step], grey);
        float weight = (float)filter[1 + n] / (1 << WEIGHT_BITS);
        r += pixel.x * weight, g += pixel.y * weight, b += pixel.z * weight;
    }
    return make_float4(r, g, b, 1);
}

// `across` and `down` are rows of opencv_table().
__device__ uchar4 as_opencv(const uchar4* crop, i64 pitch, int4 across, int4 down, bool grey) {
    int r = 2, g = 2, b = 2;
    for (int n = 0; n < 2; n++) {
        const uchar4* row = crop + (n ? down.y : down.x) * pitch;
        uchar4 left = grey_if(row[across.x], grey), right = grey_if(row[across.y], grey);
        auto part = [&](int a, int b) {
            return ((a * across.z + b * across.w) >> 4) * (n ? down.w : down.z) >> 16;
        };
        r += part(left.x, right.x), g += part(left.y, right.y), b += part(left.z, right.z);
    }
    return make_uchar4(r >> 2, g >> 2, b >> 2, 255);
}

__device__ u8 rounded(float level) { return (u8)(fminf(fmaxf(level, 0), 255) + 0.5f); }
__device__ u8 as_byte(u8 byte) { return byte; }
__device__ u8 as_byte(float value) { return rounded(value * 255); }

// `levels` is levels() in preprocess.py.
__device__ void store(char* to, i64 value_bytes, u8 byte, int channel, const void* levels) {
    int at = 256 * channel + byte;
    if (value_bytes == 1) *(u8*)to = ((const u8*)levels)[at];
    else if (value_bytes == 2) *(u16*)to = ((const u16*)levels)[at];
    else *(float*)to = ((const float*)levels)[at];
}

// `coefficients` is _gain_and_offset() in preprocess.py.
__device__ void store(char* to, i64 value_bytes, float value, int channel, const void* coefficients) {
    float2 line = ((const float2*)coefficients)[channel];
    value = value * line.x + line.y;
    if (value_bytes == 1) *(u8*)to = rounded(value);
    else if (value_bytes == 2) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(*(u16*)to) : "f"(value));
    else *(float*)to = value;
}

// `corner` and `pitch` count pixels of `rgba`.
extern "C" __global__ void resize_across(
    const void* rgba, i64 mode, i64 corner, i64 pitch, i64 crop_width, i64 crop_height,
    i64 channels, const int* columns, i64 column_entries, void* narrowed, i64 content_width) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= content_width || y >= crop_height) return;
    auto run = [&](auto* from, auto* to) {
        const int* filter = columns + x * column_entries;
        to[y * content_width + x] =
            resample(from + corner + y * pitch, 1, crop_width, filter, column_entries, channels < 3);
    };
    if (mode == FLOATS) run((const float4*)rgba, (float4*)narrowed);
    else run((const uchar4*)rgba, (uchar4*)narrowed);
}

// Resizes vertically and writes the tensor. In OpenCV's mode it resizes in both directions.
extern "C" __global__ void resize_down_to_tensor(
    const void* rgba, i64 mode, i64 corner, i64 pitch, i64 crop_width, i64 crop_height,
    i64 channels, const int* columns, i64 column_entries, const void* narrowed, i64 content_width,
    const int* rows, i64 row_entries, i64 content_height, i64 left, i64 top, i64 width, i64 height,
    i64 pad, float brightest, const void* normalisation, i64 bgr, char* tensor, i64 batch,
    i64 batch_stride, i64 channel_stride, i64 row_stride, i64 column_stride, i64 value_bytes,
    uchar4* seen) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int column = x - left, row = y - top;
    bool is_bar = column < 0 || column >= content_width || row < 0 || row >= content_height;
    auto down = [&](auto* from) {
        const int* filter = rows + row * row_entries;
        return resample(from + column, content_width, crop_height, filter, row_entries, false);
    };
    auto finish = [&](auto pixel) {
        auto first = bgr ? pixel.z : pixel.x, third = bgr ? pixel.x : pixel.z;
        for (int n = 0; n < batch; n++) {
            char* to = tensor + n * batch_stride + y * row_stride + x * column_stride;
            auto put = [&](int channel, auto value) {
                if (channel < channels)
                    store(to + channel * channel_stride, value_bytes, value, channel, normalisation);
            };
            put(0, first), put(1, channels == 2 ? pixel.w : pixel.y), put(2, third), put(3, pixel.w);
        }
        if (seen) seen[y * width + x] = make_uchar4(as_byte(first), as_byte(pixel.y), as_byte(third), 255);
    };
    if (mode == FLOATS) {
        float bar = pad / 255.f;
        float4 pixel = is_bar ? make_float4(bar, bar, bar, 1) : down((const float4*)narrowed);
        auto clip = [=](float v) { return fabsf(v) > brightest ? copysignf(brightest, v) : v; };
        finish(make_float4(clip(pixel.x), clip(pixel.y), clip(pixel.z), 1));
    } else if (is_bar) {
        finish(make_uchar4(pad, pad, pad, 255));
    } else if (mode == OPENCV_BYTES) {
        int4 across = ((const int4*)columns)[column], downward = ((const int4*)rows)[row];
        finish(as_opencv((const uchar4*)rgba + corner, pitch, across, downward, channels < 3));
    } else {
        finish(down((const uchar4*)narrowed));
    }
}
