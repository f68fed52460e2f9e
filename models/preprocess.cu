// An antialiased bilinear resize that rounds as Pillow's does, then normalisation by table.
#include "common.cuh"

constexpr int WEIGHT_BITS = 22;

// `filter` is a row of filter_table() in preprocess.py.
__device__ uchar4 resample(const uchar4* line, i64 step, int length, const int* filter, int entries) {
    int r = 1 << (WEIGHT_BITS - 1), g = r, b = r;
    int first = filter[0], count = min(entries - 1, length - first);
    for (int n = 0; n < count; n++) {
        uchar4 pixel = line[(first + n) * step];
        int weight = filter[1 + n];
        r += pixel.x * weight, g += pixel.y * weight, b += pixel.z * weight;
    }
    auto level = [](int sum) { return (u8)min(sum >> WEIGHT_BITS, 255); };
    return make_uchar4(level(r), level(g), level(b), 255);
}

extern "C" __global__ void resize_across(
    const uchar4* rgba, i64 source_width, i64 height, const int* filters, i64 entries,
    uchar4* narrowed, i64 width) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    narrowed[y * width + x] =
        resample(rgba + y * source_width, 1, source_width, filters + x * entries, entries);
}

extern "C" __global__ void resize_down_to_tensor(
    const uchar4* narrowed, i64 source_height, const int* filters, i64 entries, i64 width, i64 height,
    const void* levels, i64 bgr,
    char* tensor, i64 channel_stride, i64 row_stride, i64 column_stride, i64 value_bytes) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    uchar4 pixel = resample(narrowed + x, width, source_height, filters + y * entries, entries);
    u8 bytes[3] = {bgr ? pixel.z : pixel.x, pixel.y, bgr ? pixel.x : pixel.z};
    for (int c = 0; c < 3; c++) {
        char* value = tensor + c * channel_stride + y * row_stride + x * column_stride;
        if (value_bytes == 2) *(u16*)value = ((const u16*)levels)[256 * c + bytes[c]];
        else *(float*)value = ((const float*)levels)[256 * c + bytes[c]];
    }
}
