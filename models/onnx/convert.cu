// Converts a model's output of any type to float32, as layers.py does on the host.
#include "common.cuh"

// `kind` is NumPy's letter for the type.
__device__ float load(const char* at, i64 kind, i64 bytes) {
    if (kind == 'f') return bytes == 2 ? *(const Half*)at : bytes == 4 ? *(const float*)at : (float)*(const double*)at;
    bool is_signed = kind == 'i';
    if (bytes == 1) return is_signed ? (float)*(const signed char*)at : (float)*(const u8*)at;
    if (bytes == 2) return is_signed ? (float)*(const short*)at : (float)*(const u16*)at;
    if (bytes == 4) return is_signed ? (float)*(const int*)at : (float)*(const unsigned*)at;
    return is_signed ? (float)*(const i64*)at : (float)*(const unsigned long long*)at;
}

extern "C" __global__ void to_floats(
    const char* values, i64 kind, i64 bytes, i64 width, i64 height, float low, float gain,
    float* floats) {
    i64 x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    i64 at = y * width + x;
    floats[at] = (load(values + at * bytes, kind, bytes) - low) * gain;
}
